#include "daemon/access/policy.h"

#include <ctype.h>
#include <grp.h>
#include <string.h>

#include "proto/parse.h"

#define SEPARATORS ", \t"
#define MAX_GROUP_RECORD (16 * MIB) /* it lists all of the group's members */

struct policy *policy_new(bool shared)
{
    static const struct limits for_one = {4096, 1024, .memory_percent = 100};
    static const struct limits for_many = {256, 128, .memory_percent = 50};
    struct policy *policy = calloc(1, sizeof(*policy));
    if (!policy)
        return NULL;
    policy->users = 1;
    policy->confined = shared;
    policy->other_gpus.everyone = true;
    policy->limits = shared ? for_many : for_one;
    return policy;
}

struct policy *policy_ref(struct policy *policy)
{
    policy->users++;
    return policy;
}

void policy_unref(struct policy *policy)
{
    if (!policy || --policy->users > 0)
        return;
    for (unsigned i = 0; i < policy->root_count; i++)
        close_fd(&policy->roots[i].fd);
    free(policy);
}

static int add_root(struct policy *policy, const char *path, struct error *err)
{
    if (*path != '/')
        return error_set(err, ERROR_ARGUMENT, "a root must be an absolute path, not \"%s\"", path);
    if (policy->root_count == MAX_ROOTS)
        return error_set(err, ERROR_ARGUMENT, "there are more than %d roots", MAX_ROOTS);
    struct policy_root *root = &policy->roots[policy->root_count];
    if (snprintf(root->path, PATH_MAX, "%s", path) >= PATH_MAX)
        return error_set(err, ERROR_ARGUMENT, "a root's path is too long");
    root->fd = -1;
    policy->root_count++;
    policy->confined = true;
    return 0;
}

struct audience *policy_add_root(struct policy *policy, const char *path, struct error *err)
{
    return add_root(policy, path, err) < 0 ? NULL : &policy->roots[policy->root_count - 1].audience;
}

/* By way of the label, which checks the dashes too. */
static int parse_gpu(const char *name, struct gpu_id *id, struct error *err)
{
    *id = (struct gpu_id){0};
    size_t digits = 0;
    for (const char *at = name; *at && digits < 2 * sizeof(id->bytes); at++) {
        int digit = tolower((unsigned char)*at);
        if (!isxdigit(digit))
            continue;
        uint8_t *byte = &id->bytes[digits++ / 2];
        *byte = *byte << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    if (strcasecmp(gpu_label(id).text, name) != 0)
        return error_set(err, ERROR_ARGUMENT,
                         "expected \"default\" or a GPU's whole UUID, as `nvidia-smi -L` shows it");
    return 0;
}

struct audience *policy_add_gpu(struct policy *policy, const char *name, struct error *err)
{
    struct gpu_id id;
    if (strcasecmp(name, "default") == 0) {
        policy->other_gpus.everyone = false;
        return &policy->other_gpus;
    }
    if (parse_gpu(name, &id, err) < 0)
        return NULL;
    for (unsigned i = 0; i < policy->gpu_count; i++)
        if (memcmp(&policy->gpus[i].id, &id, sizeof(id)) == 0)
            return &policy->gpus[i].audience;
    if (policy->gpu_count == MAX_GPU_RULES) {
        error_format(err, ERROR_ARGUMENT, 0, "there are more than %d GPUs", MAX_GPU_RULES);
        return NULL;
    }
    policy->gpus[policy->gpu_count].id = id;
    return &policy->gpus[policy->gpu_count++].audience;
}

static int find_group(const char *name, gid_t *gid, struct error *err)
{
    uint64_t number;
    if (parse_number(name, 0, UINT32_MAX - 1, &number, err) == 0) {
        *gid = number;
        return 0;
    }
    struct group record, *found = NULL;
    int failure = ERANGE;
    for (size_t size = 16 * KIB; failure == ERANGE && size <= MAX_GROUP_RECORD; size *= 4) {
        AUTO_FREE char *buffer = malloc(size);
        failure = buffer ? getgrnam_r(name, &record, buffer, size, &found) : ENOMEM;
    }
    errno = failure;
    if (failure)
        return error_from_errno(err, "cannot look up the group \"%s\"", name);
    if (!found)
        return error_set(err, ERROR_ARGUMENT, "there is no group \"%s\"", name);
    *gid = record.gr_gid;
    return 0;
}

/* A quote that is never closed stays in the name, where no group will have it. */
static char *next_name(char **rest)
{
    char *name = *rest + strspn(*rest, SEPARATORS);
    if (!*name)
        return NULL;
    char *end = *name == '"' || *name == '\'' ? strchr(name + 1, *name) : NULL;
    name += end != NULL;
    end = end ?: name + strcspn(name, SEPARATORS);
    *rest = end + (*end != 0);
    *end = 0;
    return name;
}

int audience_add(struct audience *audience, const char *text, struct error *err)
{
    AUTO_FREE char *copy = strdup(text);
    if (!copy)
        return error_no_memory(err);
    for (char *rest = copy, *name; (name = next_name(&rest));) {
        if (strcmp(name, "*") == 0)
            audience->everyone = true;
        else if (audience->count == MAX_AUDIENCE)
            return error_set(err, ERROR_ARGUMENT, "there are more than %d groups", MAX_AUDIENCE);
        else if (find_group(name, &audience->groups[audience->count++], err) < 0)
            return -1;
    }
    return 0;
}

const char *path_beneath(const char *folder, const char *path)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + strspn(path + length, "/");
}

bool is_administrator(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

static bool admits(const struct audience *audience, const struct credentials *who)
{
    for (unsigned i = 0; i < audience->count; i++)
        for (size_t k = 0; k < who->group_count; k++)
            if (audience->groups[i] == who->groups[k])
                return true;
    return audience->everyone || is_administrator(who->uid);
}

bool policy_allows_gpu(const struct policy *policy, const struct credentials *who,
                       const struct gpu_id *gpu)
{
    for (unsigned i = 0; i < policy->gpu_count; i++)
        if (memcmp(&policy->gpus[i].id, gpu, sizeof(*gpu)) == 0)
            return admits(&policy->gpus[i].audience, who);
    return admits(&policy->other_gpus, who);
}

uint64_t policy_roots_for(const struct policy *policy, const struct credentials *who)
{
    uint64_t bits = 0;
    for (unsigned i = 0; i < policy->root_count; i++)
        if (policy->roots[i].fd >= 0 && admits(&policy->roots[i].audience, who))
            bits |= (uint64_t)1 << i;
    return bits;
}
