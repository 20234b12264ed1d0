/* CoarseDropout and GridDropout.
 *
 * CoarseDropout draws the number of holes, and then all their heights, widths, tops and lefts.
 * GridDropout draws its unit, a permutation of its rows' heights and one of its columns' widths,
 * and then all the holes' offsets down and all across. For a random fill, each hole in turn then
 * draws the key of a uniform field, whose elements go to its channels one after the other. */
#include "daemon/pipeline/ops/albumentations/arguments.h"
#include "kernels/noise/noise.h"

#define MAX_HOLES 65536
#define NOISE_RUN 256

struct dropout {
    struct noise_dsp noise;
    Albumentations__HoleFill hole_fill;
    struct border border;
    bool gray;

    int count[2];
    double height[2], width[2];

    double ratio;
    bool random_offset;
    int unit[2];
    int cells[2], shift[2]; /* rows and columns; across and down */
};

static int read_fill(struct dropout *dropout, Albumentations__HoleFill hole_fill,
                     const Albumentations__Outside *outside, const struct outlook *outlook,
                     struct error *err)
{
    noise_dsp_init(&dropout->noise, outlook->planning->cpu);
    dropout->hole_fill = hole_fill;
    dropout->gray = outlook->gray;
    return read_outside(&dropout->border, outside, outlook, err);
}

static void random_levels(const struct dropout *dropout, uint64_t key, uint64_t first, int count,
                          uint8_t *levels)
{
    float shares[NOISE_RUN];
    for (int done = 0; done < count; done += NOISE_RUN) {
        int run = MIN(count - done, NOISE_RUN);
        dropout->noise.uniform(key, first + done, run, shares);
        for (int i = 0; i < run; i++)
            levels[done + i] = (uint8_t)(shares[i] * 256);
    }
}

static void blank(const struct dropout *dropout, const struct planes *hole, struct draws *draws)
{
    uint64_t key = dropout->hole_fill ? draw_bits(draws) : 0;
    uint8_t fill[3];
    memcpy(fill, dropout->border.fill, sizeof fill);
    if (dropout->hole_fill == ALBUMENTATIONS__HOLE_FILL__FILL_RANDOM_UNIFORM)
        random_levels(dropout, key, 0, 3, fill);
    for (int c = 0; c < 3; c++) {
        uint64_t channel = dropout->gray ? 0 : c;
        for (int y = 0; y < hole->height; y++) {
            uint8_t *row = hole->data[c] + y * hole->stride;
            if (dropout->hole_fill == ALBUMENTATIONS__HOLE_FILL__FILL_RANDOM)
                random_levels(dropout, key, (channel * hole->height + y) * hole->width, hole->width,
                              row);
            else
                memset(row, fill[channel], hole->width);
        }
    }
}

static int make_holes(const struct dropout *dropout, struct canvas *canvas,
                      const struct rect *holes, size_t count, struct draws *draws,
                      struct error *err)
{
    struct planes image;
    if (canvas_pixels(canvas, &image, err) < 0)
        return -1;
    for (const struct rect *hole = holes; hole < holes + count; hole++) {
        struct planes part = planes_part(image, *hole);
        blank(dropout, &part, draws);
        canvas_moved(canvas, (struct motion){.kind = MOTION_HOLE,
                                             .from = canvas_size(canvas),
                                             .to = canvas_size(canvas),
                                             .area = *hole,
                                             .fills_masks = dropout->border.fills_masks,
                                             .mask_fill = dropout->border.mask_fill});
    }
    return 0;
}

static int prepare_coarse(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct dropout *dropout = op;
    const Albumentations__CoarseDropout *given = message;
    *dropout = (struct dropout){.count = {1, 2}, .height = {0.1, 0.2}, .width = {0.1, 0.2}};
    if (op_whole_range(dropout->count, "num_holes_range", given->num_holes_range,
                       given->n_num_holes_range, 1, MAX_HOLES, err) < 0 ||
        OP_RANGE(dropout->height, given, hole_height_range, 0, LARGEST_PARAMETER, err) < 0 ||
        OP_RANGE(dropout->width, given, hole_width_range, 0, LARGEST_PARAMETER, err) < 0)
        return -1;
    return read_fill(dropout, given->hole_fill, given->outside, outlook, err);
}

static int draw_side(const struct dropout *dropout, const double range[2], int side,
                     struct draws *draws)
{
    if (dropout->height[1] >= 1)
        return (int)draw_between(draws, (int)MIN(range[0], side), (int)MIN(range[1], side));
    double share = draw_within(draws, range);
    return (int)(side * MIN(share, 1));
}

static int apply_coarse(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct dropout *dropout = op;
    struct size size = canvas_size(canvas);
    size_t count = draw_between(draws, dropout->count[0], dropout->count[1]);
    struct rect *holes = arena_alloc(canvas->arena, count * sizeof(*holes), err);
    if (!holes)
        return -1;
    for (size_t i = 0; i < count; i++)
        holes[i].height = draw_side(dropout, dropout->height, size.height, draws);
    for (size_t i = 0; i < count; i++)
        holes[i].width = draw_side(dropout, dropout->width, size.width, draws);
    for (size_t i = 0; i < count; i++)
        holes[i].y = (int)draw_between(draws, 0, size.height - holes[i].height);
    for (size_t i = 0; i < count; i++)
        holes[i].x = (int)draw_between(draws, 0, size.width - holes[i].width);
    return make_holes(dropout, canvas, holes, count, draws, err);
}

static int prepare_grid(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct dropout *dropout = op;
    const Albumentations__GridDropout *given = message;
    dropout->ratio = given->share_case ? given->ratio : 0.5;
    dropout->random_offset = !given->offset_case || given->random_offset;
    if (op_within("ratio", dropout->ratio, 0, 1, err) < 0 ||
        op_whole_range(dropout->unit, "unit_size_range", given->unit_size_range,
                       given->n_unit_size_range, 2, MAX_SIDE, err) < 0 ||
        op_pair(dropout->cells, "holes_number_xy", given->holes_number_xy, given->n_holes_number_xy,
                1, MAX_SIDE, err) < 0 ||
        op_pair(dropout->shift, "shift_xy", given->shift_xy, given->n_shift_xy, 0, MAX_SIDE, err) <
            0)
        return -1;
    return read_fill(dropout, given->hole_fill, given->outside, outlook, err);
}

/* The cells of a grid along one side. */
struct cells {
    int side, count;
    int *edges; /* one more than there are cells */
};

/* The cells differ by a pixel at most, and the longer ones lie anywhere. */
static int split(struct cells *cells, int wanted, int unit, struct arena *arena,
                 struct draws *draws, struct error *err)
{
    int side = cells->side;
    int count = wanted ? MIN(wanted, side) : MAX(side / (unit ? unit : MAX(side / 10, 2)), 1);
    int *edges = arena_alloc(arena, (count + 1) * sizeof(*edges), err);
    if (!edges)
        return -1;
    draw_permutation(draws, edges + 1, count);
    edges[0] = 0;
    for (int i = 1; i <= count; i++)
        edges[i] = edges[i - 1] + side / count + (edges[i] < side % count);
    *cells = (struct cells){side, count, edges};
    return 0;
}

/* Gives a hole its place and length along one side. */
static void place(const struct dropout *dropout, const struct cells *cells, int index, int shift,
                  struct draws *draws, int *start, int *length)
{
    int cell = cells->edges[index + 1] - cells->edges[index];
    *length = (int)MIN(MAX(cell * dropout->ratio, 1), cell - 1);
    int offset = dropout->random_offset ? (int)draw_between(draws, 0, cell - *length) : shift;
    *start = MIN(cells->edges[index] + offset, cells->side - *length);
}

static int apply_grid(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct dropout *dropout = op;
    struct cells rows = {.side = canvas_size(canvas).height};
    struct cells columns = {.side = canvas_size(canvas).width};
    int unit = dropout->unit[0];
    if (unit && !dropout->cells[0])
        unit += (int)draw_below(draws, dropout->unit[1] - unit);
    if (split(&rows, dropout->cells[0], unit, canvas->arena, draws, err) < 0 ||
        split(&columns, dropout->cells[1], unit, canvas->arena, draws, err) < 0)
        return -1;
    size_t count = (size_t)rows.count * columns.count;
    struct rect *holes = arena_alloc(canvas->arena, count * sizeof(*holes), err);
    if (!holes)
        return -1;
    for (size_t i = 0; i < count; i++)
        place(dropout, &rows, (int)(i / columns.count), dropout->shift[1], draws, &holes[i].y,
              &holes[i].height);
    for (size_t i = 0; i < count; i++)
        place(dropout, &columns, (int)(i % columns.count), dropout->shift[0], draws, &holes[i].x,
              &holes[i].width);
    return make_holes(dropout, canvas, holes, count, draws, err);
}

OPERATION(albumentations__coarse_dropout, .size = sizeof(struct dropout), .random = true,
          .prepare = prepare_coarse, .apply = apply_coarse);
OPERATION(albumentations__grid_dropout, .size = sizeof(struct dropout), .random = true,
          .prepare = prepare_grid, .apply = apply_grid);
