/* store_init and dsp.store_row. */
#include <math.h>

#include "kernels/dsp.h"
#include "tests/unit/harness.h"
#include "tests/unit/kernels/inputs.h"

static uint32_t element_for(enum pixel_type type, float value)
{
    float table[3][256] = {{value}};
    struct store store;
    store_init(&store, type, LAYOUT_NHWC, *table, false);
    return store.bits[0][0];
}

static float value_of(enum pixel_type type, uint32_t bits)
{
    int fraction_bits = type == PIXEL_FLOAT16 ? 10 : 7, bias = type == PIXEL_FLOAT16 ? 15 : 127;
    int exponent = bits >> fraction_bits, fraction = bits & ((1 << fraction_bits) - 1);
    if (exponent == 0)
        return ldexpf(fraction, 1 - bias - fraction_bits);
    return ldexpf(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
}

/* Around the midpoints above 128 neighbouring elements: below, on and above, in both signs. */
static void check_midpoints(enum pixel_type type, uint32_t from, uint32_t infinity)
{
    float table[3][256];
    for (uint32_t i = 0; i < 256; i++) {
        uint32_t bits = from + i / 2;
        float low = value_of(type, bits);
        float gap =
            bits + 1 < infinity ? value_of(type, bits + 1) - low : low - value_of(type, bits - 1);
        table[1][i] = (low + gap / 2) * (i & 1 ? -1 : 1);
        table[0][i] = nextafterf(table[1][i], 0);
        table[2][i] = nextafterf(table[1][i], table[1][i] * INFINITY);
    }
    struct store store;
    store_init(&store, type, LAYOUT_NHWC, *table, false);
    for (uint32_t i = 0; i < 256; i++) {
        uint32_t bits = (from + i / 2) | (i & 1) << 15;
        if (store.bits[0][i] != bits || store.bits[1][i] != bits + (bits & 1) ||
            store.bits[2][i] != bits + 1)
            ck_abort_msg("type %d rounds wrongly above %#x", type, bits);
    }
}

KERNEL_TEST(store, rounds_to_nearest_even)
{
    for (enum pixel_type type = PIXEL_FLOAT16; type <= PIXEL_BFLOAT16; type++) {
        uint32_t infinity = type == PIXEL_FLOAT16 ? 0x7c00 : 0x7f80;
        for (uint32_t from = 0; from < infinity; from += 128)
            check_midpoints(type, from, infinity);
        ck_assert_uint_eq(element_for(type, -0.0f), 0x8000);
        ck_assert_uint_eq(element_for(type, 1e-44f), 0);
        ck_assert_uint_eq(element_for(type, 3.4e38f), infinity);
        ck_assert_uint_eq(element_for(type, -INFINITY), 0x8000 | infinity);
        ck_assert_uint_gt(element_for(type, NAN) & 0x7fff, infinity);
    }
}

/* Missing the arithmetic would change no byte, and only make the usual recipes slow. */
KERNEL_TEST(store, finds_arithmetic_for_usual_tables)
{
    static const float recipes[][2][3] = {
        {{0, 0, 0}, {1, 1, 1}},
        {{0.5f, 0.5f, 0.5f}, {0.5f, 0.5f, 0.5f}},
        {{0.485f, 0.456f, 0.406f}, {0.229f, 0.224f, 0.225f}},
        {{0.4914f, 0.4822f, 0.4465f}, {0.2470f, 0.2435f, 0.2616f}},
        {{0.48145466f, 0.4578275f, 0.40821073f}, {0.26862954f, 0.26130258f, 0.27577711f}},
    };
    for (size_t i = 0; i < 2 * sizeof recipes / sizeof *recipes; i++) {
        float table[3][256];
        normalize_table(table, recipes[i / 2][0], recipes[i / 2][1], i % 2);
        for (enum pixel_type type = PIXEL_FLOAT16; type <= PIXEL_FLOAT32; type++) {
            struct store store;
            store_init(&store, type, LAYOUT_NHWC, *table, false);
            ck_assert_msg(type == PIXEL_FLOAT32 ? store.form != FORM_TABLE
                                                : store.form == FORM_LINEAR,
                          "recipe %zu, type %d: form %d", i, type, store.form);
        }
    }
}

static float random_fraction(void)
{
    return (float)harness_between(1, 1000) / 1000;
}

/* Mostly what Normalize makes; sometimes whole numbers, or with one value spoilt, or any bits. */
static void random_table(float table[3][256])
{
    normalize_table(table, (float[]){random_fraction(), random_fraction(), random_fraction()},
                    (float[]){random_fraction(), random_fraction(), -random_fraction()},
                    harness_random() & 1);
    int kind = harness_between(0, 7);
    if (kind == 0)
        table[harness_between(0, 2)][harness_between(0, 255)] *= 1.01f;
    if (kind == 1)
        harness_fill(table, sizeof(float[3][256]));
    for (int i = 0; kind == 2 && i < 3 * 256; i++)
        table[i >> 8][i & 255] = (float)(i * 9 - 900); /* with ties in both 16-bit types */
}

static void check_row(const struct dsp *dsp, const struct store *store, int width)
{
    size_t size = pixel_size(store->type), total = 3 * size * width;
    const uint8_t *in[3];
    for (int c = 0; c < 3; c++) {
        uint8_t *levels = harness_buffer(width + ROW_SLACK, 1);
        for (int x = 0; width >= 256 && x < 256; x++)
            levels[x] = (uint8_t)(x * 7 + c * 50);
        in[c] = levels;
    }
    uint8_t *expected = harness_buffer(total, size);
    uint8_t *actual = harness_buffer(total, harness_random() & 1 ? 64 : size);
    store_row_c(store, in, width, expected, size * width);
    dsp->store_row(store, in, width, actual, size * width);
    dsp->store_fence();
    ASSERT_SAME_BYTES(expected, actual, total, "type %d, layout %d, form %d, width %d", store->type,
                      store->layout, store->form, width);
    harness_release();
}

KERNEL_TEST(store, finds_arithmetic_for_albumentations)
{
    static const float mean[] = {0.485f, 0.456f, 0.406f}, std[] = {0.229f, 0.224f, 0.225f};
    float table[3][256];
    for (int c = 0; c < 3; c++)
        for (int level = 0; level < 256; level++)
            table[c][level] = ((float)level - mean[c] * 255) * (1 / (std[c] * 255));
    struct store store;
    store_init(&store, PIXEL_FLOAT32, LAYOUT_NHWC, *table, false);
    ck_assert_int_eq(store.form, FORM_NORMALIZE);
}

KERNEL_TEST(store, rows)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (int round = 0; round < 640; round++) {
        float table[3][256];
        random_table(table);
        struct store store;
        enum pixel_type type = round % 4;
        store_init(&store, type, round / 4 % 2, type == PIXEL_UINT8 ? NULL : *table, round / 8 % 2);
        check_row(&dsp, &store, 256);
        check_row(&dsp, &store, 1 + round / 16);
        check_row(&dsp, &store, 16 * harness_between(1, 8));
        check_row(&dsp, &store, harness_between(1, 300));
    }
}

KERNEL_BENCH(store, row)
{
    enum {
        WIDTH = 224
    };
    static const char *const types[] = {"float16", "bfloat16", "float32", "uint8"};
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    float table[3][256];
    imagenet_table(table);
    const uint8_t *levels = harness_buffer(3 * WIDTH + ROW_SLACK, 64);
    const uint8_t *in[3] = {levels, levels + WIDTH, levels + 2 * WIDTH};
    void *out = harness_buffer(sizeof(float[3][WIDTH]), 64);
    for (int i = 0; i < 8; i++) {
        struct store store;
        store_init(&store, i / 2, i % 2, i / 2 == PIXEL_UINT8 ? NULL : *table, false);
        BENCH ("store_row, %d pixels in cache, %s %s", WIDTH, types[i / 2], i % 2 ? "NCHW" : "NHWC")
            dsp.store_row(&store, in, WIDTH, out, WIDTH * pixel_size(store.type));
    }
}

KERNEL_TEST(store, gray_is_the_first_plane)
{
    float table[3][256];
    uint8_t levels[256], planes[3 * 256 * 4], gray[256 * 4 + 1];
    random_table(table);
    for (int i = 0; i < 256; i++)
        levels[i] = (uint8_t)(i * 77);
    for (enum pixel_type type = PIXEL_FLOAT16; type <= PIXEL_UINT8; type++) {
        struct store store;
        size_t size = 256 * pixel_size(type);
        store_init(&store, type, LAYOUT_NCHW, type == PIXEL_UINT8 ? NULL : *table, false);
        store_row_c(&store, (const uint8_t *[]){levels, levels, levels}, 256, planes, size);
        store.gray = true;
        gray[size] = 0x5a;
        store_gray_row(&store, levels, 256, gray);
        ck_assert_mem_eq(gray, planes, size);
        ck_assert_uint_eq(gray[size], 0x5a);
    }
}
