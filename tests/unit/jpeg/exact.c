/* Sound files give libjpeg-turbo's pixels, whatever the crop. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include "tests/unit/jpeg/suite.h"

static void check_recipe(struct recipe recipe, int crops)
{
    char name[100];
    snprintf(name, sizeof(name), "%dx%d, sampling %d, texture %d, quality %d, restart %d",
             recipe.width, recipe.height, recipe.sampling, recipe.texture, recipe.quality,
             recipe.restart_interval);
    struct file file = encode(recipe);
    enum jpeg_status status = check_file(file, crops, name);
    ck_assert_msg(status == JPEG_OK, "%s: declined as %s", name, jpeg_status_name(status));
    free(file.data);
}

START_TEST(every_tiny_size)
{
    for (int width = 1; width <= 18; width++)
        for (int height = 1; height <= 18; height++)
            check_recipe((struct recipe){width, height, _i, NOISE, .quality = 90}, 1);
}
END_TEST

START_TEST(every_quality)
{
    for (int quality = 1; quality <= 100; quality++)
        check_recipe((struct recipe){75, 53, _i, PHOTO, quality, .optimise = quality % 2}, 2);
}
END_TEST

START_TEST(every_short_restart_interval)
{
    for (int interval = 1; interval <= 30; interval++)
        check_recipe((struct recipe){101, 70, _i, PHOTO, 95, .restart_interval = interval}, 4);
}
END_TEST

START_TEST(random_recipes)
{
    uint64_t seed = 1;
    for (int i = 0; i < 300; i++)
        check_recipe(random_recipe(&seed, i % 4 ? 120 : 500), 6);
}
END_TEST

/* Rows longer than a lane's window, scans longer than the survey's, and trails that fill up. */
START_TEST(large_files)
{
    static const struct recipe recipes[] = {
        {4001, 70, YCC_444, NOISE, .quality = 100},
        {4001, 70, YCC_420, NOISE, .quality = 100, .restart_interval = 700},
        {65500, 9, YCC_422, PHOTO, .quality = 80},
        {9, 65500, YCC_440, PHOTO, .quality = 30},
        {1500, 1100, YCC_444, LOPSIDED, .quality = 90, .optimise = true},
        {2000, 1500, YCC_420, FLAT, .quality = 75, .optimise = true},
        {1200, 900, GREY, PHOTO, .quality = 97},
    };
    check_recipe(recipes[_i], 3);
}
END_TEST

static void share_one_table(struct jpeg_compress_struct *jpeg)
{
    for (int c = 1; c < 3; c++)
        jpeg->comp_info[c].dc_tbl_no = jpeg->comp_info[c].ac_tbl_no = 0;
}

static void use_three_tables(struct jpeg_compress_struct *jpeg)
{
    static const unsigned quantisers[64] = {3, 1, 40, 2, 9, 300, 1, 7};
    jpeg_add_quant_table(jpeg, 3, quantisers, 100, FALSE);
    jpeg->comp_info[2].quant_tbl_no = 3;
    jpeg->comp_info[2].dc_tbl_no = 2;
    jpeg->comp_info[2].ac_tbl_no = 3;
}

static void leave_out_jfif(struct jpeg_compress_struct *jpeg)
{
    jpeg->write_JFIF_header = FALSE;
    jpeg->comp_info[0].component_id = 9;
}

static void mark_as_adobe(struct jpeg_compress_struct *jpeg)
{
    jpeg->write_JFIF_header = FALSE;
    jpeg->write_Adobe_marker = TRUE;
}

static void sample_grey_twice(struct jpeg_compress_struct *jpeg)
{
    jpeg_set_colorspace(jpeg, JCS_GRAYSCALE);
    jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 2;
}

/* No lookup table holds these, and a chunk of noise outgrows a 16-bit count of bits. */
static void use_longest_codes(struct jpeg_compress_struct *jpeg)
{
    JHUFF_TBL *tables[] = {jpeg->dc_huff_tbl_ptrs[0], jpeg->ac_huff_tbl_ptrs[0]};
    for (int i = 0; i < 2; i++) {
        for (int length = 1; length < 16; length++) {
            tables[i]->bits[16] += tables[i]->bits[length];
            tables[i]->bits[length] = 0;
        }
    }
}

START_TEST(longest_codes)
{
    check_recipe((struct recipe){400, 200, GREY, NOISE, 100, .adjust = use_longest_codes}, 6);
}
END_TEST

START_TEST(unusual_encoders)
{
    static void (*const adjustments[])(struct jpeg_compress_struct *) = {
        share_one_table, use_three_tables, leave_out_jfif, mark_as_adobe, sample_grey_twice};
    check_recipe((struct recipe){333, 250, YCC_420, PHOTO, 92, 0, true, adjustments[_i]}, 6);
}
END_TEST

START_TEST(a_crop_needs_only_its_rows)
{
    struct file file = encode((struct recipe){640, 640, YCC_444, PHOTO, .quality = 90});
    struct indexed indexed;
    ck_assert_int_eq(index_file(&levels[0], file, &indexed), JPEG_OK);
    struct jpeg_source source = {.header = &indexed.header,
                                 .index = indexed.index,
                                 .index_size = indexed.index_size,
                                 .size = file.size};
    ck_assert_int_eq(jpeg_needed_bytes(&source, (struct rect){0, 320, 640, 64}), JPEG_OK);
    ck_assert_uint_gt(source.offset, file.size * 45 / 100);
    ck_assert_uint_lt(source.size, file.size * 12 / 100);
    free(indexed.index);
    free(file.data);
}
END_TEST

START_TEST(scratch_is_small_for_50_megapixels)
{
    struct file file = encode((struct recipe){8688, 16, YCC_420, FLAT, .quality = 90});
    struct jpeg_header header;
    ck_assert_int_eq(jpeg_parse(&header, file.data, file.size), JPEG_OK);
    header.height = 5792;
    header.mcu_rows = header.height / 16;
    ck_assert_uint_lt(jpeg_decode_scratch_size(&header, (struct rect){0, 0, 8688, 5792}), 3 << 20);
    ck_assert_uint_lt(jpeg_index_scratch_size(NULL, NULL), 1 << 20);
    free(file.data);
}
END_TEST

static const char *data_folder;
static int photos, accepted_photos;

static int check_path(const char *path, const struct stat *status, int type)
{
    (void)status;
    if (type != FTW_F || !(strcasestr(path, ".jpg") || strcasestr(path, ".jpeg")))
        return 0;
    struct file file = file_read(path);
    bool accepted = check_file(file, 8, path) == JPEG_OK;
    if (strstr(path, "/photos/")) {
        photos++;
        accepted_photos += accepted;
    }
    free(file.data);
    return 0;
}

START_TEST(real_files)
{
    ck_assert_int_eq(ftw(data_folder, check_path, 16), 0);
    ck_assert_int_gt(photos, 0);
    ck_assert_int_ge(100 * accepted_photos, 95 * photos);
}
END_TEST

TCase *exact_case(void)
{
    TCase *tests = tcase_create("exact");
    tcase_add_loop_test(tests, every_tiny_size, 0, SAMPLING_COUNT);
    tcase_add_loop_test(tests, every_quality, 0, SAMPLING_COUNT);
    tcase_add_loop_test(tests, every_short_restart_interval, 0, SAMPLING_COUNT);
    tcase_add_test(tests, random_recipes);
    tcase_add_loop_test(tests, large_files, 0, 7);
    tcase_add_test(tests, longest_codes);
    tcase_add_loop_test(tests, unusual_encoders, 0, 5);
    tcase_add_test(tests, a_crop_needs_only_its_rows);
    tcase_add_test(tests, scratch_is_small_for_50_megapixels);
    data_folder = getenv("STOKER_TEST_DATA");
    if (data_folder && *data_folder)
        tcase_add_test(tests, real_files);
    else
        puts("skipping real files: STOKER_TEST_DATA is not set");
    return tests;
}
