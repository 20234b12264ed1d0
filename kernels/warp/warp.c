#include "kernels/warp/warp.h"

#include <string.h>
#include <sys/param.h>

#define ONE 65536 /* in fixed point */

/* A walk over the output, row after row. */
struct walk {
    const struct warp_dsp *dsp;
    const struct warp_map *map;
    enum warp_rule rule;
    struct lattice lattice;
    int width;
    struct warp_steps steps;
    double next[2];
};

static uint32_t to_fixed(double value)
{
    return (uint32_t)(int64_t)floor(value * ONE + 0.5);
}

static bool fits_fixed(const struct projection *projection, int width, int height)
{
    for (int corner = 0; corner < 4; corner++) {
        double x = corner & 1 ? width : 0, y = corner & 2 ? height : 0;
        project_point(projection, &x, &y);
        if (!(fabs(x) < 32768 && fabs(y) < 32768))
            return false;
    }
    return true;
}

struct warp_steps warp_choose_steps(enum warp_rule rule, const struct warp_map *map, int width,
                                    int height)
{
    const struct projection *projection = &map->projection;
    struct warp_steps steps = {.stepping = STEPPING_NONE};
    if (rule != WARP_NEAREST || map->shifts[0] || !projection_is_affine(projection))
        return steps;
    bool upright = projection->m[1] == 0 && projection->m[3] == 0;
    steps.stepping =
        !upright && fits_fixed(projection, width, height) ? STEPPING_FIXED : STEPPING_DOUBLES;
    for (int axis = 0; axis < 2; axis++) {
        const double *m = projection->m + 3 * axis;
        steps.row_start[axis] = m[2] + m[1] * 0.5 + m[0] * 0.5;
        if (steps.stepping == STEPPING_FIXED) {
            steps.fixed_start[axis] = to_fixed(m[2] + m[0] * 0.5 + m[1] * 0.5);
            steps.fixed_right[axis] = to_fixed(m[0]);
            steps.fixed_down[axis] = to_fixed(m[1]);
        }
    }
    return steps;
}

static void sum_doubles(struct walk *walk, int x, int count, struct spots *spots)
{
    const double *m = walk->map->projection.m;
    if (x == 0) {
        memcpy(walk->next, walk->steps.row_start, sizeof(walk->next));
        walk->steps.row_start[0] += m[1];
        walk->steps.row_start[1] += m[4];
    }
    double across = walk->next[0], down = walk->next[1], right = m[0], sink = m[3];
    for (int i = 0; i < count; i++) {
        spots->x[i] = across;
        spots->y[i] = down;
        across += right;
        down += sink;
    }
    walk->next[0] = across;
    walk->next[1] = down;
}

static void add_shifts(const struct walk *walk, int x, int y, int count, struct spots *spots)
{
    const float *across = walk->map->shifts[0] + (size_t)y * walk->width + x;
    const float *down = walk->map->shifts[1] + (size_t)y * walk->width + x;
    for (int i = 0; i < count; i++) {
        spots->x[i] = x + i + 0.5 + across[i];
        spots->y[i] = y + 0.5 + down[i];
    }
}

static void locate_run(struct walk *walk, int x, int y, int count, struct spots *spots)
{
    if (walk->steps.stepping == STEPPING_FIXED) {
        uint32_t start[2] = {warp_fixed_at(&walk->steps, 0, x, y),
                             warp_fixed_at(&walk->steps, 1, x, y)};
        walk->dsp->locate_fixed(&walk->lattice, start, walk->steps.fixed_right, count, spots);
        return;
    }
    if (walk->steps.stepping == STEPPING_DOUBLES)
        sum_doubles(walk, x, count, spots);
    else if (walk->map->shifts[0])
        add_shifts(walk, x, y, count, spots);
    else
        walk->dsp->project(&walk->map->projection, x, y, count, spots);
    walk->dsp->locate(walk->rule, &walk->lattice, count, spots);
}

static bool is_small_integer(double value)
{
    return fabs(value) <= 2 * MAX_SIDE && value == floor(value);
}

bool warp_only_shifts(const struct warp_map *map)
{
    const double *m = map->projection.m;
    return !map->shifts[0] && projection_is_affine(&map->projection) && m[0] == 1 && m[1] == 0 &&
           m[3] == 0 && m[4] == 1 && is_small_integer(m[2]) && is_small_integer(m[5]);
}

/* Whether row `y` is a copy of the input from (*left, *top) on. That is so for all rows or none. */
static bool row_is_copy(const struct walk *walk, int y, int *left, int *top)
{
    const double *m = walk->map->projection.m;
    if (walk->steps.stepping == STEPPING_FIXED) {
        *left = (int32_t)warp_fixed_at(&walk->steps, 0, 0, y) >> 16;
        *top = (int32_t)warp_fixed_at(&walk->steps, 1, 0, y) >> 16;
        return walk->steps.fixed_right[0] == ONE && walk->steps.fixed_right[1] == 0;
    }
    if (!warp_only_shifts(walk->map))
        return false;
    *left = (int)m[2];
    *top = (int)m[5] + y;
    return true;
}

static bool copy_rows(const struct walk *walk, const uint8_t fill[3], const struct planes *in,
                      const struct planes *out)
{
    for (int y = 0, left, top; y < out->height; y++) {
        if (!row_is_copy(walk, y, &left, &top))
            return false;
        int begin = MIN(MAX(-left, 0), out->width), end = MIN(in->width - left, out->width);
        if (top < 0 || top >= in->height || end < begin)
            end = begin;
        for (int c = 0; c < 3; c++) {
            uint8_t *row = out->data[c] + y * out->stride;
            memset(row, fill[c], begin);
            if (end > begin)
                memcpy(row + begin, in->data[c] + top * in->stride + (left + begin), end - begin);
            memset(row + end, fill[c], out->width - end);
        }
    }
    return true;
}

size_t warp_scratch_size(int width, int height)
{
    uint64_t places = (uint64_t)(width + 2 * WARP_MARGIN) * (height + 2 * WARP_MARGIN) + 1;
    return places > INT32_MAX ? 0 : places * sizeof(uint32_t);
}

static void make_margins(uint32_t *pixels, const struct lattice *lattice, bool black)
{
    ptrdiff_t stride = lattice->stride;
    for (int y = 0; y < lattice->height; y++) {
        uint32_t *first = pixels + lattice->origin + y * stride, *last = first + lattice->width - 1;
        for (int i = 1; i <= WARP_MARGIN; i++) {
            first[-i] = black ? 0 : *first;
            last[i] = black ? 0 : *last;
        }
    }
    uint32_t *top = pixels + WARP_MARGIN * stride, *bottom = top + (lattice->height - 1) * stride;
    for (int i = 1; i <= WARP_MARGIN; i++) {
        for (int x = 0; x < stride; x++) {
            top[x - i * stride] = black ? 0 : top[x];
            bottom[x + i * stride] = black ? 0 : bottom[x];
        }
    }
}

static struct quads make_quads(const struct warp_style *style, const struct planes *in,
                               uint32_t *scratch)
{
    int stride = in->width + 2 * WARP_MARGIN;
    struct lattice lattice = {in->width, in->height, stride, WARP_MARGIN * (stride + 1)};
    uint32_t *pixels = scratch + 1;
    const uint8_t *fill = style->fill;
    style->dsp.pack((const uint8_t *[]){fill, fill + 1, fill + 2}, 1, pixels + WARP_OUTSIDE);
    for (ptrdiff_t y = 0; y < in->height; y++) {
        const uint8_t *rows[3];
        for (int c = 0; c < 3; c++)
            rows[c] = in->data[c] + y * in->stride;
        style->dsp.pack(rows, in->width, pixels + lattice.origin + y * stride);
    }
    make_margins(pixels, &lattice, warp_by_grid(style->rule));
    return (struct quads){pixels, lattice, style->fades};
}

void warp_image(const struct warp_style *style, const struct warp_map *map, const struct planes *in,
                const struct planes *out, void *scratch)
{
    struct walk walk = {.dsp = &style->dsp, .map = map, .rule = style->rule, .width = out->width};
    walk.steps = warp_choose_steps(style->rule, map, out->width, out->height);
    if (copy_rows(&walk, style->fill, in, out))
        return;
    struct quads quads = make_quads(style, in, scratch);
    walk.lattice = quads.lattice;
    struct spots spots = {0};
    alignas(32) uint32_t sampled[WARP_RUN + ROW_SLACK] = {0};
    alignas(32) uint8_t levels[3][WARP_RUN + ROW_SLACK];
    for (int y = 0; y < out->height; y++) {
        for (int x = 0; x < out->width; x += WARP_RUN) {
            int count = MIN(out->width - x, WARP_RUN);
            locate_run(&walk, x, y, count, &spots);
            style->dsp.sample[style->rule](&quads, &spots, count, sampled);
            style->dsp.split_rgbx((uint8_t *)sampled, count, levels[0], levels[1], levels[2]);
            for (int c = 0; c < 3; c++)
                memcpy(out->data[c] + y * out->stride + x, levels[c], count);
        }
    }
}

void warp_mask_row(const struct warp_dsp *dsp, const struct warp_map *map,
                   const struct lattice *from, int y, int width, int32_t *places)
{
    struct walk walk = {
        .dsp = dsp, .map = map, .rule = WARP_GRID_NEAREST, .lattice = *from, .width = width};
    struct spots spots = {0};
    for (int x = 0; x < width; x += WARP_RUN) {
        int count = MIN(width - x, WARP_RUN);
        locate_run(&walk, x, y, count, &spots);
        memcpy(places + x, spots.place, count * sizeof(*places));
    }
}
