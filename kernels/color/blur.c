#include "kernels/color/blur.h"

#include <string.h>

#include "kernels/cpu.h"
#include "kernels/pad.h"
#include "kernels/portable_math.h"

#define WHOLE (1U << 24)
#define GROUP 64 /* pixels that a kernel may take at once */

/* The weights may add up to one less than WHOLE, which takes up to 255 from a sum. */
static bool shortfall_matters(struct box_filter box)
{
    int near = 0;
    for (int curve = -510; curve < 514; curve++)
        near += (curve * box.outer + WHOLE / 2) % WHOLE < 255;
    return near > 0 && box.inner + 2 * box.outer != WHOLE;
}

/* The extended box of Gwosdek, Grewenig, Bruhn and Weickert (2011), rounded as Pillow rounds it. */
struct box_filter box_filter_for(float deviation)
{
    float variance = deviation * deviation / BOX_PASSES;
    float whole = (float)floor(((float)sqrt(12.0 * variance + 1) - 1.0) / 2), next = whole + 1;
    float radius =
        whole + (2 * whole + 1) * (whole * next - 3 * variance) / (6 * (variance - next * next));
    struct box_filter box = {.radius = (int)radius, .inner = (uint32_t)(WHOLE / (2 * radius + 1))};
    box.outer = (WHOLE - (2 * box.radius + 1) * box.inner) / 2;
    box.narrow = box.radius == 0 && !shortfall_matters(box);
    return box;
}

void gaussian_init(struct gaussian *gaussian, int size, double sigma)
{
    double heights[GAUSSIAN_LONGEST / 2 + 1] = {1}, total = 1;
    int radius = (int)fmin(5.5 * sigma + 0.5, (size - 1) / 2.0);
    for (int i = 1; i <= radius; i++) {
        heights[i] = portable_exp(-0.5 * (i / sigma) * (i / sigma));
        total += 2 * heights[i];
    }
    gaussian->radius = radius;
    for (int i = 0; i <= radius; i++)
        gaussian->weights[i] = (float)(heights[i] / total);
}

static void box_c(struct box_filter box, struct box_pass pass)
{
    ptrdiff_t far = (box.radius + 1) * pass.step;
    for (int y = 0; y < pass.height; y++)
        for (int x = 0; x < pass.width; x += GROUP) {
            const uint8_t *in = pass.in + y * pass.in_stride + x;
            uint16_t sums[GROUP] = {0};
            for (int k = -box.radius; k <= box.radius; k++)
                for (int i = 0; i < GROUP; i++)
                    sums[i] += in[i + k * pass.step];
            for (int i = 0; i < GROUP; i++)
                pass.out[y * pass.out_stride + x + i] =
                    box_level(box, sums[i], in[i - far] + in[i + far]);
        }
}

static void gaussian_down_c(const struct gaussian *gaussian, const uint8_t *const *rows, float *out,
                            int width)
{
    for (int x = 0; x < width; x++)
        out[x] = gaussian->weights[0] * (float)rows[0][x];
    for (int k = 1; k <= gaussian->radius; k++)
        for (int x = 0; x < width; x++)
            out[x] = gaussian_add(out[x], gaussian->weights[k], rows[-k][x], rows[k][x]);
}

static void gaussian_across_c(const struct gaussian *gaussian, const float *in, uint8_t *out,
                              int width)
{
    for (int x = 0; x < width; x += GROUP, in += GROUP) {
        float sums[GROUP];
        for (int i = 0; i < GROUP; i++)
            sums[i] = gaussian->weights[0] * in[i];
        for (int k = 1; k <= gaussian->radius; k++)
            for (int i = 0; i < GROUP; i++)
                sums[i] = gaussian_add(sums[i], gaussian->weights[k], in[i - k], in[i + k]);
        for (int i = 0; i < GROUP && x + i < width; i++)
            out[x + i] = (uint8_t)rintf(sums[i]);
    }
}

void blur_dsp_init(struct blur_dsp *dsp, unsigned cpu)
{
    *dsp = (struct blur_dsp){box_c, gaussian_down_c, gaussian_across_c};
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        blur_dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        blur_dsp_init_avx512(dsp);
#else
    (void)cpu;
#endif
}

/* The boxes go to and fro between two sheets: planes with a margin all round. Two rows share the
 * gap between them, into which a pass also runs on. */
struct sheets {
    int width, height, reach;
    ptrdiff_t stride;
    size_t size, origin; /* of one sheet, and where its first pixel lies */
};

static struct sheets lay_out(struct box_filter box, int width, int height)
{
    int reach = box.radius + 1;
    ptrdiff_t stride = (width + 2 * ((reach + 7) & ~7) + GROUP - 1) & -GROUP;
    return (struct sheets){.width = width,
                           .height = height,
                           .reach = reach,
                           .stride = stride,
                           .size = (size_t)(height + 2 * reach) * stride,
                           .origin = (size_t)reach * stride};
}

size_t box_blur_scratch_size(struct box_filter box, int width, int height)
{
    return 2 * lay_out(box, width, height).size;
}

static void repeat_sides(struct sheets sheets, uint8_t *first)
{
    for (int x = 0; x < sheets.reach; x += 8) {
        uint8_t *row = first;
        for (int y = 0; y < sheets.height; y++, row += sheets.stride) {
            memset(row - x - 8, row[0], 8);
            memset(row + sheets.width + x, row[sheets.width - 1], 8);
        }
    }
}

static void repeat_ends(struct sheets sheets, uint8_t *first)
{
    uint8_t *last = first + (sheets.height - 1) * sheets.stride;
    for (int k = 1; k <= sheets.reach; k++) {
        memcpy(first - k * sheets.stride, first, sheets.width);
        memcpy(last + k * sheets.stride, last, sheets.width);
    }
}

void box_blur(const struct blur_dsp *dsp, struct box_filter box, const struct planes *in,
              const struct planes *out, void *scratch)
{
    struct sheets sheets = lay_out(box, in->width, in->height);
    uint8_t *planes[2] = {(uint8_t *)scratch + sheets.origin,
                          (uint8_t *)scratch + sheets.size + sheets.origin};
    for (int c = 0; c < in->channels; c++) {
        for (int y = 0; y < in->height; y++)
            memcpy(planes[0] + y * sheets.stride, in->data[c] + y * in->stride, in->width);
        for (int i = 0; i < 2 * BOX_PASSES; i++) {
            bool across = i < BOX_PASSES, last = i == 2 * BOX_PASSES - 1;
            (across ? repeat_sides : repeat_ends)(sheets, planes[i % 2]);
            dsp->box(box, (struct box_pass){.in = planes[i % 2],
                                            .out = last ? out->data[c] : planes[1 - i % 2],
                                            .in_stride = sheets.stride,
                                            .out_stride = last ? out->stride : sheets.stride,
                                            .step = across ? 1 : sheets.stride,
                                            .width = in->width,
                                            .height = in->height});
        }
    }
}

#define MARGIN (GAUSSIAN_LONGEST / 2 + 1)

size_t gaussian_blur_scratch_size(int width)
{
    return (width + 2 * MARGIN + GROUP) * sizeof(float);
}

void gaussian_blur(const struct blur_dsp *dsp, const struct gaussian kernels[2],
                   const struct planes *in, const struct planes *out, void *scratch)
{
    const uint8_t *window[2 * MARGIN], **rows = window + MARGIN;
    float *line = (float *)scratch + MARGIN;
    int width = in->width, mirror = width > 1, down = kernels[1].radius;
    /* What a kernel reads beyond the row must not be a slow denormal. */
    memset(scratch, 0, gaussian_blur_scratch_size(width));
    for (int c = 0; c < in->channels; c++)
        for (int y = 0; y < in->height; y++) {
            for (int k = -down; k <= down; k++)
                rows[k] = in->data[c] + pad_source(y + k, in->height, PAD_REFLECT) * in->stride;
            dsp->gaussian_down(&kernels[1], rows, line, width);
            for (int k = 1; k <= kernels[0].radius; k++) {
                line[-k] = line[k * mirror];
                line[width - 1 + k] = line[width - 1 - k * mirror];
            }
            dsp->gaussian_across(&kernels[0], line, out->data[c] + y * out->stride, width);
        }
}
