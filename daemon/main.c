/* stokerd: makes batches of training images for the clients on its socket. */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "daemon/server/server.h"
#include "daemon/server/startup.h"
#include "daemon/system/log.h"
#include "daemon/system/service.h"

#define EXIT_USAGE 2

static void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then only a failed write */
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

static int run(const struct config *config, struct policy **policy, struct error *err)
{
    struct listener listener;
    struct error landlock = {0};
    if (config->shared && geteuid() == 0)
        return error_set(err, ERROR_ARGUMENT,
                         "a shared daemon must not run as root; use an account of its own");
    prepare_process();
    if (config->personal) {
        service_leave_client();
        log_cap();
    }
    if (policy_open(*policy, err) < 0 ||
        listener_open(&listener, config_path(config->socket), config->shared, err) < 0)
        return -1;
    int result = config->personal ? service_detach(err) : 0;
    if (result == 0 && config->personal)
        listener_claim(&listener);
    bool confined = (*policy)->confined;
    if (result == 0 && confined)
        result = startup_confine(config, *policy, &listener, &landlock, err);
    if (result == 0)
        result = server_run(config, TAKE(*policy), &listener, confined && !landlock.code, err);
    listener_close(&listener);
    return result;
}

static int check(struct policy *policy, struct error *err)
{
    if (policy_open(policy, err) < 0)
        return -1;
    startup_describe(policy);
    for (unsigned i = 0; i < policy->root_count; i++)
        if (policy->roots[i].fd < 0)
            return error_set(err, ERROR_ARGUMENT, "not every root can be served");
    return 0;
}

int main(int argc, char **argv)
{
    static struct config config;
    struct error err;
    AUTO_POLICY struct policy *policy = config_load(&config, argc, argv, &err);
    if (!policy) {
        log_line("%s", err.message);
        return EXIT_USAGE;
    }
    if (config.help) {
        config_print_help();
    } else if (config.version) {
        puts("stokerd " STOKER_RELEASE);
    } else if ((config.check ? check(policy, &err) : run(&config, &policy, &err)) < 0) {
        log_line("%s", err.message);
        return err.code == ERROR_DAEMON ? EXIT_ALREADY_RUNNING : EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
