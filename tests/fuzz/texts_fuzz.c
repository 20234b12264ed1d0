/* Fuzzes the parsers of small texts. What they accept must be in range, and what they refuse must
 * change nothing. */
#include <grp.h>
#include <inttypes.h>

#include "client/lib/state.h"
#include "client/lib/transform.h"
#include "daemon/config_file.h"
#include "daemon/system/machine.h"
#include "daemon/system/numa.h"
#include "proto/parse.h"
#include "proto/text.h"
#include "tests/fuzz/support.h"
#include "tests/fuzz/texts.h"

#define GPU_ADDRESS "0000:3b:00.0"

static void read_value(char *text, size_t size)
{
    struct error err = {0};
    uint64_t number;
    char shown[32];
    if (succeeded(parse_number(text, 1, UINT64_MAX - 1, &number, &err), &err)) {
        snprintf(shown, sizeof(shown), "%" PRIu64, number);
        require(strcmp(shown, text + strspn(text, "0")) == 0, "a number is not what was written");
    }
    if (succeeded(parse_size(text, &number, &err), &err))
        require(number <= 1ULL << 60, "a size is over the limit");
    require(parse_choice(text, "auto|cpu|gpu", &err) < 3, "there is no such choice");
    printable(shown, size % sizeof(shown) + 1, text);
    uint32_t point;
    for (size_t at = 0, length; shown[at]; at += length)
        require((length = utf8_decode(shown + at, &point)) && point >= ' ', "it is not printable");
}

static void read_option(char *text, size_t size)
{
    (void)size;
    stoker_options options = options_or_defaults(NULL);
    const char *name = strsep(&text, "=");
    if (stoker_options_set(&options, name, text ?: "") != STOKER_OK)
        require(*stoker_error_message(), "a failure has no cause");
    require(options.batch_size <= MAX_BATCH_SIZE && options.world_size > 0 &&
                options.dtype <= PB__DTYPE__UINT8 &&
                memchr(options.socket, 0, sizeof(options.socket)),
            "an option is out of range");
}

static void read_state(char *text, size_t size)
{
    (void)size;
    struct error err = {0};
    stoker_options options = options_or_defaults(NULL);
    options.batch_size = 4;
    struct cursor cursor = {.options = &options, .size = 1000}, again = cursor;
    char before[STATE_SIZE], after[STATE_SIZE];
    state_write(before, &cursor, FINGERPRINT);
    bool accepted = succeeded(state_read(text, &cursor, FINGERPRINT, &err), &err);
    state_write(after, &cursor, FINGERPRINT);
    require(accepted || strcmp(before, after) == 0, "a refused state changed the position");
    require(state_read(after, &again, FINGERPRINT, &err) == 0, err.message);
    state_write(before, &again, FINGERPRINT);
    require(strcmp(before, after) == 0, "a state does not survive being saved");
    if (succeeded(cursor_start(&cursor, &err), &err))
        require(cursor_batch_size(&cursor) <= options.batch_size, "a batch is too large");
    cursor_leave(&cursor);
}

static void read_transform(char *text, size_t size)
{
    (void)size;
    struct error err = {0};
    Pb__OpenStream open = PB__OPEN_STREAM__INIT;
    if (succeeded(transform_parse(&open, text, &err), &err))
        require(protobuf_c_message_check(&open.base), "the message cannot be sent");
    transform_clear(&open);
}

static void read_figures(char *text, size_t size)
{
    static const char *const files[] = {
        "proc/self/cgroup",
        "proc/meminfo",
        "sys/fs/cgroup/job/memory.max",
        "sys/fs/cgroup/job/memory.current",
        "sys/fs/cgroup/job/memory.stat",
        "sys/fs/cgroup/job/cpu.max",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us",
        "sys/devices/system/node/node0/cpulist",
        "sys/devices/system/node/node1/cpulist",
        ("sys/bus/pci/devices/" GPU_ADDRESS "/numa_node"),
    };
    if (strstr(text, "..")) /* it would leave the folder */
        return;
    for (size_t i = 0, at = 0; i < COUNT_OF(files); i++) {
        size_t length = strlen(text + at);
        put_file(files[i], text + at, length);
        at = MIN(at + length + 1, size);
    }
    struct machine machine = machine_measure(scratch_folder());
    require(machine.cpu_quota > 0 && machine.memory > 0, "the machine has nothing");
    static struct numa numa;
    numa = (struct numa){0};
    numa_read(&numa, scratch_folder());
    int node = numa_node_of(&numa, scratch_folder(), GPU_ADDRESS);
    require(node == NO_NODE || (node >= 0 && node < numa.nodes), "there is no such node");
}

/* The real one may ask a directory server. */
WRAP(int, getgrnam_r,
     (const char *name, struct group *record, char *buffer, size_t size, struct group **found))
{
    (void)buffer, (void)size;
    record->gr_gid = 50;
    *found = strcmp(name, "staff") == 0 ? record : NULL;
    return 0;
}

static void check_settings(const struct config *config, const struct policy *policy)
{
    const struct limits *limits = &policy->limits;
    require(!*config->cache_dir || *config->cache_dir == '/', "the cache's path is relative");
    require(limits->streams > 0 && !limits->memory != !limits->memory_percent, "a limit is wrong");
    for (unsigned i = 0; i < policy->root_count; i++)
        require(policy->confined && *policy->roots[i].path == '/', "a root is wrong");
}

static void read_flags(char *text, size_t size)
{
    (void)size;
    if (strstr(text, "--config")) /* it would read any file */
        return;
    char *words[16] = {"stokerd"};
    int count = 1;
    while (text && count < (int)COUNT_OF(words) - 1)
        words[count++] = strsep(&text, "\n");
    struct config config;
    struct error err = {0};
    AUTO_POLICY struct policy *policy = config_load(&config, count, words, &err);
    if (succeeded(policy ? 0 : -1, &err) && !config.help && !config.version)
        check_settings(&config, policy);
}

static void read_configuration(char *text, size_t size)
{
    struct config config = {0};
    struct error err = {0};
    AUTO_POLICY struct policy *policy = policy_new(true);
    FILE *file = fmemopen(text, size, "r");
    if (file && succeeded(config_read(&config, policy, file, "file", &err), &err))
        check_settings(&config, policy);
    if (file)
        fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const readers[FORMS])(char *text, size_t size) = {
        [FORM_VALUE] = read_value,
        [FORM_OPTION] = read_option,
        [FORM_STATE] = read_state,
        [FORM_TRANSFORM] = read_transform,
        [FORM_FIGURES] = read_figures,
        [FORM_FLAGS] = read_flags,
        [FORM_CONFIGURATION] = read_configuration,
    };
    if (size == 0)
        return 0;
    AUTO_FREE char *text = calloc(1, size);
    memcpy(text, data + 1, size - 1);
    readers[data[0] % FORMS](text, size - 1);
    return 0;
}
