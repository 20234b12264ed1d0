#include "daemon/system/service.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#ifdef HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

int service_take_socket(void)
{
#ifdef HAVE_SYSTEMD
    if (sd_listen_fds(true) >= 1 && sd_is_socket(SD_LISTEN_FDS_START, 0, SOCK_STREAM, 1) > 0)
        return SD_LISTEN_FDS_START;
#endif
    return -1;
}

void service_notify(const char *state)
{
#ifdef HAVE_SYSTEMD
    sd_notify(false, state);
#else
    (void)state;
#endif
}

void service_notify_reloading(void)
{
    char state[64];
    snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRId64,
             clock_ns(CLOCK_MONOTONIC) / 1000);
    service_notify(state);
}

/* A third of the limit, so that one late beat does no harm. */
uint64_t service_watchdog_ms(void)
{
    uint64_t limit_us = 0;
#ifdef HAVE_SYSTEMD
    if (sd_watchdog_enabled(false, &limit_us) <= 0)
        return 0;
#endif
    return divide_up(limit_us, 3000);
}

/* Through /proc, since close_range() is newer than the kernels and C libraries of many clusters. */
void service_leave_client(void)
{
    DIR *open_files = opendir("/proc/self/fd");
    for (struct dirent *entry; open_files && (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(open_files))
            close(fd);
    }
    if (open_files)
        closedir(open_files);
    if (chdir("/") < 0)
        return; /* staying only keeps a mount busy */
}

int service_detach(struct error *err)
{
    pid_t child = fork();
    if (child < 0)
        return error_from_errno(err, "cannot detach");
    if (child > 0)
        _exit(EXIT_SUCCESS);
    setsid();
    return 0;
}
