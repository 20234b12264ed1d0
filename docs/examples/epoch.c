/* Takes one epoch of augmented batches from a folder of images.
 *
 *   cc epoch.c $(pkg-config --cflags --libs stoker) -o epoch && ./epoch imagenet/train */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <stoker.h>

static stoker_status check(stoker_status status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", stoker_error_message());
        exit(EXIT_FAILURE);
    }
    return status;
}

static void train_on(const stoker_batch *batch)
{
    const int64_t *shape = stoker_tensor_shape(stoker_batch_find(batch, "images"));
    const int64_t *labels = stoker_tensor_data(stoker_batch_find(batch, "labels"));
    printf("%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64 ", first label %" PRId64 "\n",
           shape[0], shape[1], shape[2], shape[3], labels[0]);
}

int main(int argc, char **argv)
{
    stoker_options *options = stoker_options_new();
    if (argc != 2 || !options) {
        fputs("Usage: epoch FOLDER\n", stderr);
        return EXIT_FAILURE;
    }
    check(stoker_options_set(options, "batch_size", "32"));
    check(stoker_options_set(options, "shuffle", "true"));

    stoker_dataset *dataset;
    check(stoker_dataset_from_folder(argv[1], options, &dataset));
    while (check(stoker_dataset_wait(dataset, -1)) == STOKER_AGAIN)
        continue; /* a signal arrived */

    stoker_loader *loader;
    const char *transform = "[{\"random_resized_crop\": {\"size\": 224}},"
                            " {\"random_horizontal_flip\": {}}]";
    check(stoker_loader_new(dataset, transform, options, &loader));
    check(stoker_loader_start(loader));

    stoker_batch *batch;
    stoker_status status;
    while ((status = check(stoker_loader_next(loader, -1, &batch))) != STOKER_END) {
        if (status == STOKER_OK) {
            train_on(batch);
            stoker_batch_unref(batch);
        }
    }

    stoker_loader_free(loader);
    stoker_dataset_free(dataset);
    stoker_options_free(options);
    return EXIT_SUCCESS;
}
