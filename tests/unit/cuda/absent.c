/* A build without the CUDA Toolkit says so, at both ends. */
#include <check.h>
#include <string.h>

#include "client/stoker.h"
#include "daemon/gpu/gpu.h"

/* The socket is absent, so a loader that gets as far as the daemon fails in another way. */
static stoker_status connect_on(const char *device)
{
    stoker_dataset *dataset;
    stoker_loader *loader;
    stoker_options *options = stoker_options_new();
    ck_assert(stoker_options_set(options, "batch_size", "1") == STOKER_OK);
    ck_assert(stoker_options_set(options, "device", device) == STOKER_OK);
    ck_assert(stoker_options_set(options, "socket", "/proc/self/absent") == STOKER_OK);
    ck_assert(stoker_dataset_from_files("/", "a.jpg", 6, &(int64_t){0}, 1, &dataset) == STOKER_OK);
    ck_assert(stoker_loader_new(dataset, NULL, options, &loader) == STOKER_OK);
    stoker_status status = stoker_loader_connect(loader, 0);
    stoker_loader_free(loader);
    stoker_dataset_free(dataset);
    stoker_options_free(options);
    return status;
}

START_TEST(the_client_says_what_is_missing)
{
    ck_assert_int_eq(connect_on("cpu"), STOKER_ERROR_DAEMON);
    ck_assert_int_eq(connect_on(_i ? "cuda:1" : "cuda"), STOKER_ERROR_UNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(stoker_error_message(), "built without the CUDA Toolkit"));
}
END_TEST

START_TEST(the_daemon_gives_the_reason_for_uploading)
{
    struct error err;
    ck_assert_ptr_null(gpu_ring_open(&(struct gpu_id){0}, "", &err));
    ck_assert_ptr_nonnull(strstr(err.message, "built without the CUDA Toolkit"));
}
END_TEST

int main(void)
{
    TCase *tests = tcase_create("absent");
    tcase_add_loop_test(tests, the_client_says_what_is_missing, 0, 2);
    tcase_add_test(tests, the_daemon_gives_the_reason_for_uploading);
    Suite *suite = suite_create("built without CUDA");
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
