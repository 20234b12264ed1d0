/* The findings of a check as JSON, in an order that does not depend on the daemon's threads. */
#include <json.h>

#include "client/lib/check.h"
#include "proto/text.h"

#define MAX_CLASSES 100000 /* more different labels than this are not classes */

static json_object *add(json_object *parent, const char *key, json_object *value)
{
    if (parent && (key ? json_object_object_add(parent, key, value)
                       : json_object_array_add(parent, value)) == 0)
        return value;
    json_object_put(value);
    return NULL;
}

static void add_count(json_object *parent, const char *key, uint64_t count)
{
    add(parent, key, json_object_new_uint64(count));
}

static void add_text(json_object *parent, const char *key, const char *text, size_t length)
{
    AUTO_FREE char *raw = strndup(text, length), *shown = malloc(4 * length + 8);
    add(parent, key,
        raw && shown ? json_object_new_string(printable(shown, 4 * length + 8, raw)) : NULL);
}

/* The length of a cause without the place in the file, as in "(row 3 of 9)". */
static size_t kind_length(const char *cause)
{
    static const char *const places[] = {" (row ", " (in ", " (before ", " (after "};
    size_t length = strlen(cause);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *place = strstr(cause, places[i]);
        length = place ? MIN(length, (size_t)(place - cause)) : length;
    }
    return length;
}

static int compare_kinds(const struct bad_file *a, const struct bad_file *b)
{
    size_t left = kind_length(a->cause), right = kind_length(b->cause);
    return memcmp(a->cause, b->cause, MIN(left, right)) ?: (left > right) - (left < right);
}

static int compare_files(const void *left, const void *right)
{
    const struct bad_file *a = left, *b = right;
    return compare_kinds(a, b) ?: (a->index > b->index) - (a->index < b->index);
}

static void describe_causes(json_object *causes, stoker_check *check)
{
    const stoker_dataset *dataset = check->dataset;
    json_object *files = NULL;
    qsort(check->bad, check->bad_count, sizeof(*check->bad), compare_files);
    for (const struct bad_file *bad = check->bad; bad < check->bad + check->bad_count; bad++) {
        if (bad == check->bad || compare_kinds(bad - 1, bad) != 0) {
            json_object *group = add(causes, NULL, json_object_new_object());
            add_text(group, "cause", bad->cause, kind_length(bad->cause));
            files = add(group, "files", json_object_new_array());
        }
        struct sample_path path = listing_path(&dataset->listing, dataset->root, bad->index);
        json_object *file = add(files, NULL, json_object_new_object());
        add_count(file, "index", bad->index);
        add_text(file, "path", path.text, strlen(path.text));
        add_text(file, "message", bad->cause, strlen(bad->cause));
    }
}

static int compare_labels(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Every class that has a name, and every other label that is not negative. */
static int describe_classes(json_object *report, const stoker_dataset *dataset)
{
    size_t size = stoker_dataset_size(dataset), named = stoker_dataset_class_count(dataset), at = 0;
    AUTO_FREE int64_t *labels = malloc(size * sizeof(*labels));
    json_object *classes = labels ? add(report, "classes", json_object_new_array()) : NULL;
    if (!classes)
        return -1;
    memcpy(labels, stoker_dataset_labels(dataset), size * sizeof(*labels));
    qsort(labels, size, sizeof(*labels), compare_labels);
    while (at < size && labels[at] < 0)
        at++;
    for (size_t n = 0; n < named || at < size; n++) {
        if (n == MAX(named, MAX_CLASSES))
            return json_object_object_add(report, "classes", json_object_new_array());
        int64_t label = n < named ? (int64_t)n : labels[at];
        size_t first = at;
        while (at < size && labels[at] == label)
            at++;
        json_object *class = add(classes, NULL, json_object_new_object());
        const char *name = stoker_dataset_class_name(dataset, n);
        add_count(class, "label", label);
        if (name)
            add_text(class, "name", name, strlen(name));
        else
            add(class, "name", NULL);
        add_count(class, "images", at - first);
    }
    return 0;
}

static json_object *describe_spread(const uint32_t *sides, size_t count)
{
    static const char *const keys[] = {"min", "median", "max"};
    json_object *spread = count == COUNT_OF(keys) ? json_object_new_object() : NULL;
    for (size_t i = 0; spread && i < count; i++)
        add_count(spread, keys[i], sides[i]);
    return spread;
}

static json_object *describe_channels(const double *values, size_t count)
{
    json_object *list = count ? json_object_new_array() : NULL;
    for (size_t i = 0; list && i < count; i++)
        add(list, NULL, json_object_new_double(values[i]));
    return list;
}

char *check_describe(stoker_check *check, const Pb__CheckSummary *summary)
{
    errno = 0; /* nothing else tells of every part that is left out for want of memory */
    json_object *report = json_object_new_object();
    if (!report)
        return NULL;
    add_count(report, "images", stoker_dataset_size(check->dataset));
    add_count(report, "bad", summary->bad);
    json_object *formats = add(report, "formats", json_object_new_object());
    for (size_t i = 0; i < MIN(summary->n_format_names, summary->n_format_counts); i++)
        if (summary->format_counts[i] > 0)
            add_count(formats, summary->format_names[i], summary->format_counts[i]);
    add_count(report, "deep_gray", summary->narrowed);
    add_count(report, "pixels", summary->pixels);
    add(report, "width", describe_spread(summary->widths, summary->n_widths));
    add(report, "height", describe_spread(summary->heights, summary->n_heights));
    add(report, "mean", describe_channels(summary->mean, summary->n_mean));
    add(report, "std", describe_channels(summary->std, summary->n_std));
    int result = describe_classes(report, check->dataset);
    describe_causes(add(report, "causes", json_object_new_array()), check);
    const char *text = json_object_to_json_string_ext(report, JSON_C_TO_STRING_NOSLASHESCAPE);
    char *copy = result == 0 && text && errno != ENOMEM ? strdup(text) : NULL;
    json_object_put(report);
    return copy;
}
