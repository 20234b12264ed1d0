/* stokerctl: looks at a daemon, and tells it what to do. */
#include <stdio.h>
#include <string.h>

#include "client/ctl/verbs.h"
#include "client/stoker.h"
#include "proto/text.h"

#define EXIT_USAGE 2

struct verb {
    const char *name;
    const char *operand; /* or NULL */
    bool has_json;
    int (*run)(const struct command *command, struct error *err);
    const char *help;
};

int error_from_library(struct error *err, int status)
{
    return error_set(err, -status, "%s", stoker_error_message());
}

static int run_stop(const struct command *command, struct error *err)
{
    stoker_status status = stoker_daemon_stop(command->socket, DAEMON_TIMEOUT_MS);
    return status < 0 ? error_from_library(err, status) : 0;
}

static const struct verb verbs[] = {
    {"status", NULL, true, run_status, "show the daemon and its streams"},
    {"doctor", NULL, false, run_doctor, "try what trainers need here, and say what to do"},
    {"check", "DATASET", true, run_check, "decode everything; show bad files and statistics"},
    {"index", "FOLDER", false, run_index, "build the seek index of a folder's JPEGs ahead of time"},
    {"cache", NULL, true, run_cache, "list the cached samples; with --clear, drop them"},
    {"preview", "DATASET", false, run_preview, "draw augmented samples; see its own --help"},
    {"stop", NULL, false, run_stop, "stop the daemon, and wait until it has gone"},
    {.name = "top"},
    {.name = "metrics"},
    {.name = "bench"},
};

static void print_help(void)
{
    puts("Usage: stokerctl [--socket PATH] VERB\n");
    for (const struct verb *verb = verbs; verb < verbs + COUNT_OF(verbs) && verb->run; verb++) {
        char usage[64];
        snprintf(usage, sizeof(usage), "%s%s%s%s", verb->name, verb->operand ? " " : "",
                 verb->operand ?: "", verb->has_json ? " [--json]" : "");
        printf("  %-23s %s\n", usage, verb->help);
    }
    puts("\nThe socket is $STOKER_SOCKET by default, else the one that a trainer would use.");
}

static int find_verb(const char *name, const struct verb **found, struct error *err)
{
    for (const struct verb *verb = verbs; verb < verbs + COUNT_OF(verbs); verb++) {
        if (strcmp(verb->name, name) != 0)
            continue;
        *found = verb;
        return verb->run
                   ? 0
                   : error_set(err, ERROR_UNSUPPORTED, "%s is not supported by this release", name);
    }
    return error_set(err, ERROR_ARGUMENT, "unknown verb \"%s\"", name);
}

static int parse_word(const char *word, const struct verb **verb, struct command *command,
                      struct error *err)
{
    if (strcmp(word, "--json") == 0)
        command->json = true;
    else if (strcmp(word, "--clear") == 0)
        command->clear = true;
    else if (strncmp(word, "--socket=", 9) == 0)
        command->socket = word + 9;
    else if (strcmp(word, "--socket") == 0)
        return error_set(err, ERROR_ARGUMENT, "--socket needs a path");
    else if (word[0] == '-')
        return error_set(err, ERROR_ARGUMENT, "unknown option \"%s\"", word);
    else if (!*verb)
        return find_verb(word, verb, err);
    else if ((*verb)->operand && !command->operand)
        command->operand = word;
    else
        return error_set(err, ERROR_ARGUMENT, "%s does not take \"%s\"", (*verb)->name, word);
    return 0;
}

static int parse(char **words, const struct verb **verb, struct command *command, struct error *err)
{
    for (; *words; words++) {
        if (strcmp(*words, "--socket") == 0 && words[1])
            command->socket = *++words;
        else if (parse_word(*words, verb, command, err) < 0)
            return -1;
        if (*verb && (*verb)->run == run_preview) {
            command->rest = words + 1;
            return 0;
        }
    }
    if (command->socket && !*command->socket)
        return error_set(err, ERROR_ARGUMENT, "--socket needs a path");
    if (!*verb)
        return error_set(err, ERROR_ARGUMENT, "a verb is needed");
    if ((*verb)->operand && !command->operand)
        return error_set(err, ERROR_ARGUMENT, "%s needs a %s", (*verb)->name, (*verb)->operand);
    if (command->json && !(*verb)->has_json)
        return error_set(err, ERROR_ARGUMENT, "%s does not take --json", (*verb)->name);
    if (command->clear && (*verb)->run != run_cache)
        return error_set(err, ERROR_ARGUMENT, "%s does not take --clear", (*verb)->name);
    return 0;
}

static bool has_word(char **words, const char *word)
{
    while (*words && strcmp(*words, word) != 0)
        words++;
    return *words != NULL;
}

int main(int argc, char **argv)
{
    char **words = argv + (argc > 0);
    if ((has_word(words, "--help") || has_word(words, "-h")) && !has_word(words, "preview")) {
        print_help();
        return EXIT_SUCCESS;
    }
    if (has_word(words, "--version")) {
        printf("stokerctl %s\n", stoker_version());
        return EXIT_SUCCESS;
    }
    struct error err;
    struct command command = {0};
    const struct verb *verb = NULL;
    if (parse(words, &verb, &command, &err) < 0) {
        fprintf(stderr, "stokerctl: %s; see --help\n", err.message);
        return EXIT_USAGE;
    }
    int status = verb->run(&command, &err);
    if (status >= 0 && fflush(stdout) != 0)
        status = error_from_errno(&err, "cannot write the output");
    char shown[4 * sizeof(err.message)];
    if (status < 0)
        fprintf(stderr, "stokerctl: %s\n", printable(shown, sizeof(shown), err.message));
    return status < 0 ? EXIT_FAILURE : status;
}
