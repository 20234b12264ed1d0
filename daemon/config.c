#include "daemon/config.h"

#include <stdio.h>
#include <string.h>

#include "daemon/cache/disk_cache.h"
#include "daemon/cache/index_store.h"
#include "daemon/gpu/program.h"
#include "daemon/pipeline/pool.h"
#include "proto/parse.h"

enum kind {
    SWITCH,
    PATH,
    NUMBER,
    SIZE,
    CHOICE,
    REFUSED,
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
    {"simd", "auto|c|avx2|avx512", CHOICE, AT(simd), .help = "which kernels to use"},
    {"jpeg", "auto|libjpeg", CHOICE, AT(jpeg),
     .help = "libjpeg leaves every file to libjpeg-turbo: the same pixels, with no seek index"},
    {"gpu-scratch", "SIZE", SIZE, AT(gpu_scratch), MIB, MAX_GPU_SCRATCH,
     "GPU memory for each loader's kernels (default: as needed, from 32M to 1G)"},
    {"gpu-share", "PERCENT", NUMBER, AT(gpu_share), 0, 100,
     "how many batches compute=\"auto\" gives the kernels (default: as many as help)"},
    {"idle-exit", "SECONDS", NUMBER, AT(idle_exit), 1, INT32_MAX,
     "exit after this long with no client (default: never, or 30 with --personal)"},
    {"personal", NULL, SWITCH, AT(personal),
     .help = "run as clients start it: detached, with a log file, on its clients' CPUs"},
    {"help", NULL, SWITCH, AT(help), .help = "show this"},
    {"version", NULL, SWITCH, AT(version), .help = "show the release"},
    {"root", .kind = REFUSED},
    {"config", .kind = REFUSED},
};

static int set(struct config *config, const struct setting *setting, const char *value,
               struct error *err)
{
    void *field = (char *)config + setting->offset;
    if (setting->kind == REFUSED)
        return error_set(err, ERROR_UNSUPPORTED, "not supported by this release");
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
    default:
        *(const char **)field = value;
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

/* Made absolute, since a personal daemon leaves its directory. */
static int choose_cache_dir(struct config *config, struct error *err)
{
    static char absolute[PATH_MAX];
    char here[PATH_MAX] = "";
    const char *path = config->cache_dir ?: getenv("STOKER_CACHE_DIR");
    if (!path || !*path)
        return 0;
    if (*path != '/' && !getcwd(here, sizeof(here)))
        return error_with_errno(err, ERROR_ARGUMENT, "%s: cannot find the current folder", path);
    if (snprintf(absolute, sizeof(absolute), "%s%s%s", here, *here ? "/" : "", path) >= PATH_MAX)
        return error_set(err, ERROR_ARGUMENT, "the path of the cache directory is too long");
    config->cache_dir = absolute;
    return 0;
}

/* Not getopt_long, whose abbreviations would break whenever a flag is added. */
int config_parse(struct config *config, int argc, char **argv, struct error *err)
{
    *config = (struct config){.gpu_share = UINT32_MAX};
    for (int i = 1; i < argc; i++) {
        const struct setting *setting = find(argv[i]);
        if (!setting)
            return error_set(err, ERROR_ARGUMENT, "unknown option \"%s\"; see --help", argv[i]);
        const char *value = strchr(argv[i], '=');
        if (value)
            value++;
        else if (setting->value && i + 1 < argc)
            value = argv[++i];
        if (set(config, setting, value, err) < 0)
            return error_context(err, "--%s", setting->name);
    }
    if (config->personal && !config->idle_exit)
        config->idle_exit = 30;
    return choose_cache_dir(config, err);
}

void config_print_help(void)
{
    puts("Usage: stokerd [OPTION]...\nMakes batches of training images for Stoker's clients.\n");
    for (const struct setting *at = settings; at < settings + COUNT_OF(settings); at++)
        if (at->help)
            printf("  --%s%s%s\n      %s\n", at->name, at->value ? " " : "", at->value ?: "",
                   at->help);
}
