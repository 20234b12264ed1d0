/* ElasticTransform: moves each pixel by blurred noise. Draws the key of a uniform field for the
 * shifts across, and then one for those down. Pixel (x, y) has element y * width + x. */
#include "daemon/pipeline/ops/warp/warper.h"
#include "kernels/noise/noise.h"
#include "kernels/portable_math.h"
#include "kernels/warp/sums.h"
#include "proto/ops/warps.pb-c.h"

#define MAX_SIGMA 100
#define MAX_TAPS (8 * MAX_SIGMA + 1)

/* Of one field. Its own sigma sets the reach, and each sigma the shape along its axis. */
struct smoothing {
    int reach;
    float across[MAX_TAPS], down[MAX_TAPS]; /* `down` includes alpha */
};

struct elastic {
    struct warper warper;
    struct noise_dsp noise;
    struct sums_dsp sums;
    struct smoothing fields[2];
};

static void weigh(float *weights, int reach, double sigma, double total)
{
    double bell[MAX_TAPS], sum = 0;
    for (int i = -reach; i <= reach; i++)
        sum += bell[reach + i] = i ? portable_exp(fmax(-0.5 * i * i / (sigma * sigma), -60)) : 1;
    for (int i = -reach; i <= reach; i++)
        weights[reach + i] = (float)(bell[reach + i] / sum * total);
}

static int read_pair(double pair[2], const char *name, const double *values, size_t count,
                     double least, double most, struct error *err)
{
    if (count > 2)
        return error_set(err, ERROR_ARGUMENT, "%s must be one number or two", name);
    for (size_t i = 0; count && i < 2; i++)
        if (op_within(name, pair[i] = values[i % count], least, most, err) < 0)
            return -1;
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct elastic *elastic = op;
    const Pb__ElasticTransform *given = message;
    double alpha[] = {50, 50}, sigma[] = {5, 5};
    if (read_pair(alpha, "alpha", given->alpha, given->n_alpha, -1e6, 1e6, err) < 0 ||
        read_pair(sigma, "sigma", given->sigma, given->n_sigma, 0, MAX_SIGMA, err) < 0)
        return -1;
    if ((sigma[0] == 0) != (sigma[1] == 0))
        return error_set(err, ERROR_ARGUMENT, "sigma must be 0 both ways or neither");
    for (int axis = 0; axis < 2; axis++) {
        struct smoothing *field = &elastic->fields[axis];
        field->reach = (int)(8 * sigma[axis] + 1) / 2;
        weigh(field->across, field->reach, sigma[0], 1);
        weigh(field->down, field->reach, sigma[1], alpha[axis]);
    }
    noise_dsp_init(&elastic->noise, outlook->planning->cpu);
    sums_dsp_init(&elastic->sums, outlook->planning->cpu);
    elastic->warper.fills_masks = given->masks_case;
    elastic->warper.mask_fill = given->mask_fill;
    return warper_init(&elastic->warper, given->interpolation, given->fill, given->n_fill, true,
                       outlook, err);
}

/* Mirrors `count` items of `length` floats, which start at `first`, into `reach` more at each end.
 */
static void reflect(float *first, int count, ptrdiff_t length, int reach)
{
    for (int i = 1; i <= reach; i++) {
        int ends[] = {-i, count - 1 + i};
        for (int end = 0; end < 2; end++)
            memcpy(first + ends[end] * length,
                   first + pad_source(ends[end], count, PAD_REFLECT) * length,
                   length * sizeof(float));
    }
}

static int make_shifts(const struct elastic *elastic, const struct smoothing *field, uint64_t key,
                       struct canvas *canvas, float *shifts, struct error *err)
{
    int height = canvas_size(canvas).height, reach = field->reach, taps = 2 * reach + 1;
    size_t width = canvas_size(canvas).width, padded = (height + 2 * reach) * width;
    struct arena_mark mark = canvas->arena->top;
    float *rows = arena_alloc(canvas->arena, (padded + width + 2 * reach) * sizeof(float), err);
    if (!rows)
        return -1;
    float *line = rows + padded;
    for (int y = 0; y < height; y++) {
        elastic->noise.uniform(key, y * width, width, line + reach);
        for (size_t x = 0; x < width; x++)
            line[reach + x] -= 0.5f;
        reflect(line + reach, (int)width, 1, reach);
        elastic->sums.convolve(line, 1, field->across, taps, rows + (reach + y) * width, width);
    }
    reflect(rows + reach * width, height, (ptrdiff_t)width, reach);
    elastic->sums.convolve(rows, width, field->down, taps, shifts, height * width);
    arena_rewind(canvas->arena, mark);
    return 0;
}

/* torchvision takes a point to a pixel, and moves that against its own shift. */
static struct point move_point(const void *context, struct point point)
{
    const struct warped *warped = context;
    int x = (int)fmin(fmax(point.x, 0), warped->from.width - 1);
    int y = (int)fmin(fmax(point.y, 0), warped->from.height - 1);
    size_t place = (size_t)y * warped->from.width + x;
    return (struct point){(double)x - warped->map.shifts[0][place],
                          (double)y - warped->map.shifts[1][place]};
}

static struct box move_box(const void *context, struct box box)
{
    struct box hull = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        struct point point = {ceil(corner & 1 ? box.right : box.left),
                              ceil(corner & 2 ? box.bottom : box.top)};
        point = move_point(context, point);
        hull = (struct box){fmin(hull.left, point.x), fmin(hull.top, point.y),
                            fmax(hull.right, point.x), fmax(hull.bottom, point.y)};
    }
    return hull;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct elastic *elastic = op;
    struct size size = canvas_size(canvas);
    struct warped warped = {.warper = &elastic->warper, .from = size, .to = size};
    for (int axis = 0; axis < 2; axis++) {
        float *shifts =
            arena_alloc(canvas->arena, (uint64_t)size.width * size.height * sizeof(float), err);
        if (!shifts ||
            make_shifts(elastic, &elastic->fields[axis], draw_bits(draws), canvas, shifts, err) < 0)
            return -1;
        warped.map.shifts[axis] = shifts;
    }
    if (warper_paint(&elastic->warper, canvas, &warped.map, size, err) < 0)
        return -1;
    warper_report(&warped, canvas, (struct warp){.move_point = move_point, .move_box = move_box});
    return 0;
}

OPERATION(pb__elastic_transform, .size = sizeof(struct elastic), .random = true, .prepare = prepare,
          .apply = apply);
