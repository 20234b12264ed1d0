#include "daemon/server/startup.h"

#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "daemon/access/landlock.h"
#include "daemon/access/permit.h"
#include "daemon/access/secret.h"
#include "daemon/cache/directory.h"
#include "daemon/system/log.h"

/* Landlock can allow only a folder that exists. */
static void make_cache_directory(const struct config *config, char path[PATH_MAX])
{
    struct error err;
    cache_directory_choose(path, config_path(config->cache_dir));
    AUTO_CLOSE int fd = cache_directory_open(path, *config->cache_dir, &err);
    if (fd >= 0)
        return;
    log_line("%s", err.message);
    *path = 0;
}

static const char *folder_of(const char *path, char copy[PATH_MAX])
{
    snprintf(copy, PATH_MAX, "%s", path);
    return *path ? dirname(copy) : "";
}

int startup_confine(const struct config *config, const struct policy *policy,
                    const struct listener *listener, struct error *refusal, struct error *err)
{
    if (permit_probe(err) < 0)
        return -1;
    char caches[PATH_MAX], files[PATH_MAX], sockets[PATH_MAX];
    make_cache_directory(config, caches);
    if (config->shared && secret_load(caches, err) < 0)
        return -1;
    if (policy->root_count == 0)
        log_line("there is no [root] in the configuration, so no file will be read");
    const char *readable[] = {folder_of(config->file, files), getenv("STOKER_SYSTEM_ROOT"), NULL};
    const char *writable[] = {caches, folder_of(listener->address.sun_path, sockets), NULL};
    if (landlock_confine(policy, readable, writable, refusal) < 0)
        log_line("%s; only openat2 keeps reading beneath the roots", refusal->message);
    return 0;
}

static void describe_audience(const char *what, const struct audience *audience)
{
    printf("%s: %s", what, audience->everyone ? "everyone" : audience->count ? "groups" : "nobody");
    for (unsigned i = 0; !audience->everyone && i < audience->count; i++)
        printf(" %u", audience->groups[i]);
    putchar('\n');
}

void startup_describe(const struct policy *policy)
{
    const struct limits *limits = &policy->limits;
    if (!policy->confined)
        puts("any file: this user");
    for (const struct policy_root *root = policy->roots; root < policy->roots + policy->root_count;
         root++)
        describe_audience(root->path, root->fd < 0 ? &(struct audience){0} : &root->audience);
    for (unsigned i = 0; i < policy->gpu_count; i++)
        describe_audience(gpu_label(&policy->gpus[i].id).text, &policy->gpus[i].audience);
    describe_audience(policy->gpu_count ? "other GPUs" : "GPUs", &policy->other_gpus);
    printf("each user: %" PRIu64 " connections, %" PRIu64 " streams, %g%s for batches\n",
           limits->connections, limits->streams,
           limits->memory ? in_mib(limits->memory) : (double)limits->memory_percent,
           limits->memory ? " MiB" : "% of the memory");
}
