/* struct blur_dsp and struct lossy_dsp, through the functions that run them over an image. */
#include "kernels/color/blur.h"
#include "kernels/color/lossy.h"
#include "tests/unit/harness.h"

static struct planes new_planes(int width, int height)
{
    int area = width * height;
    uint8_t *data = harness_buffer(3 * area + ROW_SLACK, 1);
    return (struct planes){{data, data + area, data + 2 * area}, width, width, height, 3};
}

/* An image, and two copies of it for the results of plain C and of the kernels under test. Every
 * other one is all 0 and 255, which makes the largest sums. */
static size_t new_images(struct planes images[3], int round)
{
    int width = harness_between(1, 150), height = harness_between(1, 20);
    size_t size = 3 * width * height;
    harness_release();
    for (int i = 0; i < 3; i++)
        images[i] = new_planes(width, height);
    for (size_t i = 0; round % 2 && i < size; i++)
        images[0].data[0][i] = images[0].data[0][i] > round % 8 * 20 - 20 ? 255 : 0;
    for (int i = 1; i < 3; i++)
        memcpy(images[i].data[0], images[0].data[0], size);
    return size;
}

KERNEL_TEST(blur, boxes)
{
    static const float edges[] = {0, BOX_BLUR_LARGEST, 1.4142135F, 1.4142137F, 1e-4F};
    for (int round = 0; round < 80; round++) {
        struct planes images[3];
        size_t size = new_images(images, round);
        float deviation = round < 5 ? edges[round] : (float)harness_between(1, 30000) / 7919;
        struct box_filter box = box_filter_for(deviation);
        size_t scratch = box_blur_scratch_size(box, images[0].width, images[0].height);
        for (int i = 1; i < 3; i++) {
            struct blur_dsp dsp;
            blur_dsp_init(&dsp, i == 1 ? 0 : cpu);
            box_blur(&dsp, box, &images[0], &images[i], harness_buffer(scratch, 64));
        }
        ASSERT_SAME_BYTES(images[1].data[0], images[2].data[0], size, "deviation %.9g", deviation);
    }
}

KERNEL_TEST(blur, weights)
{
    for (int round = 0; round < 40; round++) {
        struct planes images[3];
        struct gaussian kernels[2];
        size_t size = new_images(images, round);
        for (int i = 0; i < 2; i++)
            gaussian_init(&kernels[i], round ? 2 * harness_between(0, 12) + 1 : GAUSSIAN_LONGEST,
                          round ? 0.08 * round : 500);
        for (int i = 1; i < 3; i++) {
            struct blur_dsp dsp;
            blur_dsp_init(&dsp, i == 1 ? 0 : cpu);
            gaussian_blur(&dsp, kernels, &images[0], &images[i],
                          harness_buffer(gaussian_blur_scratch_size(images[0].width), 64));
        }
        ASSERT_SAME_BYTES(images[1].data[0], images[2].data[0], size, "round %d", round);
    }
}

KERNEL_TEST(lossy, every_quality)
{
    for (int quality = 1; quality <= 100; quality++) {
        struct planes images[3];
        size_t size = new_images(images, quality);
        for (int i = 1; i < 3; i++) {
            struct lossy_dsp dsp;
            lossy_dsp_init(&dsp, i == 1 ? 0 : cpu);
            images[i].channels = quality % 7 ? 3 : 1;
            lossy_round_trip(&dsp, &images[i], quality,
                             harness_buffer(lossy_scratch_size(&images[i]), 64));
        }
        ASSERT_SAME_BYTES(images[1].data[0], images[2].data[0], size, "quality %d", quality);
    }
}

KERNEL_BENCH(blur, images)
{
    struct blur_dsp dsp;
    blur_dsp_init(&dsp, cpu);
    for (int side = 96; side <= 224; side += 128)
        for (int radius = 0; radius < 2; radius++) {
            float deviation = 0.9F + (float)radius;
            struct planes in = new_planes(side, side), out = new_planes(side, side);
            struct gaussian kernels[2];
            void *scratch = harness_buffer(box_blur_scratch_size(box_filter_for(2), 224, 224), 64);
            BENCH ("box_blur, %d x %d x 3, deviation %g", side, side, deviation)
                box_blur(&dsp, box_filter_for(deviation), &in, &out, scratch);
            for (int i = 0; i < 2; i++)
                gaussian_init(&kernels[i], 23, deviation);
            BENCH ("gaussian_blur, the same by 23 weights")
                gaussian_blur(&dsp, kernels, &in, &out, scratch);
        }
}

KERNEL_BENCH(lossy, image)
{
    struct lossy_dsp dsp;
    lossy_dsp_init(&dsp, cpu);
    struct planes image = new_planes(224, 224);
    void *scratch = harness_buffer(lossy_scratch_size(&image), 64);
    BENCH ("lossy_round_trip, 224 x 224 x 3")
        lossy_round_trip(&dsp, &image, 75, scratch);
}
