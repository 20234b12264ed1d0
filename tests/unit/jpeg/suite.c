#include "tests/unit/jpeg/suite.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernels/cpu.h"

struct jpeg_dsp levels[3];
int level_count;

static void check_crops(struct file file, const struct indexed *indexed, int crops, int halvings,
                        const char *name)
{
    struct picture expected = oracle_decode_reduced(file, halvings);
    ck_assert_msg(expected.levels, "%s: accepted, but libjpeg-turbo objects", name);
    ck_assert_int_eq(((indexed->header.width - 1) >> halvings) + 1, expected.width);
    ck_assert_int_eq(((indexed->header.height - 1) >> halvings) + 1, expected.height);

    uint64_t seed = file.size;
    struct rect crop = {0, 0, expected.width, expected.height};
    for (int i = 0; i <= crops; i++, crop = random_crop(&seed, expected.width, expected.height)) {
        /* The lower levels take every third, since plain C is slow under the sanitizers. */
        for (int level = i % 3 == 1 ? 0 : level_count - 1; level < level_count; level++) {
            bool same;
            enum jpeg_status status =
                decode_and_compare(&levels[level], file, indexed, crop, expected, &same);
            if (status == JPEG_OK && same && i < 5)
                status = visit_and_compare(&levels[level], file, indexed, crop, expected, &same);
            if (status != JPEG_OK || !same)
                ck_abort_msg("%s: %dx%d at %d,%d halved %d times, on level %d: %s", name,
                             crop.width, crop.height, crop.x, crop.y, halvings, level,
                             status == JPEG_OK ? "other pixels" : jpeg_status_name(status));
        }
    }
    free(expected.levels);
}

enum jpeg_status check_file(struct file file, int crops, const char *name)
{
    struct indexed plain;
    enum jpeg_status status = index_file(&levels[0], file, &plain);
    for (int level = 1; level < level_count; level++) {
        struct indexed fast;
        ck_assert_msg(index_file(&levels[level], file, &fast) == status, "%s: verdicts", name);
        ck_assert(status != JPEG_OK || memcmp(plain.index, fast.index, plain.index_size) == 0);
        free(fast.index);
    }
    if (status != JPEG_OK && plain.index) {
        uint64_t seed = file.size;
        struct rect crop = random_crop(&seed, plain.header.width, plain.header.height);
        bool same;
        ck_assert_msg(visit_and_compare(&levels[level_count - 1], file, &plain, crop,
                                        (struct picture){0}, &same) == status,
                      "%s: another verdict with a crop", name);
    }
    if (status == JPEG_OK) {
        ck_assert_msg(plain.index_size == 12 || 25 * (plain.index_size + 40) <= file.size,
                      "%s: an index of %zu bytes for %zu", name, plain.index_size, file.size);
        check_crops(file, &plain, crops, 0, name);
        check_crops(file, &plain, MIN(crops, 3), 1 + (int)(file.size % JPEG_MAX_HALVINGS), name);
    }
    free(plain.index);
    return status;
}

int main(void)
{
    jpeg_dsp_init(&levels[level_count++], 0);
    if (cpu_detect() & CPU_AVX512)
        jpeg_dsp_init(&levels[level_count++], CPU_AVX2);
    if (cpu_detect())
        jpeg_dsp_init(&levels[level_count++], cpu_detect());

    Suite *suite = suite_create("jpeg");
    TCase *cases[] = {exact_case(), damage_case(), gpu_case()};
    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        tcase_set_timeout(cases[i], 300);
        suite_add_tcase(suite, cases[i]);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
