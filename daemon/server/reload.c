#include "daemon/server/reload.h"

#include "daemon/server/server.h"
#include "daemon/system/log.h"
#include "daemon/system/service.h"

static void read_again(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server, reload.task);
    struct reload *reload = &server->reload;
    reload->policy =
        config_load(&reload->config, server->config->argc, server->config->argv, &reload->error);
    if (reload->policy && policy_open(reload->policy, &reload->error) < 0)
        policy_unref(TAKE(reload->policy));
}

static void adopt(struct server *server, struct policy *policy, const struct config *config)
{
    /* A daemon that has been confined stays so, although its last root may be gone. */
    policy->confined |= server->engine.policy->confined;
    policy_unref(server->engine.policy);
    server->engine.policy = policy;
    users_set_limits(&server->users, &policy->limits);
    const char *changed = config_difference(server->config, config);
    if (changed)
        log_line("the change to %s, like any under [daemon], needs a restart", changed);
    log_line("reloaded %s", server->config->file);
}

static void finish(struct task *task)
{
    struct server *server = CONTAINER_OF(task, struct server, reload.task);
    struct reload *reload = &server->reload;
    reload->running = false;
    if (reload->policy)
        adopt(server, TAKE(reload->policy), &reload->config);
    else
        log_line("%s; keeping the configuration as it was", reload->error.message);
    if (server->stopping)
        return;
    service_notify("READY=1");
    if (reload->again)
        reload_start(server);
}

void reload_start(struct server *server)
{
    struct reload *reload = &server->reload;
    reload->again = reload->running;
    if (reload->running || server->stopping)
        return;
    service_notify_reloading();
    reload->running = true;
    reload->task = (struct task){.run = read_again, .finish = finish, .name = "reload"};
    if (task_start(&reload->task, &server->engine.mailbox, &reload->error) < 0)
        finish(&reload->task);
}
