#include "client/lib/options.h"

#include "client/lib/report.h"
#include "proto/address.h"
#include "proto/parse.h"

#define BOOLEAN "false|true"
#define MAX_WORLD_SIZE (1 << 24)
#define MAX_ORDINAL 1023

struct option {
    const char *name;
    size_t offset;
    const char *choices;
    uint64_t least, most;
    int (*parse)(stoker_options *options, const char *value, struct error *err);
};

static int parse_device(stoker_options *options, const char *value, struct error *err)
{
    uint64_t ordinal;
    if (strcmp(value, "cpu") == 0)
        options->device = DEVICE_CPU;
    else if (strcmp(value, "cuda") == 0)
        options->device = DEVICE_CURRENT;
    else if (strncmp(value, "cuda:", 5) == 0 &&
             parse_number(value + 5, 0, MAX_ORDINAL, &ordinal, err) == 0)
        options->device = (int)ordinal;
    else
        return error_set(err, ERROR_ARGUMENT, "expected cpu, cuda or cuda:N, not \"%s\"", value);
    return 0;
}

static int parse_socket(stoker_options *options, const char *value, struct error *err)
{
    struct sockaddr_un address;
    if (address_from_path(&address, value, err) < 0)
        return -1;
    memcpy(options->socket, address.sun_path, sizeof(options->socket));
    return 0;
}

#define OPTION(member) .name = #member, .offset = offsetof(stoker_options, member)

static const struct option table[] = {
    {OPTION(batch_size), .least = 1, .most = MAX_BATCH_SIZE},
    {OPTION(seed), .most = UINT64_MAX},
    {OPTION(rank), .most = MAX_WORLD_SIZE - 1},
    {OPTION(world_size), .least = 1, .most = MAX_WORLD_SIZE},
    {OPTION(shuffle), .choices = BOOLEAN},
    {OPTION(drop_last), .choices = BOOLEAN},
    {OPTION(pad), .choices = BOOLEAN},
    {OPTION(ragged), .choices = BOOLEAN},
    {OPTION(dtype), .choices = "float16|bfloat16|float32|uint8"},
    {OPTION(layout), .choices = "NHWC|NCHW"},
    {OPTION(on_error), .choices = "raise|replace"},
    {OPTION(compute), .choices = "auto|cpu|gpu"},
    {OPTION(cache), .choices = "auto|none|memory|disk"},
    {OPTION(decode), .choices = "exact|fast"},
    {OPTION(color), .choices = "rgb|bgr|gray"},
    {OPTION(exif_orientation), .choices = BOOLEAN},
    {OPTION(truncated), .choices = "error|accept"},
    {OPTION(device), .parse = parse_device},
    {OPTION(socket), .parse = parse_socket},
};

struct stoker_options options_or_defaults(const stoker_options *options)
{
    return options ? *options
                   : (stoker_options){.world_size = 1, .pad = true, .device = DEVICE_CPU};
}

stoker_options *stoker_options_new(void)
{
    stoker_options *options = malloc(sizeof(*options));
    if (options)
        *options = options_or_defaults(NULL);
    return options;
}

static int parse_option(stoker_options *options, const struct option *option, const char *value,
                        struct error *err)
{
    void *field = (char *)options + option->offset;
    if (option->parse)
        return option->parse(options, value, err);
    if (!option->choices)
        return parse_number(value, option->least, option->most, field, err);
    int choice = parse_choice(value, option->choices, err);
    if (choice >= 0)
        *(int *)field = choice;
    return choice;
}

static int set(stoker_options *options, const char *name, const char *value, struct error *err)
{
    for (const struct option *option = table; option < table + COUNT_OF(table); option++)
        if (strcmp(option->name, name) == 0)
            return parse_option(options, option, value, err) < 0 ? error_context(err, "%s", name)
                                                                 : 0;
    return error_set(err, ERROR_ARGUMENT, "unknown option \"%s\"", name);
}

stoker_status stoker_options_set(stoker_options *options, const char *name, const char *value)
{
    struct error err;
    return set(options, name, value, &err) < 0 ? report(&err) : STOKER_OK;
}

void stoker_options_free(stoker_options *options)
{
    free(options);
}
