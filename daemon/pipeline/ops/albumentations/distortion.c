/* GridDistortion and OpticalDistortion. The first draws num_steps + 1 stretches across and then as
 * many down, and the second its one coefficient.
 *
 * Their maps have no inverse. Albumentations paints each box or keypoint on a mask, warps that, and
 * looks where the paint went; a search of the map comes to the same. */
#include <math.h>

#include "daemon/pipeline/ops/albumentations/remapping.h"

#define MAX_GRID_STEPS 1024

#define LOST ((struct point){NAN, NAN})

struct distortion {
    struct remapping remapping;
    double limit[2];
    bool direct_keypoints;
    int steps;
    bool normalized, fisheye;
};

struct extent {
    float least, most;
};

struct distortion_map {
    struct map map;
    struct extent *reach; /* of each row's `ys`, if there are targets */

    float *columns, *rows; /* a grid's */

    /* A lens takes a pixel at d from `middle` from d (1 + k1 r^2 + k2 r^4) beyond the image's own,
     * where r is the length of d over `unit`. */
    struct point middle, unit;
    double k1, k2;
};

/* Finds the places of row `y`, unless it takes nothing from near input rows `top` to `bottom`. */
static bool find_row_near(const struct distortion_map *map, int y, int top, int bottom)
{
    if (map->reach[y].most < (float)top - 1 || map->reach[y].least > (float)bottom + 1)
        return false;
    map->map.find_row(&map->map, y, CV_NEAREST);
    return true;
}

static int pixel_of(double place, int side)
{
    return (int)MIN(MAX(place, 0), side - 1);
}

/* Both ends of the painted box, and of the result, are pixels that it includes. */
static struct box move_box(const void *context, struct box box)
{
    const struct map *map = context;
    struct size size = map->from;
    int left = pixel_of(rint(box.left), size.width), top = pixel_of(rint(box.top), size.height);
    int right = pixel_of(rint(box.right), size.width);
    int bottom = pixel_of(rint(box.bottom), size.height);
    struct box found = {size.width, size.height, -1, -1};
    for (int y = 0; y < size.height; y++) {
        if (!find_row_near(context, y, top, bottom))
            continue;
        for (int x = 0; x < size.width; x++) {
            int column = cv_nearest(map->xs[x]), row = cv_nearest(map->ys[x]);
            if (column >= left && column <= right && row >= top && row <= bottom)
                found = (struct box){MIN(found.left, x), MIN(found.top, y), MAX(found.right, x), y};
        }
    }
    return found.right < 0 ? box : found;
}

/* The first output that shows the keypoint's pixel or one of its four neighbours. */
static struct point move_point_by_mask(const void *context, struct point point)
{
    const struct map *map = context;
    struct size size = map->from;
    int column = pixel_of(rint(point.x), size.width), row = pixel_of(rint(point.y), size.height);
    if (column != rint(point.x) || row != rint(point.y))
        return LOST;
    for (int y = 0; y < size.height; y++) {
        if (!find_row_near(context, y, row - 1, row + 1))
            continue;
        for (int x = 0; x < size.width; x++) {
            int across = cv_nearest(map->xs[x]), down = cv_nearest(map->ys[x]);
            if (abs(across - column) + abs(down - row) <= 1 && across >= 0 && across < size.width &&
                down >= 0 && down < size.height)
                return (struct point){x, y};
        }
    }
    return LOST;
}

static bool has_tap(float place, int pixel, int side)
{
    return place >= 0 && place < (float)side && ((int)place == pixel || (int)place + 1 == pixel);
}

/* Each output that has the keypoint's pixel among its four taps takes over from the one before, if
 * its place is nearer to the pixel than that output itself is. */
static struct point move_point_directly(const void *context, struct point point)
{
    const struct map *map = context;
    struct size size = map->from;
    int column = pixel_of(point.x, size.width), row = pixel_of(point.y, size.height);
    struct point found = {0, 0};
    for (int y = 0; y < size.height; y++) {
        if (!find_row_near(context, y, row, row))
            continue;
        for (int x = 0; x < size.width; x++) {
            if (!has_tap(map->xs[x], column, size.width) || !has_tap(map->ys[x], row, size.height))
                continue;
            float distance = fabsf((float)column - map->xs[x]) + fabsf((float)row - map->ys[x]);
            if (found.x == 0 || distance < fabs(column - found.x) + fabs(row - found.y))
                found = (struct point){x, y};
        }
    }
    return found;
}

static int measure_reach(struct distortion_map *map, struct arena *arena, struct error *err)
{
    struct size size = map->map.to;
    if (!(map->reach = arena_alloc(arena, size.height * sizeof(*map->reach), err)))
        return -1;
    for (int y = 0; y < size.height; y++) {
        struct extent reach = {INFINITY, -INFINITY};
        const float *ys = map->map.ys;
        map->map.find_row(&map->map, y, CV_NEAREST);
        for (int x = 0; x < size.width; x++)
            reach = (struct extent){MIN(reach.least, ys[x]), MAX(reach.most, ys[x])};
        map->reach[y] = reach;
    }
    return 0;
}

static int distort(const struct distortion *distortion, struct canvas *canvas,
                   struct distortion_map *map, struct error *err)
{
    map->map.remapping = &distortion->remapping;
    map->map.from = map->map.to = canvas_size(canvas);
    map->map.warp.move_box = move_box;
    map->map.warp.move_point =
        distortion->direct_keypoints ? move_point_directly : move_point_by_mask;
    if (remap_pixels(canvas, &map->map, err) < 0 ||
        (canvas->follower && measure_reach(map, canvas->arena, err) < 0))
        return -1;
    remap_targets(canvas, &map->map);
    return 0;
}

/* Albumentations hands OpenCV one level as it is, which then leaves the other channels black. */
static int read_remapping(struct distortion *distortion, Albumentations__Inter interpolation,
                          const Albumentations__Outside *outside, const struct outlook *outlook,
                          struct error *err)
{
    if (remapping_init(&distortion->remapping, interpolation, outside, outlook, err) < 0)
        return -1;
    if (outside && outside->n_fill == 1 && !outlook->gray)
        memset(distortion->remapping.border.fill + 1, 0, 2);
    return 0;
}

static int prepare_grid(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct distortion *grid = op;
    const Albumentations__GridDistortion *given = message;
    *grid = (struct distortion){.limit = {-0.3, 0.3},
                                .direct_keypoints = given->keypoint_remapping_method,
                                .steps = given->steps_case ? given->num_steps : 5,
                                .normalized = !given->normalizing_case || given->normalized};
    if (op_within("num_steps", grid->steps, 1, MAX_GRID_STEPS, err) < 0 ||
        OP_RANGE(grid->limit, given, distort_limit, -1, 1, err) < 0)
        return -1;
    return read_remapping(grid, given->interpolation, given->outside, outlook, err);
}

/* The last cell is what the others leave, up to their size. Any pixels beyond it take place 0. */
static void draw_places(const struct distortion *grid, int side, struct draws *draws, float *places)
{
    int cell = MAX(side / grid->steps, 1), last = MIN(MAX(side - grid->steps * cell, 0), cell);
    double stretches[MAX_GRID_STEPS + 1], total = 0, start = 0;
    for (int i = 0; i <= grid->steps; i++) {
        stretches[i] = 1 + draw_within(draws, grid->limit);
        if (grid->normalized && i == grid->steps)
            stretches[i] *= (double)last / cell;
        total += i * cell < side ? stretches[i] : 0;
    }
    double factor = grid->normalized && total > 0 ? (double)side / cell / total : 1;
    for (int i = 0; i <= grid->steps; i++) {
        double end = start + cell * (stretches[i] * factor);
        int count = MIN(cell, side - i * cell);
        for (int at = 0; at < count; at++)
            places[i * cell + at] =
                (float)(at && at == count - 1 ? end
                                              : at * ((end - start) / MAX(count - 1, 1)) + start);
        start = end;
    }
}

static void find_grid_row(const struct map *map, int y, enum cv_filter filter)
{
    (void)filter;
    const struct distortion_map *grid = (const struct distortion_map *)map;
    memcpy(map->xs, grid->columns, round_up(map->to.width, CV_PLACES) * sizeof(float));
    map->remapping->dsp.line(grid->rows[y], 0, map->to.width, map->ys);
}

static int apply_grid(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    struct size size = canvas_size(canvas);
    size_t pitch = round_up(size.width, CV_PLACES), bytes = (pitch + size.height) * sizeof(float);
    struct distortion_map map = {.map.find_row = find_grid_row,
                                 .columns = arena_alloc(canvas->arena, bytes, err)};
    if (!map.columns)
        return -1;
    memset(map.columns, 0, bytes);
    map.rows = map.columns + pitch;
    draw_places(op, size.width, draws, map.columns);
    draw_places(op, size.height, draws, map.rows);
    return distort(op, canvas, &map, err);
}

static int prepare_lens(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct distortion *lens = op;
    const Albumentations__OpticalDistortion *given = message;
    *lens = (struct distortion){.limit = {-0.05, 0.05},
                                .direct_keypoints = given->keypoint_remapping_method,
                                .fisheye = given->mode};
    if (OP_RANGE(lens->limit, given, distort_limit, -LARGEST_PARAMETER, LARGEST_PARAMETER, err) < 0)
        return -1;
    return read_remapping(lens, given->interpolation, given->outside, outlook, err);
}

static void find_lens_row(const struct map *map, int y, enum cv_filter filter)
{
    (void)filter;
    const struct distortion_map lens = *(const struct distortion_map *)map;
    double down = y - lens.middle.y, down_squared = down / lens.unit.y * (down / lens.unit.y);
    double per_unit = 1 / (lens.unit.x * lens.unit.x);
    int count = (int)round_up(map->to.width, CV_PLACES);
    for (int x = 0; x < count; x++) {
        double across = x - lens.middle.x, squared = across * across * per_unit + down_squared;
        double factor = 1 + (lens.k2 * squared + lens.k1) * squared;
        lens.map.xs[x] = (float)(across * factor + lens.map.to.width / 2.0);
        lens.map.ys[x] = (float)(down * factor + lens.map.to.height / 2.0);
    }
}

static int apply_lens(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct distortion *lens = op;
    double k = (float)draw_within(draws, lens->limit);
    double width = canvas_size(canvas).width, height = canvas_size(canvas).height;
    struct distortion_map map = {.map.find_row = find_lens_row, .k1 = k};
    if (lens->fisheye) {
        map.middle = (struct point){width / 2, height / 2};
        map.unit.x = map.unit.y = sqrt(width * width + height * height) / 2;
    } else {
        map.middle = (struct point){(width - 1) / 2, (height - 1) / 2};
        map.unit = (struct point){width, height};
        map.k2 = k;
    }
    return distort(lens, canvas, &map, err);
}

OPERATION(albumentations__grid_distortion, .size = sizeof(struct distortion), .random = true,
          .prepare = prepare_grid, .apply = apply_grid);
OPERATION(albumentations__optical_distortion, .size = sizeof(struct distortion), .random = true,
          .prepare = prepare_lens, .apply = apply_lens);
