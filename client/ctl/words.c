#include "client/ctl/words.h"

#include <stdio.h>
#include <string.h>

#include "proto/parse.h"

#define LEAST_SECONDS 0.01
#define MOST_SECONDS 86400
#define MOST_PIXELS 4096

static const struct verb verbs[] = {
    {"status", NULL, run_status, "show the daemon and its streams",
     "Shows the daemon's workers, memory and caches, and each trainer's stream."},
    {"top", NULL, run_top, "show, live, what limits each trainer",
     "Shows each trainer's progress and rate, and whether the trainer, the CPUs or\n"
     "the disk limits it. Up and down choose a trainer, and q quits. Without a\n"
     "terminal it prints once."},
    {"metrics", NULL, run_metrics, "print the status as Prometheus text",
     "Prints the daemon's status and the drives' temperatures in Prometheus's text\n"
     "format. With no daemon it prints \"stoker_up 0\" and exits with 1."},
    {"bench", "FOLDER", run_bench, "measure what this machine delivers from a folder",
     "Measures the images per second that this machine delivers from a folder with a\n"
     "subfolder per class, in a first epoch and in later ones, under ImageNet's\n"
     "training recipe."},
    {"doctor", NULL, run_doctor, "try what trainers need here, and say what to do",
     "Tries what trainers need on this machine, and says what to do about each\n"
     "finding. Exits with 1 if something would fail."},
    {"check", "DATASET", run_check, "decode everything; show bad files and statistics",
     "Decodes every image of a folder, a manifest, a COCO file or tar shards, and\n"
     "reports bad files, formats, sizes and classes. Exits with 1 if a file is bad."},
    {"index", "FOLDER", run_index, "build the seek index of a folder's JPEGs ahead of time",
     "Builds the seek index of a folder's JPEGs, so that the first epoch is as fast\n"
     "as the later ones."},
    {"cache", NULL, run_cache, "list the cached samples, or drop them",
     "Lists the samples that are cached in memory and on disk."},
    {"preview", "DATASET", run_preview, "draw a sheet of augmented samples", NULL},
    {"stop", NULL, run_stop, "stop the daemon, and wait until it has gone",
     "Stops the daemon. When this returns, its socket is free for the next."},
};

enum kind {
    SWITCH,
    PATH,
    SECONDS,
    PIXELS,
};

struct flag {
    const char *name;
    enum kind kind;
    size_t offset;
    const char *verbs; /* those that take it, like "a|b", or NULL for all */
    const char *help;
};

#define AT(member) offsetof(struct command, member)

static const struct flag flags[] = {
    {"--json", SWITCH, AT(json), "status|bench|check|cache", "print JSON, for programs"},
    {"--clear", SWITCH, AT(clear), "cache", "drop the samples, and keep the seek index"},
    {"--once", SWITCH, AT(once), "top", "watch for one interval, print, and exit"},
    {"--interval", SECONDS, AT(interval_ms), "top", "time between looks (default: 1)"},
    {"--duration", SECONDS, AT(duration_ms), "bench", "time for each measurement (default: 5)"},
    {"--size", PIXELS, AT(size), "bench", "side of the images delivered (default: 224)"},
    {"--socket", PATH, AT(socket), NULL, "the daemon (default: $STOKER_SOCKET, else a trainer's)"},
    {"--help", SWITCH, AT(help), NULL, "show this"},
    {"--version", SWITCH, AT(version), NULL, "show the release"},
};

static const struct command defaults = {.interval_ms = 1000, .duration_ms = 5000, .size = 224};

static const struct {
    const char *name, *wanted;
} values[] = {
    [SWITCH] = {"", NULL},
    [PATH] = {"PATH", "a path"},
    [SECONDS] = {"SECONDS", "a number of seconds"},
    [PIXELS] = {"PIXELS", "a number of pixels"},
};

static bool takes(const struct verb *verb, const struct flag *flag)
{
    struct error other;
    return !flag->verbs || (verb && parse_choice(verb->name, flag->verbs, &other) >= 0);
}

static void print_entry(const char *name, const char *value, const char *help)
{
    char both[64];
    snprintf(both, sizeof(both), "%s %s", name, value);
    printf("  %-20s %s\n", both, help);
}

void words_print_help(const struct verb *verb)
{
    if (verb) {
        printf("Usage: stokerctl %s [OPTION]...%s%s\n%s\n", verb->name, verb->operand ? " " : "",
               verb->operand ?: "", verb->details);
    } else {
        puts("Usage: stokerctl [--socket PATH] VERB [OPTION]...\n"
             "Looks at a Stoker daemon, and tells it what to do.\n\nVerbs:");
        for (const struct verb *each = verbs; each < verbs + COUNT_OF(verbs); each++)
            print_entry(each->name, each->operand ?: "", each->summary);
    }
    puts("\nOptions:");
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (takes(verb, flag))
            print_entry(flag->name, values[flag->kind].name, flag->help);
    if (!verb)
        puts("\n`stokerctl VERB --help` has a verb's own options. The exit status is 0 after a\n"
             "success, 1 after a failure, and 2 for a wrong word.");
}

static int parse_seconds(const char *text, int64_t *ms, struct error *err)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= LEAST_SECONDS && seconds <= MOST_SECONDS))
        return error_set(err, ERROR_ARGUMENT, "expected seconds from %g to %d, not \"%s\"",
                         LEAST_SECONDS, MOST_SECONDS, text);
    *ms = (int64_t)(seconds * 1000);
    return 0;
}

static int set(struct command *command, const struct flag *flag, const char *value,
               struct error *err)
{
    void *field = (char *)command + flag->offset;
    if (flag->kind == SWITCH) {
        *(bool *)field = true;
        return value ? error_set(err, ERROR_ARGUMENT, "%s takes no value", flag->name) : 0;
    }
    if (!value || !*value)
        return error_set(err, ERROR_ARGUMENT, "%s needs %s", flag->name, values[flag->kind].wanted);
    if (flag->kind == PATH) {
        *(const char **)field = value;
        return 0;
    }
    int result = flag->kind == SECONDS ? parse_seconds(value, field, err)
                                       : parse_number(value, 1, MOST_PIXELS, field, err);
    return result < 0 ? error_context(err, "%s", flag->name) : 0;
}

struct parser {
    char **next;
    const struct verb *verb;
    struct command *command;
    bool given[COUNT_OF(flags)];
    bool flags_ended;
};

/* Not getopt_long, whose abbreviations would break whenever a flag is added. */
static int parse_flag(struct parser *parser, const char *word, struct error *err)
{
    if (strcmp(word, "-h") == 0)
        word = "--help";
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (strlen(flags[i].name) != length || strncmp(flags[i].name, word, length) != 0)
            continue;
        const char *value = word[length] ? word + length + 1 : NULL;
        if (!value && flags[i].kind != SWITCH && *parser->next)
            value = *parser->next++;
        parser->given[i] = true;
        return set(parser->command, &flags[i], value, err);
    }
    return error_set(err, ERROR_ARGUMENT, "unknown option \"%s\"", word);
}

static int parse_verb(struct parser *parser, const char *word, struct error *err)
{
    for (const struct verb *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++)
        if (strcmp(verb->name, word) == 0)
            parser->verb = verb;
    if (!parser->verb)
        return error_set(err, ERROR_ARGUMENT, "unknown verb \"%s\"", word);
    if (parser->verb->run == run_preview) {
        parser->command->rest = parser->next;
        for (; *parser->next; parser->next++)
            parser->command->version |= strcmp(*parser->next, "--version") == 0;
    }
    return 0;
}

static int parse_word(struct parser *parser, struct error *err)
{
    const char *word = *parser->next++;
    if (!parser->flags_ended && strcmp(word, "--") == 0)
        parser->flags_ended = true;
    else if (!parser->flags_ended && word[0] == '-')
        return parse_flag(parser, word, err);
    else if (!parser->verb)
        return parse_verb(parser, word, err);
    else if (parser->verb->operand && !parser->command->operand)
        parser->command->operand = word;
    else
        return error_set(err, ERROR_ARGUMENT, "%s does not take \"%s\"", parser->verb->name, word);
    return 0;
}

static int check_whole(const struct parser *parser, struct error *err)
{
    const struct verb *verb = parser->verb;
    if (!verb)
        return error_set(err, ERROR_ARGUMENT, "a verb is needed");
    if (verb->operand && !parser->command->operand && !parser->command->rest)
        return error_set(err, ERROR_ARGUMENT, "%s needs a %s", verb->name, verb->operand);
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (parser->given[i] && !takes(verb, &flags[i]))
            return error_set(err, ERROR_ARGUMENT, "%s does not take %s", verb->name, flags[i].name);
    return 0;
}

int words_parse(char **words, const struct verb **verb, struct command *command, struct error *err)
{
    struct parser parser = {.next = words, .command = command};
    *command = defaults;
    int result = 0;
    /* Help that is asked for is given, whatever else is wrong with the line. */
    for (struct error later; *parser.next;)
        if (parse_word(&parser, result < 0 ? &later : err) < 0)
            result = -1;
    *verb = parser.verb;
    if (command->help || command->version)
        return 0;
    return result < 0 ? -1 : check_whole(&parser, err);
}
