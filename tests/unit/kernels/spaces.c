/* kernels/spaces/. */
#include "kernels/spaces/clahe.h"
#include "tests/unit/harness.h"

enum {
    GRAY,
    SATURATE,
    SHIFT_HSV,
    TO_YCC,
    FROM_YCC,
    TO_LAB,
    FROM_LAB,
    ADD_NOISE,
    MOMENTS,
    ADD_ISO_NOISE,
    KERNELS
};

static const char *const names[KERNELS] = {
    "gray",     "saturate",  "shift_hsv",         "to_ycc",       "from_ycc", "to_lab",
    "from_lab", "add_noise", "lightness_moments", "add_iso_noise"};

struct trial {
    size_t count;
    float factor, *normal, *uniform;
    struct hsv_shift shift;
    struct iso_noise iso;
    const struct lab_tables *tables;
};

static float random_fraction(void)
{
    return (float)(harness_random() >> 8) * 0x1p-24f;
}

static struct trial new_trial(size_t count, const struct lab_tables *tables)
{
    struct trial trial = {.count = count, .factor = 3 * random_fraction(), .tables = tables};
    trial.normal = harness_buffer(count * sizeof(float), sizeof(float));
    trial.uniform = harness_buffer(count * sizeof(float), sizeof(float));
    for (size_t i = 0; i < count; i++) {
        trial.normal[i] = 11.6f * random_fraction() - 5.8f;
        trial.uniform[i] = random_fraction();
    }
    trial.shift.hue = harness_between(0, HUES - 1);
    trial.shift.saturation = harness_between(-255, 255) / harness_between(1, 8);
    trial.shift.value = harness_between(-255, 255) / harness_between(1, 8);
    trial.iso.turn = random_fraction();
    trial.iso.lift = random_fraction() / 4;
    for (int k = 0; k < POISSON_TERMS; k++)
        trial.iso.thresholds[k] = random_fraction();
    return trial;
}

static void run(const struct spaces_dsp *dsp, int kernel, const struct trial *trial,
                uint8_t *const rgb[3], uint64_t moments[2])
{
    size_t count = trial->count;
    if (kernel == GRAY)
        dsp->gray(rgb, rgb[1], count);
    else if (kernel == SATURATE)
        dsp->saturate(rgb, count, trial->factor, 1 - trial->factor);
    else if (kernel == SHIFT_HSV)
        dsp->shift_hsv(rgb, count, trial->shift);
    else if (kernel == TO_YCC || kernel == FROM_YCC)
        (kernel == TO_YCC ? dsp->to_ycc : dsp->from_ycc)(rgb, count);
    else if (kernel == TO_LAB || kernel == FROM_LAB)
        (kernel == TO_LAB ? dsp->to_lab : dsp->from_lab)(rgb, count, trial->tables);
    else if (kernel == ADD_NOISE)
        dsp->add_noise(rgb[0], count, trial->normal, trial->factor, 20);
    else if (kernel == MOMENTS)
        dsp->lightness_moments(rgb, count, moments);
    else
        dsp->add_iso_noise(rgb, count, trial->normal, trial->uniform, &trial->iso);
}

/* A mask of few bits makes greys, ties between channels and extremes common. */
static void compare(const struct spaces_dsp *dsp, int kernel, const struct trial *trial, int mask)
{
    uint8_t *expected[3], *actual[3];
    uint64_t moments[2][2] = {0};
    int flip = harness_between(0, 1) * 255;
    for (int c = 0; c < 3; c++) {
        expected[c] = harness_buffer(trial->count, 1);
        actual[c] = harness_buffer(trial->count, 1);
        for (size_t i = 0; i < trial->count; i++)
            actual[c][i] = expected[c][i] = (expected[c][i] & mask) ^ flip;
    }
    run(&spaces_dsp_c, kernel, trial, expected, moments[0]);
    run(dsp, kernel, trial, actual, moments[1]);
    for (int c = 0; c < 3; c++)
        ASSERT_SAME_BYTES(expected[c], actual[c], trial->count, "%s of %zu, plane %d",
                          names[kernel], trial->count, c);
    ASSERT_SAME_BYTES(moments[0], moments[1], sizeof(moments[0]), "moments of %zu", trial->count);
}

KERNEL_TEST(spaces, runs)
{
    struct spaces_dsp dsp;
    struct lab_tables tables;
    spaces_dsp_init(&dsp, cpu);
    lab_tables_init(&tables);
    for (size_t count = 1; count < 40000; count += count < 70 ? 1 : count) {
        struct trial trial = new_trial(count, &tables);
        for (int kernel = 0; kernel < KERNELS; kernel++) {
            compare(&dsp, kernel, &trial, 255);
            compare(&dsp, kernel, &trial, 0x83);
        }
        harness_release();
    }
}

KERNEL_TEST(spaces, clahe)
{
    struct spaces_dsp dsp;
    spaces_dsp_init(&dsp, cpu);
    for (int width = 1; width < 70; width++) {
        struct clahe clahe = {.clip_limit = 1 + 40 * random_fraction()};
        clahe.across = harness_between(1, 9);
        clahe.down = harness_between(1, 9);
        int height = harness_between(1, 40), size = width * height;
        uint8_t *expected = harness_buffer(size, 1), *actual = harness_buffer(size, 1);
        void *scratch = harness_buffer(clahe_scratch_size(&clahe, width), 4);
        memcpy(actual, expected, size);
        clahe_apply(&spaces_dsp_c, &clahe, expected, width, height, scratch);
        clahe_apply(&dsp, &clahe, actual, width, height, scratch);
        ASSERT_SAME_BYTES(expected, actual, size, "%d x %d", width, height);
        harness_release();
    }
}

KERNEL_BENCH(spaces, image)
{
    enum {
        SIDE = 224,
        AREA = SIDE * SIDE
    };
    struct spaces_dsp dsp;
    struct lab_tables tables;
    spaces_dsp_init(&dsp, cpu);
    lab_tables_init(&tables);
    struct trial trial = new_trial(AREA, &tables);
    uint8_t *data = harness_buffer(3 * AREA, 64), *rgb[3] = {data, data + AREA, data + 2 * AREA};
    uint64_t moments[2] = {0};
    for (int kernel = 0; kernel < KERNELS; kernel++) {
        harness_fill(data, 3 * AREA);
        BENCH ("%s, %d x %d", names[kernel], SIDE, SIDE)
            run(&dsp, kernel, &trial, rgb, moments);
    }
    struct clahe clahe = {8, 8, 4};
    void *scratch = harness_buffer(clahe_scratch_size(&clahe, SIDE), 64);
    BENCH ("clahe, %d x %d", SIDE, SIDE)
        clahe_apply(&dsp, &clahe, data, SIDE, SIDE, scratch);
}
