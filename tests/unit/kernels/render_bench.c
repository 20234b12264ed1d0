/* The time of a whole render, from render_size to the last row, as the daemon runs it: strips that
 * are in cache, and a batch that is not. */
#include <math.h>

#include "kernels/render.h"
#include "tests/unit/harness.h"
#include "tests/unit/kernels/inputs.h"

#define STRIP_ROWS 16
#define STRIP_STRIDE 4160
#define BATCH_BYTES (128 << 20)
#define SCRATCH_BYTES (4 << 20)
#define CROPS 64

struct bench {
    struct dsp dsp;
    struct store store;
    uint8_t *strip, *scratch, *batch;
    size_t offset;
};

static void bench_init(struct bench *b, unsigned cpu)
{
    dsp_init(&b->dsp, cpu);
    b->strip = harness_buffer(3 * STRIP_ROWS * STRIP_STRIDE, 64);
    b->scratch = harness_buffer(SCRATCH_BYTES, 64);
    b->batch = harness_buffer(BATCH_BYTES, 64);
    b->offset = 0;
}

static void bench_format(struct bench *b, enum pixel_type type, enum pixel_layout layout,
                         bool shared)
{
    float table[3][256];
    imagenet_table(table);
    store_init(&b->store, type, layout, type == PIXEL_UINT8 ? NULL : *table, shared);
}

static void render_one(struct bench *b, const struct geometry *g)
{
    size_t size = pixel_size(b->store.type) * 3 * g->window.width * g->window.height;
    if (b->offset + size > BATCH_BYTES)
        b->offset = 0;
    if (render_size(g, 3) > SCRATCH_BYTES)
        ck_abort_msg("the scratch memory is too small");
    struct rect footprint = geometry_footprint(g);
    struct render *render =
        render_begin(b->scratch, &b->dsp, g, 3, &b->store, b->batch + b->offset);
    b->offset += size;
    struct planes strip = {
        .stride = (footprint.width + 63) / 64 * 64, .width = footprint.width, .channels = 3};
    for (int c = 0; c < 3; c++)
        strip.data[c] = b->strip + c * STRIP_ROWS * strip.stride;
    for (int left = footprint.height; left > 0; left -= STRIP_ROWS) {
        strip.height = left < STRIP_ROWS ? left : STRIP_ROWS;
        render_rows(render, &strip);
    }
}

/* RandomResizedCrop(224) and RandomHorizontalFlip. */
static struct geometry random_crop(int width, int height, enum filter filter)
{
    for (;;) {
        double area = width * height * (0.08 + 0.92 * harness_random() / 0x1p32);
        double aspect = pow(4.0 / 3, 2 * (harness_random() / 0x1p32) - 1);
        int w = (int)lround(sqrt(area * aspect)), h = (int)lround(sqrt(area / aspect));
        if (w <= width && h <= height)
            return (struct geometry){w,
                                     h,
                                     224,
                                     224,
                                     filter,
                                     {0, 0, 224, 224},
                                     harness_random() & 1,
                                     false,
                                     RESIZER_PILLOW_13};
    }
}

static void time_crops(struct bench *b, int width, int height, enum filter filter,
                       const char *label)
{
    struct geometry crops[CROPS];
    for (int i = 0; i < CROPS; i++)
        crops[i] = random_crop(width, height, filter);
    BENCH_EACH (CROPS, "crop of %dx%d to 224, %s", width, height, label)
        for (int i = 0; i < CROPS; i++)
            render_one(b, &crops[i]);
}

KERNEL_BENCH(render, training)
{
    struct bench b;
    bench_init(&b, cpu);
    bench_format(&b, PIXEL_FLOAT16, LAYOUT_NHWC, true);
    time_crops(&b, 500, 375, FILTER_BILINEAR, "bilinear, float16 NHWC");
}

KERNEL_BENCH(render, filters)
{
    struct bench b;
    bench_init(&b, cpu);
    bench_format(&b, PIXEL_FLOAT16, LAYOUT_NHWC, true);
    time_crops(&b, 500, 375, FILTER_NEAREST, "nearest, float16 NHWC");
    time_crops(&b, 500, 375, FILTER_BICUBIC, "bicubic, float16 NHWC");
    time_crops(&b, 500, 375, FILTER_LANCZOS, "Lanczos, float16 NHWC");
}

KERNEL_BENCH(render, resizers)
{
    static const char *const names[] = {"bilinear", "nearest", "bicubic", "Lanczos"};
    struct bench b;
    bench_init(&b, cpu);
    bench_format(&b, PIXEL_UINT8, LAYOUT_NCHW, false);
    for (int i = 0; i < 8; i++) {
        struct geometry g = {500,   375,   224,
                             224,   i / 2, {0, 0, 224, 224},
                             false, false, i % 2 ? RESIZER_TORCH : RESIZER_PILLOW_13};
        BENCH ("500x375 to 224x224, %s, as %s", names[i / 2], i % 2 ? "torch" : "Pillow")
            render_one(&b, &g);
    }
}

KERNEL_BENCH(render, formats)
{
    static const char *const types[] = {"float16", "bfloat16", "float32", "uint8"};
    struct geometry g = {
        500, 375, 341, 256, FILTER_BILINEAR, {58, 16, 224, 224}, false, false, RESIZER_PILLOW_13};
    struct bench b;
    bench_init(&b, cpu);
    for (int i = 0; i < 16; i++) {
        bench_format(&b, i / 4, i / 2 % 2, i % 2);
        BENCH ("500x375 to 256, centre 224, %s %s%s", types[i / 4], i / 2 % 2 ? "NCHW" : "NHWC",
               i % 2 ? ", shared" : "")
            render_one(&b, &g);
    }
}

KERNEL_BENCH(render, sizes)
{
    struct bench b;
    bench_init(&b, cpu);
    bench_format(&b, PIXEL_FLOAT16, LAYOUT_NHWC, true);
    struct geometry same = {
        32, 32, 32, 32, FILTER_BILINEAR, {0, 0, 32, 32}, false, false, RESIZER_PILLOW_13};
    BENCH ("32x32 as it is")
        render_one(&b, &same);
    same.flip_x = true;
    BENCH ("32x32 flipped")
        render_one(&b, &same);
    struct geometry g = {
        24, 27, 32, 32, FILTER_BILINEAR, {0, 0, 32, 32}, true, false, RESIZER_PILLOW_13};
    BENCH ("24x27 to 32x32")
        render_one(&b, &g);
    g = (struct geometry){
        32, 32, 224, 224, FILTER_BILINEAR, {0, 0, 224, 224}, false, false, RESIZER_PILLOW_13};
    BENCH ("32x32 to 224")
        render_one(&b, &g);
    g = (struct geometry){
        4000, 3000, 341, 256, FILTER_BILINEAR, {58, 16, 224, 224}, false, false, RESIZER_PILLOW_13};
    BENCH ("4000x3000 to 256, centre 224")
        render_one(&b, &g);
    time_crops(&b, 1600, 1200, FILTER_BILINEAR, "bilinear");
    time_crops(&b, 4000, 3000, FILTER_BILINEAR, "bilinear");
}
