/* stokerctl check: has the daemon decode a whole dataset, and shows what it found. */
#include <glob.h>
#include <json.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/ctl/members.h"
#include "client/ctl/operand.h"
#include "client/ctl/progress.h"
#include "proto/text.h"

#define REDRAW_MS 100
#define FILES_SHOWN 10 /* for each cause */
#define CLASSES_SHOWN 20

static void print_channels(json_object *report, const char *key)
{
    json_object *values = member(report, key);
    printf("%-8s", key);
    for (size_t c = 0; c < json_object_array_length(values); c++)
        printf("%s %.4f", c ? "," : "",
               json_object_get_double(json_object_array_get_idx(values, c)));
    putchar('\n');
}

static void print_pictures(json_object *report)
{
    static const char *const sides[] = {"width", "height"};
    const char *separator = "formats ";
    json_object_object_foreach (member(report, "formats"), name, count) {
        printf("%s %s %s", separator, json_object_get_string(count), name);
        separator = ",";
    }
    if (member_count(report, "deep_gray") > 0)
        printf("; %s with grey levels of over 8 bits", member_text(report, "deep_gray"));
    putchar('\n');
    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        json_object *side = member(report, sides[i]);
        printf("%-8s %s to %s, median %s\n", sides[i], member_text(side, "min"),
               member_text(side, "max"), member_text(side, "median"));
    }
    print_channels(report, "mean");
    print_channels(report, "std");
}

static void print_classes(json_object *classes)
{
    size_t count = json_object_array_length(classes);
    if (count == 0)
        return;
    json_object *least = json_object_array_get_idx(classes, 0), *most = least;
    for (size_t i = 1; i < count; i++) {
        json_object *class = json_object_array_get_idx(classes, i);
        least = member_count(class, "images") < member_count(least, "images") ? class : least;
        most = member_count(class, "images") > member_count(most, "images") ? class : most;
    }
    printf("classes  %zu, of %s to %s images%s\n", count, member_text(least, "images"),
           member_text(most, "images"), count > CLASSES_SHOWN ? " (--json lists them all)" : "");
    for (size_t i = 0; i < count; i++) {
        json_object *class = json_object_array_get_idx(classes, i);
        if (count <= CLASSES_SHOWN || class == least || class == most)
            printf("%10s  %s\n", member_text(class, "images"),
                   member_text(class, member(class, "name") ? "name" : "label"));
    }
}

static void print_cause(json_object *cause)
{
    json_object *files = member(cause, "files");
    size_t count = json_object_array_length(files);
    printf("\n%zu bad: %s\n", count, member_text(cause, "cause"));
    for (size_t i = 0; i < MIN(count, FILES_SHOWN); i++)
        printf("    %s\n", member_text(json_object_array_get_idx(files, i), "path"));
    if (count > FILES_SHOWN)
        printf("    and %zu more (--json lists them)\n", count - FILES_SHOWN);
}

static void print_report(json_object *report)
{
    json_object *causes = member(report, "causes");
    printf("images   %s, of which %s bad\n", member_text(report, "images"),
           member_text(report, "bad"));
    if (member(report, "mean"))
        print_pictures(report);
    print_classes(member(report, "classes"));
    for (size_t i = 0; i < json_object_array_length(causes); i++)
        print_cause(json_object_array_get_idx(causes, i));
}

/* `listed` is a JSON list of names by label, or null if the labels are not the targets. */
static void name_classes(json_object *report, const char *listed)
{
    json_object *names = json_tokener_parse(listed);
    json_object *classes = member(report, "classes");
    if (!json_object_is_type(names, json_type_array))
        json_object_array_del_idx(classes, 0, json_object_array_length(classes));
    for (size_t i = 0; i < json_object_array_length(classes); i++) {
        json_object *class = json_object_array_get_idx(classes, i);
        const char *name =
            json_object_get_string(json_object_array_get_idx(names, member_count(class, "label")));
        char shown[1024];
        if (name)
            json_object_object_add(class, "name",
                                   json_object_new_string(printable(shown, sizeof(shown), name)));
    }
    json_object_put(names);
}

static int present(const struct command *command, const char *text, const char *classes,
                   struct error *err)
{
    json_object *report = json_tokener_parse(text);
    if (!report)
        return error_no_memory(err);
    if (classes)
        name_classes(report, classes);
    if (command->json)
        puts(json_object_to_json_string_ext(report, JSON_C_TO_STRING_PRETTY |
                                                        JSON_C_TO_STRING_SPACED |
                                                        JSON_C_TO_STRING_NOSLASHESCAPE));
    else
        print_report(report);
    int status = member_count(report, "bad") > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    json_object_put(report);
    return status;
}

static int check_dataset(const struct command *command, stoker_dataset *dataset,
                         const char *classes, struct error *err)
{
    stoker_options options;
    stoker_check *check;
    if (command_options(command, &options, err) < 0)
        return -1;
    stoker_status status = stoker_check_new(dataset, &options, &check);
    if (status != STOKER_OK)
        return error_from_library(err, status);
    struct display display = display_start(stoker_dataset_size(dataset));
    do {
        status = stoker_check_wait(check, REDRAW_MS);
        pass_on_warning();
        if (status >= 0)
            display_show(&display, stoker_check_progress(check));
    } while (status == STOKER_AGAIN);
    display_end(&display);
    int result = status < 0 ? error_from_library(err, status)
                            : present(command, stoker_check_report(check), classes, err);
    stoker_check_free(check);
    return result;
}

/* Anything but a file, a pattern, or a folder of shards; so also what is not there. */
static bool is_image_folder(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return !strpbrk(path, "*?[{");
    char pattern[PATH_MAX];
    glob_t shards = {0};
    bool found = snprintf(pattern, sizeof(pattern), "%s/*.tar", path) < (int)sizeof(pattern) &&
                 glob(pattern, GLOB_NOSORT | GLOB_NOESCAPE, NULL, &shards) == 0;
    globfree(&shards);
    return S_ISDIR(status.st_mode) && !found;
}

int run_check(const struct command *command, struct error *err)
{
    stoker_dataset *dataset = NULL;
    AUTO_FREE char *classes = NULL;
    int result = is_image_folder(command->operand)
                     ? list_folder(command, &dataset, err)
                     : list_through_python(command, &dataset, &classes, err);
    if (result == 0 && stoker_dataset_warning(dataset))
        complain(stoker_dataset_warning(dataset));
    if (result == 0)
        result = check_dataset(command, dataset, classes, err);
    stoker_dataset_free(dataset);
    return result;
}
