/* stokerctl preview: becomes the Python package's program, which has the recipes and can draw. */
#include <string.h>

#include "client/ctl/operand.h"

int run_preview(const struct command *command, struct error *err)
{
    char *first[] = {python_program(), "-m", "stoker._preview_command"};
    char *help[] = {"--help", NULL}, **rest = command->help ? help : command->rest;
    size_t count = 0;
    while (rest[count])
        count++;
    AUTO_FREE char **words = calloc(COUNT_OF(first) + count + 1, sizeof(*words));
    if (!words || (command->socket && setenv("STOKER_SOCKET", command->socket, 1) < 0))
        return error_no_memory(err);
    memcpy(mempcpy(words, first, sizeof(first)), rest, count * sizeof(*words));
    execvp(first[0], words);
    return error_with_errno(err, ERROR_UNSUPPORTED,
                            "previews are drawn by the stoker package of `%s` (or of "
                            "$STOKER_PYTHON)",
                            first[0]);
}
