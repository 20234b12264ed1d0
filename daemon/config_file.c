#include "daemon/config_file.h"

#include <ctype.h>
#include <string.h>

#include "proto/parse.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum section {
    NO_SECTION = -1,
    DAEMON,
    LIMITS,
    GPUS,
    ROOT,
};

struct reading {
    struct config *config;
    struct policy *policy;
    FILE *file;
    int line;
    enum section section;
    struct audience *root; /* of the last [root] */
    int bare_root_line;    /* where that was, until it has been given groups */
    struct error *err;
};

static char *trimmed(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = 0;
    return text + strspn(text, " \t");
}

static char *unquoted(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || (*text != '"' && *text != '\'') || text[length - 1] != *text)
        return text;
    text[length - 1] = 0;
    return text + 1;
}

static int end_section(struct reading *reading)
{
    if (!reading->bare_root_line)
        return 0;
    reading->line = reading->bare_root_line;
    return error_set(reading->err, ERROR_ARGUMENT,
                     "this root needs a line such as \"groups = staff\", or \"groups = *\"");
}

static int begin_section(struct reading *reading, char *header)
{
    struct error *err = reading->err;
    char *end = header + strlen(header) - 1;
    if (end_section(reading) < 0)
        return -1;
    if (*end != ']')
        return error_set(err, ERROR_ARGUMENT, "a section's name must end with ]");
    *end = 0;
    char *name = trimmed(header + 1), *rest = name + strcspn(name, " \t");
    char *path = unquoted(trimmed(rest));
    *rest = 0;
    if ((reading->section = parse_choice(name, "daemon|limits|gpus|root", err)) < 0)
        return error_context(err, "section");
    if (reading->section != ROOT)
        return *path ? error_set(err, ERROR_ARGUMENT, "[%s] takes nothing after its name", name)
                     : 0;
    reading->bare_root_line = reading->line;
    return (reading->root = policy_add_root(reading->policy, path, err)) ? 0 : -1;
}

/* A comment begins with # or ; at the start of a line or after a space. */
static void cut_comment(char *line)
{
    bool in_header = *line == '[';
    for (char *at = line; *at; at++) {
        in_header &= *at != ']';
        if (!in_header && (*at == '#' || *at == ';') &&
            (at == line || isspace((unsigned char)at[-1]))) {
            *at = 0;
            return;
        }
    }
}

/* Returns 0 at the end. */
static int read_line(struct reading *reading, char *line, size_t size)
{
    size_t length = 0;
    int byte;
    reading->line++;
    while ((byte = getc(reading->file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == 0)
            return error_set(reading->err, ERROR_ARGUMENT,
                             "this is not plain text; save the file as UTF-8");
        if (length == size - 1)
            return error_set(reading->err, ERROR_ARGUMENT, "the line has over %zu bytes", length);
        line[length++] = (char)byte;
    }
    line[length] = 0;
    int next = byte == '\r' ? getc(reading->file) : '\n';
    if (next != '\n')
        ungetc(next, reading->file);
    if (ferror(reading->file))
        return error_with_errno(reading->err, ERROR_ARGUMENT, "cannot read the file");
    return length > 0 || byte != EOF;
}

static int set_memory_limit(struct limits *limits, char *value, struct error *err)
{
    char *percent = strchr(value, '%');
    limits->memory = limits->memory_percent = 0;
    if (percent && !percent[1]) {
        *percent = 0;
        return parse_number(trimmed(value), 1, 100, &limits->memory_percent, err);
    }
    if (parse_size(value, &limits->memory, err) < 0)
        return -1;
    if (limits->memory < MIB)
        return error_set(err, ERROR_ARGUMENT, "must be at least 1M, or a share such as 50%%");
    return 0;
}

static int set_limit(struct limits *limits, const char *name, char *value, struct error *err)
{
    switch (parse_choice(name, "connections|streams|memory", err)) {
    case 0:
        return parse_number(value, 1, INT32_MAX, &limits->connections, err);
    case 1:
        return parse_number(value, 1, INT32_MAX, &limits->streams, err);
    case 2:
        return set_memory_limit(limits, value, err);
    default:
        return -1;
    }
}

static int apply(struct reading *reading, const char *name, char *value, struct error *err)
{
    struct audience *audience;
    switch (reading->section) {
    case DAEMON:
        return config_set(reading->config, name, unquoted(value), err);
    case LIMITS:
        return set_limit(&reading->policy->limits, name, unquoted(value), err);
    case GPUS:
        audience = policy_add_gpu(reading->policy, name, err);
        return audience ? audience_add(audience, value, err) : -1;
    case ROOT:
        reading->bare_root_line = 0;
        return parse_choice(name, "groups", err) ?: audience_add(reading->root, value, err);
    default:
        return error_set(err, ERROR_ARGUMENT, "a section such as [daemon] must come first");
    }
}

static int take_line(struct reading *reading, char *line)
{
    char *text = trimmed(line + (strncmp(line, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0));
    cut_comment(text);
    text = trimmed(text);
    if (*text == '[')
        return begin_section(reading, text);
    if (!*text)
        return 0;
    char *value = strchr(text, '=');
    if (!value || value == text)
        return error_set(reading->err, ERROR_ARGUMENT, "expected NAME = VALUE or [SECTION]");
    *value++ = 0;
    if (apply(reading, trimmed(text), trimmed(value), reading->err) < 0)
        return error_context(reading->err, "%s", text);
    return 0;
}

int config_read(struct config *config, struct policy *policy, FILE *file, const char *name,
                struct error *err)
{
    struct reading reading = {
        .config = config, .policy = policy, .file = file, .section = NO_SECTION, .err = err};
    char line[PATH_MAX + 16];
    int result;
    while ((result = read_line(&reading, line, sizeof(line))) > 0 &&
           (result = take_line(&reading, line)) == 0)
        continue;
    if (result < 0 || end_section(&reading) < 0)
        return error_context(err, "%s, line %d", name, reading.line);
    return 0;
}
