/* Whole renders, against a resize that shares no code with them: one pass at a time, over the whole
 * image, with libm's sine. */
#include <math.h>
#include <stdlib.h>

#include "kernels/render.h"
#include "tests/unit/harness.h"
#include "tests/unit/kernels/inputs.h"

struct image {
    int width, height, channels;
    uint8_t *levels; /* [channel][y][x] */
};

static uint8_t *level_at(const struct image *image, int c, int y, int x)
{
    return image->levels + ((size_t)c * image->height + y) * image->width + x;
}

static double naive_filter(enum filter filter, double x)
{
    x = fabs(x);
    if (filter == FILTER_BILINEAR)
        return fmax(1 - x, 0);
    if (filter == FILTER_BICUBIC)
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? (((x - 5) * x + 8) * x - 4) / -2 : 0;
    double outer = x * M_PI, inner = x / 3 * M_PI;
    return x == 0 ? 1 : x < 3 ? sin(outer) / outer * (sin(inner) / inner) : 0;
}

static struct span naive_weights(enum filter filter, int in, int out, int index, double *weights)
{
    double scale = (double)in / out, stretch = fmax(scale, 1), centre = (index + 0.5) * scale;
    double reach = stretch * (filter == FILTER_BILINEAR ? 1 : filter == FILTER_BICUBIC ? 2 : 3);
    int first = (int)fmax(centre - reach + 0.5, 0), end = (int)fmin(centre + reach + 0.5, in);
    double total = 0;
    for (int i = first; i < end; i++)
        total += weights[i] = naive_filter(filter, (i - centre + 0.5) * (1 / stretch));
    for (int i = first; i < end; i++)
        weights[i] = round(weights[i] / total * 0x1p22);
    return (struct span){first, end - first};
}

static struct image naive_pass(struct image in, enum filter filter, bool vertical, int length)
{
    int in_length = vertical ? in.height : in.width, lines = vertical ? in.width : in.height;
    if (length == in_length)
        return in;
    struct image out = {vertical ? lines : length, vertical ? length : lines, in.channels,
                        harness_buffer((size_t)lines * length * in.channels, 1)};
    double *weights = harness_buffer(in_length * sizeof *weights, sizeof *weights);
    double scale = (double)in_length / length, position = scale / 2;
    for (int i = 0; i < length; i++) {
        struct span span = {(int)position, 1};
        weights[span.start] = 0x1p22;
        position += scale;
        if (filter != FILTER_NEAREST)
            span = naive_weights(filter, in_length, length, i, weights);
        for (int n = 0; n < lines * in.channels; n++) {
            int c = n / lines, line = n % lines;
            double sum = 0x1p21;
            for (int j = span.start; j < span.start + span.count; j++)
                sum += weights[j] * *level_at(&in, c, vertical ? j : line, vertical ? line : j);
            *level_at(&out, c, vertical ? i : line, vertical ? line : i) =
                sum < 0         ? 0
                : sum >= 0x1p30 ? 255
                                : (uint8_t)(sum / 0x1p22);
        }
    }
    return out;
}

static struct image naive_resize(struct image image, const struct geometry *g)
{
    int lost = g->in_height - g->height;
    if (lost > 0 && (g->resizer == RESIZER_PILLOW_12 ? g->in_height > 100 * g->in_width
                                                     : lost > 2 * (g->in_width - g->width)))
        image = naive_pass(image, g->filter, true, g->height);
    return naive_pass(naive_pass(image, g->filter, false, g->width), g->filter, true, g->height);
}

static void naive_store(const struct image *image, const struct geometry *g,
                        const struct store *store, void *out)
{
    size_t width = g->window.width, height = g->window.height;
    for (size_t n = 0; n < width * height * 3; n++) {
        int c = n % 3, x = n / 3 % width, y = n / 3 / width;
        int from_x = g->window.x + (g->flip_x ? (int)width - 1 - x : x);
        int from_y = g->window.y + (g->flip_y ? (int)height - 1 - y : y);
        uint32_t bits = store->bits[c][*level_at(image, c % image->channels, from_y, from_x)];
        size_t at = store->layout == LAYOUT_NHWC ? n : (c * height + y) * width + x;
        if (store->type == PIXEL_FLOAT32)
            ((uint32_t *)out)[at] = bits;
        else if (store->type == PIXEL_UINT8)
            ((uint8_t *)out)[at] = bits;
        else
            ((uint16_t *)out)[at] = bits;
    }
}

/* Each strip holds only the footprint, with noise after each row, and is spoilt after use. */
static void feed(struct render *render, const struct image *image, struct rect footprint)
{
    static const int heights[] = {1, 3, 8, 16, 32, MAX_SIDE};
    int most = heights[harness_between(0, 5)];
    most = most < footprint.height ? most : footprint.height;
    struct planes strip = {.stride = footprint.width + harness_between(0, 40),
                           .width = footprint.width,
                           .channels = image->channels};
    size_t size = (most - 1) * strip.stride + strip.width + ROW_SLACK;
    for (int c = 0; c < image->channels; c++)
        strip.data[c] = harness_buffer(size, 1);
    for (int y = 0; y < footprint.height; y += strip.height) {
        strip.height = harness_random() % 4 ? most : harness_between(1, most);
        if (strip.height > footprint.height - y)
            strip.height = footprint.height - y;
        for (int c = 0; c < image->channels; c++)
            for (int row = 0; row < strip.height; row++)
                memcpy(strip.data[c] + row * strip.stride,
                       level_at(image, c, footprint.y + y + row, footprint.x), strip.width);
        render_rows(render, &strip);
        for (int c = 0; c < image->channels; c++)
            harness_fill(strip.data[c], size);
    }
}

static void *render_image(unsigned cpu, const struct image *image, const struct geometry *g,
                          const struct store *store)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    struct rect footprint = geometry_footprint(g);
    ck_assert(footprint.x >= 0 && footprint.x + footprint.width <= g->in_width &&
              footprint.y >= 0 && footprint.y + footprint.height <= g->in_height);
    size_t size = pixel_size(store->type);
    void *out = harness_buffer(size * 3 * g->window.width * g->window.height,
                               harness_random() & 1 ? 64 : size);
    void *scratch = harness_buffer(render_size(g, image->channels), 64);
    feed(render_begin(scratch, &dsp, g, image->channels, store, out), image, footprint);
    return out;
}

static const struct store *random_store(void)
{
    static struct store stores[16];
    static bool made;
    float table[3][256];
    imagenet_table(table);
    for (int i = 0; !made && i < 16; i++)
        store_init(&stores[i], i / 4, i / 2 % 2, i / 4 == PIXEL_UINT8 ? NULL : *table, i % 2);
    made = true;
    return &stores[harness_between(0, 15)];
}

/* Draws the window, the flips, the channels, the format and the strips. */
static void check(unsigned cpu, int in_width, int in_height, int width, int height,
                  enum filter filter)
{
    struct span x = random_span(width), y = random_span(height);
    struct geometry g = {in_width,
                         in_height,
                         width,
                         height,
                         filter,
                         {x.start, y.start, x.count, y.count},
                         harness_random() & 1,
                         harness_random() & 1,
                         harness_random() & 1 ? RESIZER_PILLOW_12 : RESIZER_PILLOW_13};
    const struct store *store = random_store();
    struct image image = {in_width, in_height, harness_random() % 3 ? 3 : 1, NULL};
    image.levels = random_levels((size_t)in_width * in_height * image.channels);
    size_t size = pixel_size(store->type) * 3 * x.count * y.count;
    void *expected = harness_buffer(size, 4), *actual = render_image(cpu, &image, &g, store);
    struct image resized = naive_resize(image, &g);
    naive_store(&resized, &g, store, expected);
    ASSERT_SAME_BYTES(
        expected, actual, size,
        "%dx%dx%d to %dx%d, filter %d, window %dx%d+%d+%d, flips %d %d, type %d, layout %d",
        in_width, in_height, image.channels, width, height, filter, x.count, y.count, x.start,
        y.start, g.flip_x, g.flip_y, store->type, store->layout);
    harness_release();
}

KERNEL_TEST(render, random_sizes)
{
    for (int round = 0; round < 1200; round++) {
        int in_width = random_side(200), in_height = random_side(200);
        check(cpu, in_width, in_height, harness_random() % 6 ? random_side(100) : in_width,
              harness_random() % 6 ? random_side(100) : in_height, round % 4);
    }
}

KERNEL_TEST(render, training_sizes)
{
    for (int round = 0; round < 16; round++)
        check(cpu, harness_between(100, 500), harness_between(100, 375), 224, 224, round % 4);
    for (int round = 0; round < 64; round++)
        check(cpu, harness_between(20, 90), harness_between(20, 90), 64, 32, round % 4);
}

KERNEL_TEST(render, order_of_passes)
{
    for (int lost_x = -2; lost_x <= 3; lost_x++)
        for (int lost_y = -2; lost_y <= 7; lost_y++)
            check(cpu, 30 + lost_x, 30 + lost_y, 30, 30, FILTER_BICUBIC);
}

KERNEL_TEST(render, extreme_ratios)
{
    static const int sizes[][4] = {
        {1, 1, 1, 1},        {1, 1, 70, 70},      {MAX_SIDE, 1, 1, 2}, {1, MAX_SIDE, 2, 1},
        {2, 1, MAX_SIDE, 1}, {1, 2, 1, MAX_SIDE}, {9000, 2, 20, 300},  {3, 9000, 40, 20},
        {400, 700, 2, 3},    {5, 1270, 3, 10},    {5, 1280, 3, 10},    {5, 1290, 3, 30},
    };
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (enum filter filter = 0; filter <= FILTER_LANCZOS; filter++)
            check(cpu, sizes[i][0], sizes[i][1], sizes[i][2], sizes[i][3], filter);
}

/* FNV-1a digests of Pillow 13.0's own output for the image below, in the order of enum filter. */
KERNEL_TEST(render, equals_pillow)
{
    static const struct {
        int width, height;
        uint32_t digests[4];
    } cases[] = {
        {57, 57, {0xf101d383, 0x6714b21f, 0xdec26b02, 0x9a196bff}},
        {117, 33, {0x94d1bdc5, 0x94426407, 0xedf03128, 0x5db86280}},
        {189, 141, {0xfb8d2e4b, 0xbf01c00b, 0x3395c9f3, 0x7e2442cb}},
        {9, 7, {0xbad786e7, 0x07bace99, 0x04865b89, 0x40a68551}},
    };
    struct image image = {126, 94, 3, harness_buffer(126 * 94 * 3, 1)};
    for (uint32_t i = 0; i < 126 * 94 * 3; i++)
        image.levels[i] = i * i * 2654435761u >> 24;
    struct store store;
    store_init(&store, PIXEL_UINT8, LAYOUT_NHWC, NULL, false);
    for (size_t i = 0; i < 4 * sizeof cases / sizeof *cases; i++) {
        int width = cases[i / 4].width, height = cases[i / 4].height;
        struct geometry g = {
            126, 94, width, height, i % 4, {0, 0, width, height}, false, false, RESIZER_PILLOW_13};
        const uint8_t *out = render_image(cpu, &image, &g, &store);
        uint32_t digest = 2166136261;
        for (int n = 0; n < width * height * 3; n++)
            digest = (digest ^ out[n]) * 16777619;
        ck_assert_msg(digest == cases[i / 4].digests[i % 4], "%dx%d, filter %d", width, height,
                      g.filter);
    }
}

KERNEL_TEST(render, footprint_is_tight)
{
    struct geometry g = {
        400, 300, 400, 300, FILTER_LANCZOS, {7, 9, 20, 30}, true, true, RESIZER_PILLOW_13};
    struct rect footprint = geometry_footprint(&g);
    ck_assert_mem_eq(&footprint, &g.window, sizeof footprint);
    g = (struct geometry){
        400, 300, 200, 75, FILTER_BILINEAR, {10, 10, 20, 30}, false, false, RESIZER_PILLOW_13};
    footprint = geometry_footprint(&g);
    ck_assert_mem_eq(&footprint, (&(struct rect){19, 38, 42, 124}), sizeof footprint);
}

KERNEL_TEST(render, scratch_is_bounded)
{
    struct geometry g = {
        500, 375, 224, 224, FILTER_BILINEAR, {0, 0, 224, 224}, true, false, RESIZER_PILLOW_13};
    ck_assert_uint_le(render_size(&g, 3), 80 << 10);
    for (int round = 0; round < 20000; round++) {
        g = (struct geometry){random_side(MAX_SIDE),
                              random_side(MAX_SIDE),
                              random_side(1 << harness_between(0, 15)),
                              random_side(1 << harness_between(0, 15)),
                              FILTER_LANCZOS,
                              {0},
                              true,
                              false,
                              RESIZER_PILLOW_13};
        g.window = (struct rect){0, 0, g.width, g.height};
        if (render_size(&g, 3) > 80 << 20)
            ck_abort_msg("%dx%d to %dx%d", g.in_width, g.in_height, g.width, g.height);
    }
}
