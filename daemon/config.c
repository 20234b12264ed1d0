#include "daemon/config.h"

#include <ctype.h>
#include <string.h>

#include "daemon/cache/disk_cache.h"
#include "daemon/cache/index_store.h"
#include "daemon/config_file.h"
#include "daemon/gpu/program.h"
#include "daemon/pipeline/pool.h"
#include "proto/parse.h"

enum kind {
    SWITCH,
    PATH,
    NUMBER,
    SIZE,
    CHOICE,
    ROOT,
};

struct setting {
    const char *name, *value; /* a choice's value lists the choices */
    enum kind kind;
    size_t offset;
    uint64_t least, most;
    const char *help;
};

#define AT(member) .offset = offsetof(struct config, member)

static const struct setting settings[] = {
    {"socket", "PATH", PATH, AT(socket),
     .help = "where to listen (default: $STOKER_SOCKET, else where clients look)"},
    {"threads", "N", NUMBER, AT(threads), 1, MAX_THREADS,
     "worker threads (default: the CPUs that affinity and cgroup allow)"},
    {"memory", "SIZE", SIZE, AT(memory), 4 * MIB, 0,
     "budget for batches and decoding, such as 8G (default: a quarter of the memory)"},
    {"cache-dir", "DIR", PATH, AT(cache_dir),
     .help = "where to keep the seek index and the disk cache (default: $STOKER_CACHE_DIR, else "
             "/var/tmp/stoker-UID)"},
    {"index-size", "SIZE", SIZE, AT(index_size), INDEX_LEAST_LIMIT, 0,
     "limit on the seek index (default: 16G, or a quarter of the free space if that is less)"},
    {"cache-size", "SIZE", SIZE, AT(cache_size), DISK_LEAST_LIMIT, 0,
     "limit on the disk cache (default: 256G, or half of the free space if that is less)"},
    {"io", "auto|io_uring|pread", CHOICE, AT(io), .help = "how to read files"},
    {"simd", "auto|c|avx2|avx512|neon", CHOICE, AT(simd), .help = "which kernels to use"},
    {"jpeg", "auto|libjpeg", CHOICE, AT(jpeg),
     .help = "libjpeg leaves every file to libjpeg-turbo: the same pixels, with no seek index"},
    {"gpu-scratch", "SIZE", SIZE, AT(gpu_scratch), MIB, MAX_GPU_SCRATCH,
     "GPU memory for each loader's kernels (default: as needed, from 32M to 1G)"},
    {"gpu-share", "PERCENT", NUMBER, AT(gpu_share), 0, 100,
     "how many batches compute=\"auto\" gives the kernels (default: as many as help)"},
    {"idle-exit", "SECONDS", NUMBER, AT(idle_exit), 1, INT32_MAX,
     "exit after this long with no client (default: never, or 30 with --personal)"},
    {"config", "FILE", PATH, AT(file),
     .help = "read settings, roots and limits; SIGHUP reads them again"},
    {"root", "DIR", ROOT, .help = "read only beneath this folder, for any client; may be repeated"},
    {"shared", NULL, SWITCH, AT(shared),
     .help = "serve all who can open the socket, from the roots only"},
    {"check", NULL, SWITCH, AT(check), .help = "only check the settings, and show what they allow"},
    {"personal", NULL, SWITCH, AT(personal),
     .help = "run as clients start it: detached, with a log file, on its clients' CPUs"},
    {"help", NULL, SWITCH, AT(help), .help = "show this"},
    {"version", NULL, SWITCH, AT(version), .help = "show the release"},
};

static int set(struct config *config, const struct setting *setting, const char *value,
               struct error *err)
{
    void *field = (char *)config + setting->offset;
    if (setting->kind == SWITCH) {
        *(bool *)field = true;
        return value ? error_set(err, ERROR_ARGUMENT, "takes no value") : 0;
    }
    if (!value || !*value)
        return error_set(err, ERROR_ARGUMENT, "needs a value: %s", setting->value);
    switch (setting->kind) {
    case NUMBER:
        return parse_number(value, setting->least, setting->most, field, err);
    case CHOICE:
        return *(int *)field = parse_choice(value, setting->value, err);
    case SIZE:
        if (parse_size(value, field, err) < 0)
            return -1;
        if (*(uint64_t *)field < setting->least)
            return error_set(err, ERROR_ARGUMENT, "must be at least %gM, not \"%s\"",
                             in_mib(setting->least), value);
        if (setting->most && *(uint64_t *)field > setting->most)
            return error_set(err, ERROR_ARGUMENT, "must be at most %gM, not \"%s\"",
                             in_mib(setting->most), value);
        return 0;
    case PATH:
        if (snprintf(field, PATH_MAX, "%s", value) >= PATH_MAX)
            return error_set(err, ERROR_ARGUMENT, "the path is too long");
        return 0;
    default:
        return 0;
    }
}

static const struct setting *find(const char *word)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    if (strncmp(word, "--", 2) != 0)
        return NULL;
    size_t length = strcspn(word + 2, "=");
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        if (strlen(at->name) == length && strncmp(at->name, word + 2, length) == 0)
            return at;
    return NULL;
}

static bool is_for_file(const struct setting *setting)
{
    return setting->kind != SWITCH && setting->kind != ROOT &&
           setting->offset != offsetof(struct config, file);
}

int config_set(struct config *config, const char *name, const char *value, struct error *err)
{
    char flag[64];
    snprintf(flag, sizeof(flag), "--%s", name);
    for (char *at = flag; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    const struct setting *setting = find(flag);
    if (!setting || !is_for_file(setting))
        return error_set(err, ERROR_ARGUMENT, "[daemon] has no such setting; see `man stokerd`");
    if (setting->kind == PATH && *value != '/')
        return error_set(err, ERROR_ARGUMENT, "must be an absolute path, not \"%s\"", value);
    return set(config, setting, value, err);
}

static bool differ(const struct setting *setting, const char *one, const char *other)
{
    if (setting->kind == PATH)
        return strcmp(one, other) != 0;
    return memcmp(one, other, setting->kind == CHOICE ? sizeof(int) : sizeof(uint64_t)) != 0;
}

const char *config_difference(const struct config *one, const struct config *other)
{
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        if (is_for_file(at) &&
            differ(at, (const char *)one + at->offset, (const char *)other + at->offset))
            return at->name;
    return NULL;
}

/* A personal daemon leaves its directory. */
static int make_absolute(char path[PATH_MAX], struct error *err)
{
    char here[PATH_MAX], absolute[PATH_MAX];
    if (!*path || *path == '/')
        return 0;
    if (!getcwd(here, sizeof(here)))
        return error_with_errno(err, ERROR_ARGUMENT, "%s: cannot find the current folder", path);
    if (snprintf(absolute, sizeof(absolute), "%s/%s", here, path) >= PATH_MAX)
        return error_set(err, ERROR_ARGUMENT, "%s: the path is too long", path);
    memcpy(path, absolute, PATH_MAX);
    return 0;
}

static int add_root(struct policy *policy, const char *value, struct error *err)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", value);
    struct audience *audience =
        make_absolute(path, err) < 0 ? NULL : policy_add_root(policy, path, err);
    return audience ? audience_add(audience, "*", err) : -1;
}

/* Not getopt_long, whose abbreviations would break whenever a flag is added. */
static int read_flags(struct config *config, struct policy *policy, struct error *err)
{
    for (int i = 1; i < config->argc; i++) {
        const char *word = config->argv[i], *value = strchr(word, '=');
        const struct setting *setting = find(word);
        if (!setting)
            return error_set(err, ERROR_ARGUMENT, "unknown option \"%s\"; see --help", word);
        if (value)
            value++;
        else if (setting->value && i + 1 < config->argc)
            value = config->argv[++i];
        if (set(config, setting, value, err) < 0 ||
            (policy && setting->kind == ROOT && add_root(policy, value, err) < 0))
            return error_context(err, "--%s", setting->name);
    }
    return make_absolute(config->file, err);
}

static int read_file(struct config *config, struct policy *policy, struct error *err)
{
    FILE *file = fopen(config->file, "re");
    if (!file)
        return error_with_errno(err, ERROR_ARGUMENT, "%s: cannot read the file", config->file);
    int result = config_read(config, policy, file, config->file, err);
    fclose(file);
    return result;
}

static int fill_in_defaults(struct config *config, struct error *err)
{
    const char *directory = getenv("STOKER_CACHE_DIR");
    if (config->shared && config->personal)
        return error_set(err, ERROR_ARGUMENT, "a daemon is --shared or --personal, not both");
    if (config->personal && !config->idle_exit)
        config->idle_exit = 30;
    if (config->shared && (!directory || !*directory))
        directory = getenv("CACHE_DIRECTORY"); /* systemd's */
    if (!*config->cache_dir && directory && *directory &&
        set(config, find("--cache-dir"), directory, err) < 0)
        return error_context(err, "the cache directory");
    return make_absolute(config->cache_dir, err);
}

/* The flags are read first to find the file, and again to overrule it. */
static int load(struct config *config, struct policy **policy, struct error *err)
{
    if (read_flags(config, NULL, err) < 0)
        return -1;
    if (!(*policy = policy_new(config->shared)))
        return error_no_memory(err);
    if (config->help || config->version)
        return 0;
    if ((*config->file && read_file(config, *policy, err) < 0) ||
        read_flags(config, *policy, err) < 0)
        return -1;
    return fill_in_defaults(config, err);
}

struct policy *config_load(struct config *config, int argc, char **argv, struct error *err)
{
    AUTO_POLICY struct policy *policy = NULL;
    *config = (struct config){.argc = argc, .argv = argv, .gpu_share = UINT32_MAX};
    return load(config, &policy, err) < 0 ? NULL : TAKE(policy);
}

void config_print_help(void)
{
    puts("Usage: stokerd [OPTION]...\nMakes batches of training images for Stoker's clients.\n");
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        printf("  --%s%s%s\n      %s\n", at->name, at->value ? " " : "", at->value ?: "", at->help);
}
