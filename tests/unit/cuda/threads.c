/* libstoker's GPU path under the sanitizers, on the stand-in driver and a real daemon.
 *
 * Several threads open, drain and close loaders on two GPUs. Each hands its batches to helper
 * threads, which queue a read and drop the batch at once, often after its loader has gone. */
#include <check.h>
#include <cuda.h>
#include <ftw.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <jpeglib.h>

#include "client/stoker.h"
#include "proto/base.h"

enum {
    SIDE = 16,
    BATCH_BYTES = SIDE * SIDE * 3,
    FILES = 40, /* a batch each: more than a ring has slots */
    TRAINERS = 4,
    GPUS = 2,
    ROUNDS = 2,
};

static const char *stokerd;
static char folder[32], socket_path[64];
static pid_t daemon_pid;
static stoker_dataset *dataset;
static uint8_t expected[FILES][BATCH_BYTES];

/* Check's own assertions are not for threads. */
#define MUST(condition) ((condition) ? (void)0 : die(#condition, __LINE__))
#define MUST_CUDA(call) MUST((call) == CUDA_SUCCESS)

static void die(const char *condition, int line)
{
    fprintf(stderr, "line %d: %s is false (%s)\n", line, condition, stoker_error_message());
    abort();
}

static void write_jpeg(const char *name, int seed)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", folder, name);
    FILE *file = fopen(path, "wbe");
    MUST(file);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = jpeg.image_height = SIDE;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (int y = 0; y < SIDE; y++) {
        JSAMPLE row[SIDE * 3];
        for (int x = 0; x < SIDE * 3; x++)
            row[x] = (JSAMPLE)(6 * seed + x * y);
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    fclose(file);
}

static void make_dataset(void)
{
    char names[FILES][sizeof("aa.jpg")];
    const int64_t labels[FILES] = {0};
    for (int i = 0; i < FILES; i++) {
        snprintf(names[i], sizeof(names[i]), "%c%c.jpg", 'a' + i / 26, 'a' + i % 26);
        write_jpeg(names[i], i);
    }
    MUST(stoker_dataset_from_files(folder, (const char *)names, sizeof(names), labels, FILES,
                                   &dataset) == STOKER_OK);
}

static void start_daemon(void)
{
    snprintf(socket_path, sizeof(socket_path), "%s/socket", folder);
    if ((daemon_pid = fork()) == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl(stokerd, stokerd, "--socket", socket_path, "--cache-dir", folder, "--threads", "2",
              NULL);
        _exit(EXIT_FAILURE);
    }
    char *status;
    for (; stoker_daemon_status(socket_path, -1, &status) != STOKER_OK; usleep(2000))
        MUST(waitpid(daemon_pid, NULL, WNOHANG) == 0);
    free(status);
}

static stoker_loader *open_loader(const char *device)
{
    stoker_loader *loader;
    stoker_options *options = stoker_options_new();
    MUST(stoker_options_set(options, "batch_size", "1") == STOKER_OK &&
         stoker_options_set(options, "dtype", "uint8") == STOKER_OK &&
         stoker_options_set(options, "device", device) == STOKER_OK &&
         stoker_options_set(options, "socket", socket_path) == STOKER_OK);
    MUST(stoker_loader_new(dataset, NULL, options, &loader) == STOKER_OK);
    stoker_options_free(options);
    MUST(stoker_loader_connect(loader, -1) == STOKER_OK);
    MUST(stoker_loader_start(loader) == STOKER_OK);
    return loader;
}

static stoker_batch *next_batch(stoker_loader *loader)
{
    stoker_batch *batch;
    MUST(stoker_loader_next(loader, -1, &batch) == STOKER_OK);
    return batch;
}

static void *images_of(const stoker_batch *batch)
{
    return stoker_tensor_data(stoker_batch_find(batch, "images"));
}

static void learn_expected(void)
{
    stoker_loader *loader = open_loader("cpu");
    for (int i = 0; i < FILES; i++) {
        stoker_batch *batch = next_batch(loader);
        memcpy(expected[i], images_of(batch), BATCH_BYTES);
        stoker_batch_unref(batch);
    }
    stoker_loader_free(loader);
}

struct trainer {
    pthread_t thread;
    int gpu;
    CUcontext context;
    CUstream stream;
    CUdeviceptr copies;
};

struct read {
    pthread_t thread;
    const struct trainer *trainer;
    stoker_batch *batch;
    size_t number;
};

static void *read_and_drop(void *argument)
{
    struct read *read = argument;
    MUST_CUDA(cuCtxSetCurrent(read->trainer->context));
    MUST_CUDA(cuMemcpyDtoDAsync(read->trainer->copies + read->number * BATCH_BYTES,
                                (uintptr_t)images_of(read->batch), BATCH_BYTES,
                                read->trainer->stream));
    stoker_batch_unref(read->batch);
    return NULL;
}

/* With `keep`, every batch outlives its loader. */
static void run_epoch(const struct trainer *trainer, bool keep)
{
    struct read reads[FILES];
    stoker_loader *loader = open_loader("cuda");
    for (size_t i = 0; i < FILES; i++) {
        reads[i] = (struct read){.trainer = trainer, .batch = next_batch(loader), .number = i};
        MUST(stoker_tensor_device(stoker_batch_find(reads[i].batch, "images")) == trainer->gpu);
        if (keep)
            stoker_batch_ref(reads[i].batch);
        MUST(pthread_create(&reads[i].thread, NULL, read_and_drop, &reads[i]) == 0);
    }
    stoker_loader_free(loader);
    for (size_t i = 0; i < FILES; i++) {
        if (keep)
            stoker_batch_unref(reads[i].batch);
        pthread_join(reads[i].thread, NULL);
    }
}

static void *train(void *argument)
{
    struct trainer *trainer = argument;
    uint8_t got[FILES][BATCH_BYTES];
    MUST_CUDA(cuDevicePrimaryCtxRetain(&trainer->context, trainer->gpu));
    MUST_CUDA(cuCtxSetCurrent(trainer->context));
    MUST_CUDA(cuStreamCreate(&trainer->stream, CU_STREAM_NON_BLOCKING));
    MUST_CUDA(cuMemAlloc(&trainer->copies, sizeof(got)));
    for (int round = 0; round < ROUNDS; round++) {
        MUST_CUDA(cuMemsetD8Async(trainer->copies, 0, sizeof(got), trainer->stream));
        run_epoch(trainer, round % 2);
        MUST_CUDA(cuMemcpyDtoHAsync(got, trainer->copies, sizeof(got), trainer->stream));
        MUST_CUDA(cuStreamSynchronize(trainer->stream));
        MUST(memcmp(got, expected, sizeof(got)) == 0);
    }
    MUST_CUDA(cuMemFree(trainer->copies));
    MUST_CUDA(cuStreamDestroy(trainer->stream));
    MUST_CUDA(cuDevicePrimaryCtxRelease(trainer->gpu));
    return NULL;
}

/* The last loader on a GPU frees what outlived the others, and the context with it. */
static void assert_gpu_is_left(int gpu)
{
    char device[32];
    unsigned flags;
    int active;
    snprintf(device, sizeof(device), "cuda:%d", gpu);
    stoker_loader_free(open_loader(device));
    MUST_CUDA(cuDevicePrimaryCtxGetState(gpu, &flags, &active));
    ck_assert(!active);
}

static void assert_no_reports(void)
{
    char pattern[64];
    glob_t found;
    snprintf(pattern, sizeof(pattern), "%s/*.report", folder);
    ck_assert_msg(glob(pattern, 0, NULL, &found) == GLOB_NOMATCH, "see %s", pattern);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void prepare(bool upload, bool old_driver)
{
    snprintf(folder, sizeof(folder), "/tmp/stoker-XXXXXX");
    MUST(mkdtemp(folder));
    setenv("LD_LIBRARY_PATH", STANDIN_FOLDER, 1);
    setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
    setenv("STANDIN_DIR", folder, 1);
    setenv("STANDIN_GPUS", "2", 1);
    setenv("STANDIN_GRANULARITY", "65536", 1);
    setenv("STANDIN_VERSION", old_driver ? "12040" : "13000", 1);
    setenv("STOKER_CUDA_UPLOAD", upload ? "1" : "0", 1);
    setenv("STANDIN_DELAY_US", "0", 1);
    start_daemon();
    setenv("STANDIN_DELAY_US", "1000", 1); /* the reads lag behind the daemon */
    make_dataset();
    learn_expected();
    MUST_CUDA(cuInit(0));
}

START_TEST(threads_share_two_gpus)
{
    prepare(_i & 1, _i & 2);
    struct trainer trainers[TRAINERS];
    for (int i = 0; i < TRAINERS; i++) {
        trainers[i] = (struct trainer){.gpu = i % GPUS};
        MUST(pthread_create(&trainers[i].thread, NULL, train, &trainers[i]) == 0);
    }
    for (int i = 0; i < TRAINERS; i++)
        pthread_join(trainers[i].thread, NULL);
    for (int gpu = 0; gpu < GPUS; gpu++)
        assert_gpu_is_left(gpu);
    stoker_dataset_free(dataset);

    int status = -1;
    MUST(kill(daemon_pid, SIGTERM) == 0 && waitpid(daemon_pid, &status, 0) == daemon_pid);
    ck_assert_int_eq(status, 0);
    assert_no_reports();
    ck_assert_int_eq(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}
END_TEST

int main(int argc, char **argv)
{
    MUST(argc == 2);
    stokerd = argv[1];
    TCase *tests = tcase_create("threads");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, threads_share_two_gpus, 0, 4);
    Suite *suite = suite_create("GPU batches");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK); /* the driver reads its settings once */
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
