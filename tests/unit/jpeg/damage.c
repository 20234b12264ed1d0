/* Files that must be declined, and indexes that must do no harm. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include "tests/unit/jpeg/suite.h"

static const struct recipe ordinary = {120, 90, YCC_420, PHOTO, .quality = 90};

/* Takes the file. */
static void expect(struct file file, enum jpeg_status status)
{
    ck_assert_str_eq(jpeg_status_name(check_file(file, 1, "edited")), jpeg_status_name(status));
    free(file.data);
}

static size_t find_marker(struct file file, uint8_t marker)
{
    const uint8_t *found = memmem(file.data, file.size, (uint8_t[]){0xff, marker}, 2);
    ck_assert_ptr_nonnull(found);
    return found - file.data;
}

/* Takes the file. */
static struct file insert(struct file file, size_t at, const char *bytes, size_t size)
{
    file.data = realloc(file.data, file.size + size + JPEG_SLACK);
    ck_assert_ptr_nonnull(file.data);
    memmove(file.data + at + size, file.data + at, file.size - at + JPEG_SLACK);
    memcpy(file.data + at, bytes, size);
    file.size += size;
    return file;
}

static void use_arithmetic(struct jpeg_compress_struct *jpeg)
{
    jpeg->arith_code = TRUE;
}

static void keep_rgb(struct jpeg_compress_struct *jpeg)
{
    jpeg_set_colorspace(jpeg, JCS_RGB);
}

static void keep_rgb_unmarked(struct jpeg_compress_struct *jpeg)
{
    keep_rgb(jpeg);
    jpeg->write_Adobe_marker = FALSE;
}

static void sample_411(struct jpeg_compress_struct *jpeg)
{
    jpeg->comp_info[0].h_samp_factor = 4;
    jpeg->comp_info[0].v_samp_factor = 1;
}

static void scan_luma_alone(struct jpeg_compress_struct *jpeg)
{
    static const jpeg_scan_info scans[] = {{1, {0}, 0, 63, 0, 0}, {2, {1, 2}, 0, 63, 0, 0}};
    jpeg->scan_info = scans;
    jpeg->num_scans = 2;
}

static const struct {
    void (*adjust)(struct jpeg_compress_struct *);
    enum jpeg_status status;
} kinds[] = {
    {jpeg_simple_progression, JPEG_PROGRESSIVE},
    {use_arithmetic, JPEG_ARITHMETIC},
    {keep_rgb, JPEG_COLOR_SPACE},
    {keep_rgb_unmarked, JPEG_COLOR_SPACE},
    {sample_411, JPEG_SAMPLING},
    {scan_luma_alone, JPEG_SEVERAL_SCANS},
};

START_TEST(other_kinds_are_named)
{
    struct recipe recipe = ordinary;
    recipe.adjust = kinds[_i].adjust;
    expect(encode(recipe), kinds[_i].status);
}
END_TEST

static const struct {
    uint8_t marker, offset, value;
    enum jpeg_status status;
} edits[] = {
    {0xd8, 1, 0xd9, JPEG_NOT_JPEG},      {0xe0, 9, 2, JPEG_ODD_MARKER}, /* JFIF 2 */
    {0xc0, 1, 0xc3, JPEG_LOSSLESS},      {0xc0, 4, 12, JPEG_PRECISION},
    {0xc0, 5, 0xff, JPEG_TRUNCATED},     {0xc0, 6, 0, JPEG_DAMAGED}, /* the height */
    {0xc0, 6, 16, JPEG_DAMAGED},         {0xc0, 12, 2, JPEG_MISSING_TABLE},
    {0xc0, 13, 1, JPEG_ODD_MARKER},      {0xc4, 21, 16, JPEG_DAMAGED}, /* a DC symbol */
    {0xda, 6, 0x03, JPEG_MISSING_TABLE}, {0xda, 12, 62, JPEG_DAMAGED},
    {0xd1, 1, 0xd2, JPEG_DAMAGED},       {0xd9, 1, 0xda, JPEG_ODD_MARKER},
};

START_TEST(edited_headers_are_declined)
{
    struct recipe recipe = ordinary;
    recipe.restart_interval = edits[_i].marker == 0xd1 ? 5 : 0;
    struct file file = encode(recipe);
    file.data[find_marker(file, edits[_i].marker) + edits[_i].offset] = edits[_i].value;
    expect(file, edits[_i].status);
}
END_TEST

#define BYTES(text) text, sizeof(text) - 1

static const struct {
    const char *bytes;
    size_t size;
    uint8_t before;
    enum jpeg_status status;
} insertions[] = {
    {BYTES("\xff\xff"), 0xc0, JPEG_OK},
    {BYTES("\xff\xff"), 0xd3, JPEG_OK},
    {BYTES("\xff"), 0xd9, JPEG_OK},
    {BYTES("\xff\xd9 and then anything"), 0xd9, JPEG_OK},
    {BYTES("\x00"), 0xc0, JPEG_DAMAGED},
    {BYTES("\x55"), 0xd3, JPEG_DAMAGED},
    {BYTES("\x55"), 0xd9, JPEG_DAMAGED},
    /* libjpeg-turbo takes these, and Pillow does not. */
    {BYTES("\xff\xe0\x00\x06JFIF"), 0xc0, JPEG_ODD_MARKER},
    {BYTES("\xff\xee\x00\x07"
           "Adobe"),
     0xc0, JPEG_ODD_MARKER},
    {BYTES("\xff\xe2\x00\x0eICC_PROFILE\0"), 0xc0, JPEG_ODD_MARKER},
    {BYTES("\xff\xed\x00\x16Photoshop 3.0\0"
           "8BIM\4\4"),
     0xc0, JPEG_ODD_MARKER},
};

START_TEST(inserted_bytes)
{
    struct recipe recipe = ordinary;
    recipe.restart_interval = 5;
    struct file file = encode(recipe);
    size_t at = find_marker(file, insertions[_i].before);
    expect(insert(file, at, insertions[_i].bytes, insertions[_i].size), insertions[_i].status);
}
END_TEST

START_TEST(every_truncation_is_declined)
{
    struct file file = encode((struct recipe){40, 40, YCC_444, PHOTO, 90, .restart_interval = _i});
    for (size_t size = 3; size < file.size; size++) {
        expect(file_copy(file.data, size), JPEG_TRUNCATED);
        ck_assert_int_eq(check_file((struct file){file.data, size}, 0, "cut"), JPEG_TRUNCATED);
    }
    free(file.data);
}
END_TEST

START_TEST(flipped_bits_are_declined_or_exact)
{
    uint64_t seed = 2;
    int accepted = 0, trials = 1500;
    for (int i = 0; i < trials; i++) {
        struct file file = encode(random_recipe(&seed, 100));
        file.data[random_between(&seed, 0, file.size - 1)] ^= 1 << random_between(&seed, 0, 7);
        accepted += check_file(file, 1, "flipped") == JPEG_OK;
        free(file.data);
    }
    ck_assert_int_gt(accepted, trials / 10);
    ck_assert_int_lt(accepted, trials * 9 / 10);
}
END_TEST

START_TEST(huge_coefficients_are_declined)
{
    expect(encode_block((int16_t[64]){1016}, 4), JPEG_OK);
    expect(encode_block((int16_t[64]){1018}, 4), JPEG_OVERFLOW);
    expect(encode_block((int16_t[64]){-1024}, 1), JPEG_OK);
    expect(encode_block((int16_t[64]){1024}, 1), JPEG_OVERFLOW);
    expect(encode_block((int16_t[64]){[9] = 700}, 3), JPEG_OK);
    expect(encode_block((int16_t[64]){[9] = 710}, 3), JPEG_OVERFLOW);
    expect(encode_block((int16_t[64]){-20, [9] = 700}, 3), JPEG_OVERFLOW);
    expect(encode_block((int16_t[64]){[5] = 256}, 256), JPEG_OVERFLOW); /* 0 in 16 bits */
    expect(encode_block((int16_t[64]){[63] = 2}, 32767), JPEG_OVERFLOW);

    int16_t spike[64]; /* each is small, but they all meet in one corner */
    for (int i = 0; i < 64; i++)
        spike[i] = 1;
    expect(encode_block(spike, 70), JPEG_OK);
    expect(encode_block(spike, 75), JPEG_OVERFLOW);
}
END_TEST

struct sample {
    struct file file;
    struct indexed indexed;
    struct picture picture;
};

static struct sample make_sample(struct recipe recipe)
{
    struct sample sample = {.file = encode(recipe)};
    ck_assert_int_eq(index_file(&levels[0], sample.file, &sample.indexed), JPEG_OK);
    sample.picture = oracle_decode(sample.file);
    return sample;
}

static void free_sample(struct sample *sample)
{
    free(sample->file.data);
    free(sample->indexed.index);
    free(sample->picture.levels);
}

/* Fails on wrong pixels that come with JPEG_OK. */
static bool is_stale(const struct sample *sample, struct rect crop)
{
    bool same;
    enum jpeg_status status = decode_and_compare(&levels[level_count - 1], sample->file,
                                                 &sample->indexed, crop, sample->picture, &same);
    ck_assert(status == JPEG_STALE_INDEX || (status == JPEG_OK && same));
    return status == JPEG_STALE_INDEX;
}

START_TEST(a_wrong_end_is_stale)
{
    struct sample sample = make_sample(ordinary);
    struct rect all = {0, 0, ordinary.width, ordinary.height};
    uint8_t *last = sample.indexed.index + sample.indexed.index_size - 8;
    for (int bit = 0; bit < 64; bit++) {
        last[bit / 8] ^= 1 << bit % 8;
        ck_assert_msg(is_stale(&sample, all), "bit %d", bit);
        last[bit / 8] ^= 1 << bit % 8;
    }
    ck_assert(!is_stale(&sample, all));
    while (sample.indexed.index_size-- > 0)
        ck_assert(is_stale(&sample, all));
    free_sample(&sample);
}
END_TEST

START_TEST(other_content_is_stale)
{
    struct sample sample = make_sample(ordinary);
    struct recipe recipe = ordinary;
    recipe.texture = NOISE;
    free(sample.file.data);
    sample.file = encode(recipe);
    uint64_t seed = 3;
    for (int i = 0; i < 200; i++)
        ck_assert(is_stale(&sample, random_crop(&seed, recipe.width, recipe.height)));
    free_sample(&sample);
}
END_TEST

/* A wrong predictor can pass, since a restart marker resets it: that takes the store's checksum. */
START_TEST(damaged_indexes_do_no_harm)
{
    uint64_t seed = 4;
    int stale = 0;
    for (int i = 0; i < 150; i++) {
        struct sample sample = make_sample(random_recipe(&seed, 200));
        struct indexed *indexed = &sample.indexed;
        for (int round = 0; round < 12; round++) {
            int at = random_between(&seed, 0, indexed->index_size - 1);
            indexed->index[at] = random_between(&seed, 0, 255);
            struct rect crop = random_crop(&seed, sample.picture.width, sample.picture.height);
            bool same;
            stale += decode_and_compare(&levels[round % level_count], sample.file, indexed, crop,
                                        sample.picture, &same) == JPEG_STALE_INDEX;
        }
        free_sample(&sample);
    }
    ck_assert_int_gt(stale, 900);
}
END_TEST

#define COUNT(array) (int)(sizeof(array) / sizeof((array)[0]))

TCase *damage_case(void)
{
    TCase *tests = tcase_create("damage");
    tcase_add_loop_test(tests, other_kinds_are_named, 0, COUNT(kinds));
    tcase_add_loop_test(tests, edited_headers_are_declined, 0, COUNT(edits));
    tcase_add_loop_test(tests, inserted_bytes, 0, COUNT(insertions));
    tcase_add_loop_test(tests, every_truncation_is_declined, 0, 2);
    tcase_add_test(tests, flipped_bits_are_declined_or_exact);
    tcase_add_test(tests, huge_coefficients_are_declined);
    tcase_add_test(tests, a_wrong_end_is_stale);
    tcase_add_test(tests, other_content_is_stale);
    tcase_add_test(tests, damaged_indexes_do_no_harm);
    return tests;
}
