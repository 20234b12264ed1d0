/* libstoker through <stoker.h> alone, on the real daemon, which the library starts. The Python
 * tests cover more, but only here does the library itself run under the sanitizers.
 *
 * The argument is the folder tests/integration/golden. */
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stoker.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/cases.h"
#include "tests/unit/scratch.h"

#define PATIENCE_MS 30000
#define SAMPLES 7
#define EPOCHS 40
#define TRANSFORM "[{\"random_resized_crop\": {\"size\": 24}}, {\"random_horizontal_flip\": {}}]"
#define OK(call) ck_assert_msg((call) == STOKER_OK, "%s: %s", #call, stoker_error_message())
#define OPEN(dataset, ...) open_loader(dataset, (const char *[]){__VA_ARGS__, NULL})

static const char *root;
static struct scratch scratch;
static stoker_dataset *folder;
static uint64_t expected[EPOCHS][SAMPLES]; /* each step's hash, at a batch size of 1 */

/* `settings` has each option's name, then its value. */
static stoker_loader *open_loader(stoker_dataset *dataset, const char *const *settings)
{
    stoker_loader *loader;
    stoker_options *options = stoker_options_new();
    for (; *settings; settings += 2)
        OK(stoker_options_set(options, settings[0], settings[1]));
    OK(stoker_options_set(options, "dtype", "uint8"));
    OK(stoker_loader_new(dataset, TRANSFORM, options, &loader));
    stoker_options_free(options);
    return loader;
}

static stoker_loader *open_usual(void)
{
    return OPEN(folder, "batch_size", "1", "shuffle", "true");
}

static stoker_batch *next(stoker_loader *loader)
{
    stoker_batch *batch = NULL;
    stoker_status status = stoker_loader_next(loader, PATIENCE_MS, &batch);
    if (status != STOKER_OK)
        ck_abort_msg("status %d: %s", status, stoker_error_message());
    return batch;
}

static uint64_t hash(const stoker_batch *batch)
{
    const uint8_t *levels = stoker_tensor_data(stoker_batch_find(batch, "images"));
    uint64_t sum = *(int64_t *)stoker_tensor_data(stoker_batch_find(batch, "indices"));
    for (int i = 0; i < 24 * 24 * 3; i++)
        sum = sum * 1000003 + levels[i];
    return sum;
}

static uint64_t take_hash(stoker_loader *loader)
{
    stoker_batch *batch = next(loader);
    uint64_t sum = hash(batch);
    stoker_batch_unref(batch);
    return sum;
}

static void set_up(void)
{
    OK(stoker_dataset_from_folder(root, NULL, &folder));
    OK(stoker_dataset_wait(folder, PATIENCE_MS));
    stoker_loader *loader = open_usual();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        OK(stoker_loader_start(loader));
        for (int step = 0; step < SAMPLES; step++)
            expected[epoch][step] = take_hash(loader);
    }
    stoker_loader_free(loader);
}

static void tear_down(void)
{
    stoker_dataset_free(folder);
}

static pid_t daemon_pid(void)
{
    char *json;
    OK(stoker_daemon_status(NULL, PATIENCE_MS, &json));
    pid_t pid = (pid_t)strtol(strstr(json, "\"pid\":") + 6, NULL, 10);
    free(json);
    ck_assert_int_gt(pid, 1);
    return pid;
}

START_TEST(datasets_and_tensors)
{
    ck_assert_uint_eq(stoker_dataset_size(folder), SAMPLES);
    ck_assert_str_eq(stoker_dataset_class_name(folder, 1), "b");
    ck_assert_str_eq(stoker_dataset_name(folder, 0), "a/420.jpg");
    ck_assert(!stoker_dataset_name(folder, SAMPLES) && !stoker_dataset_class_name(folder, 2));

    stoker_loader *loader = OPEN(folder, "batch_size", "4", "layout", "NCHW");
    ck_assert_uint_eq(stoker_loader_length(loader), 2);
    OK(stoker_loader_start(loader));
    stoker_batch *first = next(loader), *last = next(loader), *none;
    ck_assert_int_eq(stoker_loader_next(loader, 0, &none), STOKER_END);
    stoker_loader_free(loader);

    static const char *const names[] = {"images", "labels", "indices", "valid"};
    ck_assert_uint_eq(stoker_batch_tensor_count(first), 4);
    for (size_t i = 0; i < 4; i++) {
        const stoker_tensor *tensor = stoker_batch_tensor(last, i);
        ck_assert_str_eq(stoker_tensor_name(tensor), names[i]);
        ck_assert(stoker_tensor_shape(tensor)[0] == 3 && stoker_tensor_device(tensor) == -1);
        ck_assert_uint_eq((uintptr_t)stoker_tensor_data(tensor) % 256, 0);
    }
    const stoker_tensor *images = stoker_batch_tensor(first, 0);
    ck_assert(stoker_tensor_ndim(images) == 4 && stoker_tensor_dtype(images) == STOKER_UINT8);
    ck_assert_mem_eq(stoker_tensor_shape(images), ((int64_t[]){4, 3, 24, 24}), 32);
    ck_assert_mem_eq(stoker_tensor_data(stoker_batch_find(first, "labels")),
                     ((int64_t[]){0, 0, 0, 1}), 32);
    ck_assert(!stoker_batch_tensor(first, 4) && !stoker_batch_find(first, "boxes"));
    stoker_batch_unref(first);
    stoker_batch_unref(last);
}
END_TEST

struct parcel {
    stoker_batch *batch;
    uint64_t hash;
};

static void *check_and_release(void *pipe_end)
{
    for (struct parcel parcel; read(*(int *)pipe_end, &parcel, sizeof(parcel)) > 0;) {
        EXPECT(hash(parcel.batch) == parcel.hash);
        stoker_batch_unref(parcel.batch);
    }
    return NULL;
}

/* Each batch goes to two other threads, and the loader is freed while they are still at work. */
static void *train(void *unused)
{
    int ends[2];
    pthread_t helpers[2];
    EXPECT(pipe(ends) == 0);
    for (int i = 0; i < 2; i++)
        EXPECT(pthread_create(&helpers[i], NULL, check_and_release, &ends[0]) == 0);
    stoker_loader *loader = open_usual();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        EXPECT(stoker_loader_start(loader) == STOKER_OK);
        for (int step = 0; step < SAMPLES - epoch % 3; step++) {
            struct parcel parcel = {stoker_batch_ref(next(loader)), expected[epoch][step]};
            for (int copy = 0; copy < 2; copy++)
                EXPECT(write(ends[1], &parcel, sizeof(parcel)) == sizeof(parcel));
        }
    }
    stoker_loader_free(loader);
    close(ends[1]);
    for (int i = 0; i < 2; i++)
        pthread_join(helpers[i], NULL);
    close(ends[0]);
    return unused;
}

START_TEST(other_threads_release_the_batches_of_several_loaders)
{
    pthread_t trainers[3];
    for (int i = 0; i < 3; i++)
        ck_assert_int_eq(pthread_create(&trainers[i], NULL, train, NULL), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(trainers[i], NULL);
}
END_TEST

START_TEST(kept_batches_outlive_slots_daemons_and_their_loader)
{
    static stoker_batch *kept[EPOCHS][SAMPLES];
    stoker_loader *loader = open_usual();
    for (int epoch = 0; epoch < EPOCHS; epoch++) {
        OK(stoker_loader_start(loader));
        for (int step = 0; step < SAMPLES; step++) {
            kept[epoch][step] = next(loader);
            if (step == 2 && epoch == 10)
                ck_assert_int_eq(kill(daemon_pid(), SIGKILL), 0);
            if (step == 2 && epoch == 20)
                OK(stoker_daemon_stop(NULL, PATIENCE_MS));
        }
    }
    for (int i = 0; i < 2; i++)
        ck_assert_ptr_nonnull(strstr(stoker_loader_take_warning(loader) ?: "", "went away"));
    ck_assert_ptr_null(stoker_loader_take_warning(loader));
    stoker_loader_free(loader);
    for (int i = 0; i < EPOCHS * SAMPLES; i++) {
        EXPECT(hash(kept[i / SAMPLES][i % SAMPLES]) == expected[i / SAMPLES][i % SAMPLES]);
        stoker_batch_unref(kept[i / SAMPLES][i % SAMPLES]);
    }
}
END_TEST

START_TEST(a_wait_that_runs_out_loses_nothing)
{
    stoker_loader *loader = open_usual(), *resumed = open_usual();
    stoker_batch *batch;
    pid_t pid = daemon_pid();
    ck_assert_int_eq(kill(pid, SIGSTOP), 0);
    stoker_loader_set_epoch(loader, 9);
    stoker_loader_start(loader);
    stoker_status at_once = stoker_loader_next(loader, 0, &batch);
    stoker_status later = stoker_loader_next(loader, 20, &batch);
    ck_assert_int_eq(kill(pid, SIGCONT), 0);
    ck_assert(at_once == STOKER_AGAIN && later == STOKER_AGAIN);
    ck_assert_uint_eq(take_hash(loader), expected[9][0]);

    stoker_loader_stop(loader);
    OK(stoker_loader_load(resumed, stoker_loader_save(loader)));
    OK(stoker_loader_start(resumed));
    ck_assert_uint_eq(take_hash(resumed), expected[9][1]);
    stoker_loader_free(loader);
    stoker_loader_free(resumed);
}
END_TEST

START_TEST(a_forked_child_keeps_its_batch_and_goes_on_by_itself)
{
    int done[2], status;
    stoker_loader *loader = open_usual();
    OK(stoker_loader_start(loader));
    stoker_batch *batch = next(loader);
    ck_assert_int_eq(pipe(done), 0);
    pid_t child = fork();
    if (child == 0) {
        close(done[1]);
        bool kept = read(done[0], &status, 1) == 0 && hash(batch) == expected[0][0];
        stoker_batch_unref(batch);
        _exit(kept && take_hash(loader) == expected[0][1] ? 0 : 1);
    }
    stoker_batch_unref(batch);
    for (int epoch = 1; epoch < EPOCHS; epoch++) {
        OK(stoker_loader_start(loader));
        EXPECT(take_hash(loader) == expected[epoch][0]);
    }
    close(done[1]);
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    stoker_loader_free(loader);
}
END_TEST

START_TEST(a_list_of_files_in_a_given_order_with_a_bad_one)
{
    static const char names[] = "b/grey.jpg\0absent.jpg\0a/444.jpg";
    static const int64_t labels[] = {5, 6, 7, 8};
    stoker_dataset *files;
    stoker_batch *batch;
    ck_assert_int_eq(stoker_dataset_from_files(root, names, sizeof(names), labels, 4, &files),
                     STOKER_ERROR_ARGUMENT);
    OK(stoker_dataset_from_files(root, names, sizeof(names), labels, 3, &files));
    stoker_loader *loader = OPEN(files, "batch_size", "1");
    stoker_dataset_free(files);
    OK(stoker_loader_start_order(loader, (int64_t[]){2, 1, 2, 0}, 4, (uint32_t[]){3, 1}, 2));
    ck_assert_int_eq(stoker_loader_next(loader, PATIENCE_MS, &batch), STOKER_ERROR_SAMPLE);
    ck_assert_str_eq(stoker_error_path() + strlen(root), "/absent.jpg");
    ck_assert_ptr_nonnull(strstr(stoker_error_message(), "No such file"));
    batch = next(loader);
    ck_assert_mem_eq(stoker_tensor_data(stoker_batch_find(batch, "valid")), "\1\0\1", 3);
    stoker_batch_unref(batch);
    batch = next(loader);
    ck_assert_int_eq(*(int64_t *)stoker_tensor_data(stoker_batch_find(batch, "labels")), 5);
    stoker_batch_unref(batch);
    stoker_loader_free(loader);
}
END_TEST

/* Shows what a sanitizer said in the daemon, and returns whether it said anything. */
static bool daemon_complained(void)
{
    char pattern[64], line[1024];
    bool complained = false;
    glob_t logs;
    snprintf(pattern, sizeof(pattern), "%s/*.log", scratch.path);
    FILE *log = glob(pattern, 0, NULL, &logs) == 0 ? fopen(logs.gl_pathv[0], "r") : NULL;
    globfree(&logs);
    if (!log)
        return true;
    while (fgets(line, sizeof(line), log))
        if ((complained |= strstr(line, "Sanitizer") || strstr(line, "runtime error")))
            fputs(line, stderr);
    fclose(log);
    return complained;
}

int main(int argc, char **argv)
{
    scratch = (struct scratch){SCRATCH_PATTERN};
    if (argc != 2 || !mkdtemp(scratch.path))
        return EXIT_FAILURE;
    root = argv[1];
    unsetenv("STOKER_SOCKET");
    setenv("STOKER_RUNTIME_DIR", scratch.path, true);
    setenv("STOKER_CACHE_DIR", scratch.path, true);

    TCase *tests = CASE(
        "live", datasets_and_tensors, other_threads_release_the_batches_of_several_loaders,
        kept_batches_outlive_slots_daemons_and_their_loader, a_wait_that_runs_out_loses_nothing,
        a_forked_child_keeps_its_batch_and_goes_on_by_itself,
        a_list_of_files_in_a_given_order_with_a_bad_one);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    int failed = RUN_CASES("libstoker", tests);
    failed |= stoker_daemon_stop(NULL, PATIENCE_MS) != STOKER_OK;
    failed |= daemon_complained();
    scratch_remove(&scratch);
    return failed;
}
