/* stokerd: makes batches of training images for the clients on its socket. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "daemon/server/server.h"
#include "daemon/system/log.h"
#include "daemon/system/service.h"

#define EXIT_USAGE 2

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then only a full disk */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
#ifdef M_MMAP_THRESHOLD
    /* Left to adapt, glibc keeps up to 64 MiB per thread after one large photo. */
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 4 * MIB);
#endif
}

static int run(const struct config *config, struct error *err)
{
    struct listener listener;
    prepare_process();
    if (config->personal) {
        service_leave_client();
        log_cap();
    }
    if (listener_open(&listener, config->socket, err) < 0)
        return -1;
    int result = config->personal ? service_detach(err) : 0;
    if (result == 0)
        result = server_run(config, &listener, err);
    listener_close(&listener);
    return result;
}

int main(int argc, char **argv)
{
    struct config config;
    struct error err;
    if (config_parse(&config, argc, argv, &err) < 0) {
        log_line("%s", err.message);
        return EXIT_USAGE;
    }
    if (config.help) {
        config_print_help();
    } else if (config.version) {
        puts("stokerd " STOKER_RELEASE);
    } else if (run(&config, &err) < 0) {
        log_line("%s", err.message);
        return err.code == ERROR_DAEMON ? EXIT_ALREADY_RUNNING : EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
