/* warp_image() and warp_mask_row(), which between them use all of struct warp_dsp. */
#include "kernels/warp/warp.h"

#include "kernels/warp/projection.h"
#include "tests/unit/kernels/inputs.h"

static struct planes random_image(int width, int height)
{
    struct planes image = {.stride = width, .width = width, .height = height, .channels = 3};
    for (int c = 0; c < 3; c++)
        image.data[c] = random_levels((size_t)width * height);
    return image;
}

/* Often a round number, so that points fall on the edges and centres of pixels. */
static double random_around(double middle, int reach)
{
    static const int parts[] = {0, 1, 4, 1009};
    int part = parts[harness_random() % 4];
    return part ? middle + (double)harness_between(-reach * part, reach * part) / part : middle;
}

static struct warp_map random_map(size_t pixels)
{
    struct warp_map map = {0};
    for (int i = 0; i < 6; i++)
        map.projection.m[i] = random_around(i % 4 == 0, i % 3 == 2 ? 9 : 1);
    int kind = harness_between(0, 7);
    for (int axis = 0; axis < 2; axis++) {
        if (kind < 2)
            map.projection.m[6 + axis] = random_around(0, 1) / 4;
        if (kind == 2)
            map.projection.m[axis] *= 1e5;
        if (kind == 3) {
            float *shifts = harness_buffer(pixels * sizeof(float), sizeof(float));
            for (size_t i = 0; i < pixels; i++)
                shifts[i] = (float)random_around(0, 3);
            map.shifts[axis] = shifts;
        }
    }
    return map;
}

KERNEL_TEST(warp, images_and_masks)
{
    for (int round = 0; round < 500; round++) {
        struct warp_style plain = {.rule = round % WARP_RULES, .fades = harness_random() & 1};
        harness_fill(plain.fill, sizeof(plain.fill));
        struct warp_style fast = plain;
        warp_dsp_init(&plain.dsp, 0);
        warp_dsp_init(&fast.dsp, cpu);
        int width = random_side(600), height = harness_between(1, 12);
        struct planes in = random_image(random_side(600), harness_between(1, 30));
        struct planes expected = random_image(width, height), actual = random_image(width, height);
        struct warp_map map = random_map((size_t)width * height);
        size_t size = warp_scratch_size(in.width, in.height);
        warp_image(&plain, &map, &in, &expected, harness_buffer(size, 4));
        warp_image(&fast, &map, &in, &actual, harness_buffer(size, 4));
        for (int c = 0; c < 3; c++)
            ASSERT_SAME_BYTES(expected.data[c], actual.data[c], (size_t)width * height, "round %d",
                              round);

        struct lattice from = {in.width, in.height, in.width, 0};
        int32_t wanted[600], *places = harness_buffer(width * sizeof(int32_t), 4);
        warp_mask_row(&plain.dsp, &map, &from, height - 1, width, wanted);
        warp_mask_row(&fast.dsp, &map, &from, height - 1, width, places);
        ASSERT_SAME_BYTES(wanted, places, width * sizeof(int32_t), "mask of round %d", round);
        harness_release();
    }
}

KERNEL_BENCH(warp, images)
{
    static const char *const rules[] = {"nearest", "bilinear", "bicubic", "grid nearest",
                                        "grid bilinear"};
    const struct {
        const char *name;
        struct projection projection;
    } maps[] = {
        {"rotation", projection_of_rotation(9, (double[]){112, 112})},
        {"shear across", {{1, 0.09, 0, 0, 1}}},
        {"shear down", {{1, 0, 0, 0.09, 1}}},
        {"perspective", {{1.1, 0.1, -20, 0.05, 1.2, -20, 1e-4, 2e-4}}},
    };
    struct planes in = random_image(224, 224), out = random_image(224, 224);
    void *scratch = harness_buffer(warp_scratch_size(224, 224), 64);
    struct warp_style style = {0};
    warp_dsp_init(&style.dsp, cpu);
    for (style.rule = 0; style.rule < WARP_RULES; style.rule++) {
        for (size_t i = 0; i < sizeof(maps) / sizeof(*maps); i++) {
            struct warp_map map = {.projection = maps[i].projection};
            BENCH ("warp 224 x 224, %s, %s", rules[style.rule], maps[i].name)
                warp_image(&style, &map, &in, &out, scratch);
        }
    }
}
