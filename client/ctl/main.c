/* stokerctl: looks at a daemon, and tells it what to do. */
#include <stdio.h>

#include "client/ctl/words.h"
#include "client/stoker.h"
#include "proto/text.h"

#define EXIT_USAGE 2

int error_from_library(struct error *err, int status)
{
    return error_set(err, -status, "%s", stoker_error_message());
}

void complain(const char *text)
{
    char shown[4 * sizeof(((struct error *)0)->message)];
    fprintf(stderr, "stokerctl: %s\n", printable(shown, sizeof(shown), text));
}

void pass_on_warning(void)
{
    const char *text = stoker_take_warning();
    if (text && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr); /* a line of progress may be there */
    if (text)
        complain(text);
}

int run_stop(const struct command *command, struct error *err)
{
    stoker_status status = stoker_daemon_stop(command->socket, DAEMON_TIMEOUT_MS);
    return status < 0 ? error_from_library(err, status) : 0;
}

static int run(const struct verb *verb, const struct command *command, struct error *err)
{
    if (command->version)
        printf("stokerctl %s\n", stoker_version());
    else if (command->help && !command->rest)
        words_print_help(verb);
    else
        return verb->run(command, err);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct error err;
    struct command command;
    const struct verb *verb;
    if (words_parse(argv + (argc > 0), &verb, &command, &err) < 0) {
        char text[sizeof(err.message) + 16];
        snprintf(text, sizeof(text), "%s; see --help", err.message);
        complain(text);
        return EXIT_USAGE;
    }
    int status = run(verb, &command, &err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status >= 0)
        status = error_from_errno(&err, "cannot write the output");
    if (status < 0)
        complain(err.message);
    return status < 0 ? EXIT_FAILURE : status;
}
