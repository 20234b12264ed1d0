/* Built against a release's own header and run with today's library, so it may use only what the
 * first release has. It passes structures in, and compares with constants.
 *
 *   client FOLDER */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stoker.h>

static stoker_status check(stoker_status status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", stoker_error_message());
        exit(EXIT_FAILURE);
    }
    return status;
}

static void describe(const char *what, int step, const stoker_tensor *tensor)
{
    stoker_dtype dtype = stoker_tensor_dtype(tensor);
    size_t size = dtype == STOKER_INT64 ? 8 : dtype == STOKER_FLOAT16 ? 2 : 1;
    printf("%s, batch %d, %s:", what, step, stoker_tensor_name(tensor));
    for (size_t i = 0; i < stoker_tensor_ndim(tensor); i++) {
        printf(" %" PRId64, stoker_tensor_shape(tensor)[i]);
        size *= stoker_tensor_shape(tensor)[i];
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum = sum * 31 + ((const uint8_t *)stoker_tensor_data(tensor))[i];
    printf(", %zu bytes, sum %016" PRIx64 "\n", size, sum);
}

/* Frees the dataset. */
static void take_epoch(const char *what, stoker_dataset *dataset, const stoker_options *options)
{
    static const char *const names[] = {"images", "labels", "indices", "valid"};
    stoker_loader *loader;
    stoker_batch *batch;
    stoker_status status;
    check(
        stoker_loader_new(dataset, "[{\"random_resized_crop\": {\"size\": 8}}]", options, &loader));
    check(stoker_loader_start(loader));
    for (int step = 0; (status = check(stoker_loader_next(loader, -1, &batch))) != STOKER_END;) {
        if (status == STOKER_AGAIN)
            continue;
        for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
            describe(what, step, stoker_batch_find(batch, names[i]));
        stoker_batch_unref(batch);
        step++;
    }
    stoker_loader_free(loader);
    stoker_dataset_free(dataset);
}

int main(int argc, char **argv)
{
    stoker_options *options = stoker_options_new();
    if (argc != 2 || !options)
        return EXIT_FAILURE;
    printf("a wrong option: %d\n", stoker_options_set(options, "?", "") == STOKER_ERROR_ARGUMENT);
    check(stoker_options_set(options, "batch_size", "4"));
    check(stoker_options_set(options, "shuffle", "true"));

    stoker_dataset *dataset;
    check(stoker_dataset_from_folder(argv[1], options, &dataset));
    while (check(stoker_dataset_wait(dataset, -1)) == STOKER_AGAIN)
        continue;
    void *jpeg;
    size_t size;
    check(stoker_dataset_read(dataset, 0, NULL, &jpeg, &size));
    char *name = strdup(stoker_dataset_name(dataset, 0));
    if (!name)
        abort();
    take_epoch("folder", dataset, options);

    const int64_t labels[] = {5, -6};
    const stoker_range ranges[] = {{.length = size}, {.length = size}};
    check(stoker_dataset_from_ranges(argv[1], name, strlen(name) + 1, ranges, labels, 2, &dataset));
    take_epoch("ranges", dataset, options);

    const stoker_image images[] = {{.data = jpeg, .size = size},
                                   {.data = jpeg, .size = 600, .width = 20, .height = 10}};
    check(stoker_dataset_from_memory(images, labels, 2, &dataset));
    take_epoch("memory", dataset, options);

    free(name);
    free(jpeg);
    stoker_options_free(options);
    return EXIT_SUCCESS;
}
