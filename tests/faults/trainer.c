/* faults_trainer ROOT TRANSFORM [NAME=VALUE]... uses libstoker from end to end, and prints a hash
 * of all that it was given. A call that fails is reported on stderr and made once more.
 *
 * The names are a loader's options, and shard=FILE, annotations=FILE and check=true. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "client/stoker.h"
#include "proto/base.h"

#define PATIENCE_MS 30000
#define TRY(call)                                              \
    for (int tries = 0; !settled(call, #call, tries); tries++) \
    continue

static uint64_t hash;
static const char *shard, *annotations, *check;

static bool settled(stoker_status status, const char *call, int tries)
{
    if (status == STOKER_OK || status == STOKER_END)
        return true;
    const char *cause = status == STOKER_AGAIN ? "no answer" : stoker_error_message();
    fprintf(stderr, "%d %s: %s\n", status, call, cause);
    if (tries > 0 || status == STOKER_AGAIN || !*cause)
        exit(EXIT_FAILURE);
    return false;
}

static void take_in(const void *data, size_t size)
{
    hash = XXH3_64bits_withSeed(data, size, hash);
}

static void take_text(const char *text)
{
    take_in(text, strlen(text));
}

static void take_batch(const stoker_batch *batch)
{
    static const size_t sizes[] = {2, 2, 4, 1, 8, 1};
    for (size_t i = 0; i < stoker_batch_tensor_count(batch); i++) {
        const stoker_tensor *tensor = stoker_batch_tensor(batch, i);
        size_t size = sizes[stoker_tensor_dtype(tensor)];
        for (size_t side = 0; side < stoker_tensor_ndim(tensor); side++)
            size *= stoker_tensor_shape(tensor)[side];
        take_text(stoker_tensor_name(tensor));
        take_in(stoker_tensor_data(tensor), size);
    }
}

/* Batches are kept to the end, so that the last ones are copies. */
static void take_pass(stoker_loader *loader, bool keep)
{
    stoker_batch *batches[64];
    size_t count = 0;
    for (stoker_status status; count < COUNT_OF(batches); count += keep) {
        TRY(status = stoker_loader_next(loader, PATIENCE_MS, &batches[count]));
        if (status == STOKER_END)
            break;
        take_batch(batches[count]);
        if (!keep)
            stoker_batch_unref(batches[count]);
    }
    while (count > 0)
        stoker_batch_unref(batches[--count]);
    while (stoker_loader_take_warning(loader))
        continue;
}

static void train(stoker_dataset *dataset, const char *transform, const stoker_options *options)
{
    stoker_loader *loader;
    char state[1024];
    TRY(stoker_loader_new(dataset, transform, options, &loader));
    for (int epoch = 0; epoch < 2; epoch++) {
        TRY(stoker_loader_start(loader));
        take_pass(loader, false);
    }
    snprintf(state, sizeof(state), "%s", stoker_loader_save(loader));
    take_text(state);
    TRY(stoker_loader_load(loader, state));
    TRY(stoker_loader_start_order(loader, (int64_t[]){1, 0, 1, 0, 1, 0}, 6,
                                  (uint32_t[]){1, 1, 1, 1, 1, 1}, 6));
    take_pass(loader, true);
    char *status;
    TRY(stoker_daemon_status(NULL, PATIENCE_MS, &status));
    fprintf(stdout, "%s\n", status);
    free(status);
    stoker_loader_free(loader);
}

static void check_files(stoker_dataset *dataset, const stoker_options *options)
{
    stoker_check *checking;
    TRY(stoker_check_new(dataset, options, &checking));
    TRY(stoker_check_wait(checking, PATIENCE_MS));
    take_text(stoker_check_report(checking));
    stoker_check_free(checking);
}

static void replace(stoker_dataset **dataset, stoker_dataset *other)
{
    stoker_dataset_free(*dataset);
    *dataset = other;
}

static void annotate(stoker_dataset **dataset)
{
    static char bytes[4096];
    FILE *file = fopen(annotations, "rb");
    size_t size = fread(bytes, 1, sizeof(bytes), file);
    fclose(file);
    stoker_dataset *made;
    TRY(stoker_dataset_concatenate((const stoker_dataset *[]){*dataset}, 1, &made));
    replace(dataset, made);
    TRY(stoker_dataset_annotate(*dataset, bytes, size, &made));
    replace(dataset, made);
}

static stoker_dataset *list(const char *root, const stoker_options *options)
{
    stoker_dataset *dataset;
    TRY(shard ? stoker_dataset_from_shards(root, shard, strlen(shard) + 1, NULL, NULL, options,
                                           &dataset)
              : stoker_dataset_from_folder(root, options, &dataset));
    TRY(stoker_dataset_wait(dataset, PATIENCE_MS));
    take_text(stoker_dataset_fingerprint(dataset));
    void *data;
    size_t size;
    TRY(stoker_dataset_read(dataset, 0, NULL, &data, &size));
    take_in(data, size);
    free(data);
    if (annotations)
        annotate(&dataset);
    return dataset;
}

int main(int argc, char **argv)
{
    stoker_options *options = stoker_options_new() ?: stoker_options_new();
    for (int i = 3; i < argc; i++) {
        char *value = argv[i], *name = strsep(&value, "=");
        if (strcmp(name, "shard") == 0)
            shard = value;
        else if (strcmp(name, "annotations") == 0)
            annotations = value;
        else if (strcmp(name, "check") == 0)
            check = value;
        else
            TRY(stoker_options_set(options, name, value));
    }
    stoker_dataset *dataset = list(argv[1], options);
    if (check)
        check_files(dataset, options);
    train(dataset, argv[2], options);
    stoker_dataset_free(dataset);
    stoker_options_free(options);
    printf("%016" PRIx64 "\n", hash);
    return EXIT_SUCCESS;
}
