#include "client/ctl/operand.h"

#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define EXIT_EXPLAINED 3 /* the output is then the reason */

#define NEEDS_PYTHON                                                                             \
    "%s is not a folder of images, and manifests and tar shards are read by the stoker package " \
    "of `%s` (or of $STOKER_PYTHON)"

char *python_program(void)
{
    return getenv("STOKER_PYTHON") ?: "python3";
}

int command_options(const struct command *command, stoker_options *options, struct error *err)
{
    *options = options_or_defaults(NULL);
    stoker_status status =
        command->socket ? stoker_options_set(options, "socket", command->socket) : STOKER_OK;
    return status < 0 ? error_from_library(err, status) : 0;
}

int list_folder(const struct command *command, stoker_dataset **dataset, struct error *err)
{
    stoker_options options;
    if (command_options(command, &options, err) < 0)
        return -1;
    stoker_status status = stoker_dataset_from_folder(command->operand, &options, dataset);
    if (status != STOKER_OK)
        return error_from_library(err, status);
    while ((status = stoker_dataset_wait(*dataset, WARNING_INTERVAL_MS)) == STOKER_AGAIN)
        pass_on_warning();
    return status < 0 ? error_from_library(err, status) : 0;
}

/* Returns its exit status, which is 0 or EXIT_EXPLAINED. */
static int run_python(const struct command *command, int output, struct error *err)
{
    char *python = python_program();
    char *words[] = {
        python, "-m", "stoker._check", (char *)command->operand, (char *)command->socket, NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    posix_spawn_file_actions_init(&actions);
    int failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
                      ?: posix_spawnp(&child, python, &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = failure;
    int status;
    if (failure || waitpid(child, &status, 0) < 0)
        return error_with_errno(err, ERROR_UNSUPPORTED, NEEDS_PYTHON, command->operand, python);
    if (!WIFEXITED(status) || (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != EXIT_EXPLAINED))
        return error_set(err, ERROR_UNSUPPORTED, NEEDS_PYTHON ", which did not run",
                         command->operand, python);
    return WEXITSTATUS(status);
}

/* The root and the class names, each ended by a NUL, and then the saved dataset. */
static int load(const char *answer, size_t size, stoker_dataset **dataset, char **classes,
                struct error *err)
{
    const char *end = answer + size, *first = memchr(answer, 0, size);
    const char *second = first ? memchr(first + 1, 0, end - first - 1) : NULL;
    if (!second)
        return error_set(err, ERROR_PROTOCOL, "the stoker package gave no dataset");
    if (!(*classes = strdup(first + 1)))
        return error_no_memory(err);
    stoker_status status = stoker_dataset_load(answer, second + 1, end - second - 1, dataset);
    return status < 0 ? error_from_library(err, status) : 0;
}

int list_through_python(const struct command *command, stoker_dataset **dataset, char **classes,
                        struct error *err)
{
    AUTO_CLOSE int output = memfd_create("stoker-answer", MFD_CLOEXEC);
    if (output < 0)
        return error_from_errno(err, "cannot make room for the dataset");
    int status = run_python(command, output, err);
    if (status < 0)
        return -1;
    size_t size = lseek(output, 0, SEEK_END);
    char *answer = mmap(NULL, size, PROT_READ, MAP_SHARED, output, 0);
    if (answer == MAP_FAILED)
        return error_from_errno(err, "cannot read what the stoker package gave");
    int result = status == EXIT_EXPLAINED
                     ? error_set(err, ERROR_DATASET, "%.*s", (int)MIN(size, 2000), answer)
                     : load(answer, size, dataset, classes, err);
    munmap(answer, size);
    return result;
}
