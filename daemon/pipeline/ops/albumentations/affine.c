/* Affine and Rotate. Affine draws the shift, the shear and the scale, each across and then down,
 * and last the angle. With balanced_scale, a range on both sides of 1 first draws which. */
#include <math.h>

#include "daemon/pipeline/ops/albumentations/remapping.h"
#include "kernels/portable_math.h"

#define RADIANS (M_PI / 180)

struct affine {
    struct remapping remapping;
    double scale[2][2], shift[2][2], shear[2][2], angle[2]; /* [axis][least, most] */
    bool shift_in_pixels, keep_ratio, balanced_scale, fit_output, crop_border, ellipses;
};

/* The upper two rows of three. */
struct matrix {
    double at[2][3];
};

struct pose {
    struct point shift, shear, scale;
    double angle;
};

struct affine_map {
    struct map map;
    struct matrix pixels; /* and keypoints, whose whole numbers are the middles of pixels */
    struct matrix boxes;
    struct matrix inverse; /* of `pixels` */
};

static struct matrix times(struct matrix a, struct matrix b)
{
    struct matrix product;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 3; j++)
            product.at[i][j] =
                fma(a.at[i][1], b.at[1][j], a.at[i][0] * b.at[0][j]) + (j == 2 ? a.at[i][2] : 0);
    return product;
}

static struct matrix shift_by(double x, double y)
{
    return (struct matrix){{{1, 0, x}, {0, 1, y}}};
}

static double tangent(double degrees)
{
    return portable_sin(degrees * RADIANS) / portable_cos(degrees * RADIANS);
}

static struct matrix matrix_of(const struct pose *pose, double x, double y)
{
    double radians = (pose->angle - 360 * floor(pose->angle / 360)) * RADIANS;
    double cosine = portable_cos(radians), sine = portable_sin(radians);
    const struct matrix factors[] = {
        {{{1, tangent(pose->shear.x), 0}, {tangent(pose->shear.y), 1, 0}}},
        {{{cosine, sine, 0}, {-sine, cosine, 0}}},
        {{{pose->scale.x, 0, 0}, {0, pose->scale.y, 0}}},
        shift_by(-x, -y),
    };
    struct matrix matrix = shift_by(x + pose->shift.x, y + pose->shift.y);
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        matrix = times(matrix, factors[i]);
    return matrix;
}

/* By numpy.allclose's measure. Albumentations then does nothing. */
static bool is_identity(const struct matrix *matrix)
{
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 3; j++)
            if (fabs(matrix->at[i][j] - (i == j)) > 1e-8 + 1e-5 * (i == j))
                return false;
    return true;
}

static struct point moved(const struct matrix *matrix, double x, double y)
{
    const double *across = matrix->at[0], *down = matrix->at[1];
    return (struct point){fma(y, across[1], x * across[0]) + across[2],
                          fma(y, down[1], x * down[0]) + down[2]};
}

static struct box around_corners(const struct matrix *matrix, struct box box)
{
    struct box around = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (int i = 0; i < 4; i++) {
        struct point at = moved(matrix, i & 1 ? box.right : box.left, i & 2 ? box.bottom : box.top);
        around = (struct box){MIN(around.left, at.x), MIN(around.top, at.y),
                              MAX(around.right, at.x), MAX(around.bottom, at.y)};
    }
    return around;
}

static struct point move_point(const void *context, struct point point)
{
    return moved(&((const struct affine_map *)context)->pixels, point.x, point.y);
}

static struct box move_corners(const void *context, struct box box)
{
    return around_corners(&((const struct affine_map *)context)->boxes, box);
}

static struct box move_ellipse(const void *context, struct box box)
{
    const struct matrix *matrix = &((const struct affine_map *)context)->boxes;
    double reach[2], across = (box.right - box.left) / 2, down = (box.bottom - box.top) / 2;
    for (int i = 0; i < 2; i++) {
        double a = matrix->at[i][0] * across, b = matrix->at[i][1] * down;
        reach[i] = sqrt(a * a + b * b);
    }
    struct point at = moved(matrix, box.left + across, box.top + down);
    return (struct box){at.x - reach[0], at.y - reach[1], at.x + reach[0], at.y + reach[1]};
}

/* Shifts the image's bounds to the origin, and returns their size. */
static struct size fit(struct matrix *matrix, struct size size)
{
    struct box box = around_corners(matrix, (struct box){0, 0, size.width, size.height});
    *matrix = times(shift_by(-floor(box.left), -floor(box.top)), *matrix);
    return (struct size){(int)MIN(ceil(box.right) - floor(box.left) + 1, INT_MAX),
                         (int)MIN(ceil(box.bottom) - floor(box.top) + 1, INT_MAX)};
}

/* As in OpenCV, a matrix that has no inverse gets zeros. */
static struct matrix inverse_of(const struct matrix *matrix)
{
    const double *across = matrix->at[0], *down = matrix->at[1];
    double determinant = across[0] * down[1] - across[1] * down[0];
    double factor = determinant != 0 ? 1 / determinant : 0;
    struct matrix inverse = {
        {{down[1] * factor, -across[1] * factor, 0}, {-down[0] * factor, across[0] * factor, 0}}};
    for (int i = 0; i < 2; i++)
        inverse.at[i][2] = -inverse.at[i][0] * across[2] - inverse.at[i][1] * down[2];
    return inverse;
}

/* To the nearest 1 / 1024, ties to even. */
static double in_fixed_point(double place)
{
    return place + 0x1.8p42 - 0x1.8p42;
}

/* OpenCV's Lanczos warp adds in fixed point, and rounds ties up: a quarter of a unit sees to that.
 */
static void find_fixed_places(const double row[3], int y, int count, float *places)
{
    double start = in_fixed_point(y * row[1] + row[2]) + 0x1p-12;
    for (int x = 0; x < count; x++)
        places[x] = (float)(start + in_fixed_point(x * row[0]) + 0x1.8p47 - 0x1.8p47);
}

/* OpenCV leaves two kinds of border to IPP, which has its own idea of the nearest pixel. */
static void find_row(const struct map *map, int y, enum cv_filter filter)
{
    const struct cv_remap_dsp *dsp = &map->remapping->dsp;
    enum pad_mode border = map->remapping->border.mode;
    int count = (int)round_up(map->to.width, CV_PLACES);
    for (int i = 0; i < 2; i++) {
        const double *row = ((const struct affine_map *)map)->inverse.at[i];
        float *places = i ? map->ys : map->xs;
        if (filter == CV_LANCZOS4)
            find_fixed_places(row, y, count, places);
        else
            dsp->line((float)y * (float)row[1] + (float)row[2], (float)row[0], count, places);
        if (filter == CV_NEAREST && (border == PAD_CONSTANT || border == PAD_EDGE))
            dsp->snap(places, count, i ? map->from.height : map->from.width);
    }
}

static int warp(const struct affine *affine, struct canvas *canvas, const struct pose *pose,
                struct error *err)
{
    struct size size = canvas_size(canvas);
    enum pad_mode border = affine->remapping.border.mode;
    struct affine_map warped = {
        .map = {.remapping = &affine->remapping,
                .from = size,
                .to = size,
                .find_row = find_row,
                .warp = {.move_point = move_point,
                         .move_box = affine->ellipses ? move_ellipse : move_corners,
                         .mirrors_objects = border == PAD_REFLECT || border == PAD_SYMMETRIC}},
        .pixels = matrix_of(pose, size.width / 2.0 - 0.5, size.height / 2.0 - 0.5),
        .boxes = matrix_of(pose, size.width / 2.0, size.height / 2.0)};
    if (affine->fit_output) {
        warped.map.to = fit(&warped.pixels, size);
        fit(&warped.boxes, size);
    }
    if (is_identity(&warped.pixels))
        return 0;
    warped.inverse = inverse_of(&warped.pixels);
    if (remap_pixels(canvas, &warped.map, err) < 0)
        return -1;
    remap_targets(canvas, &warped.map);
    return 0;
}

static int read_range(double range[2], const char *name, const double *values, size_t count,
                      struct error *err)
{
    return op_range(range, name, values, count, -LARGEST_PARAMETER, LARGEST_PARAMETER, err);
}

static int read_ranges(double (*ranges)[2], const char *name, const Albumentations__Ranges *given,
                       struct error *err)
{
    if (given && (read_range(ranges[0], name, given->x, given->n_x, err) < 0 ||
                  read_range(ranges[1], name, given->y, given->n_y, err) < 0))
        return -1;
    return 0;
}

static int prepare_affine(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct affine *affine = op;
    const Albumentations__Affine *given = message;
    *affine = (struct affine){.scale = {{1, 1}, {1, 1}},
                              .shift_in_pixels = !given->translate_percent,
                              .keep_ratio = given->keep_ratio,
                              .balanced_scale = given->balanced_scale,
                              .fit_output = given->fit_output,
                              .ellipses = given->rotate_method};
    if (given->translate_percent && given->translate_px)
        return error_set(err, ERROR_ARGUMENT, "give translate_percent or translate_px, not both");
    if (read_ranges(affine->scale, "scale", given->scale, err) < 0 ||
        read_ranges(affine->shift, "translate_percent", given->translate_percent, err) < 0 ||
        read_ranges(affine->shift, "translate_px", given->translate_px, err) < 0 ||
        read_ranges(affine->shear, "shear", given->shear, err) < 0 ||
        read_range(affine->angle, "rotate", given->rotate, given->n_rotate, err) < 0)
        return -1;
    const double *across = affine->scale[0], *down = affine->scale[1];
    if (affine->keep_ratio && (across[0] != down[0] || across[1] != down[1]))
        return error_set(err, ERROR_ARGUMENT, "keep_ratio needs the same scale for x and y");
    if (affine->fit_output)
        outlook_resize(outlook, (struct size){0});
    return remapping_init(&affine->remapping, given->interpolation, given->outside, outlook, err);
}

static double draw_shift(const struct affine *affine, const double range[2], int side,
                         struct draws *draws)
{
    if (affine->shift_in_pixels)
        return (double)draw_between(draws, (int64_t)range[0], (int64_t)range[1]);
    return trunc(draw_within(draws, range) * side);
}

static double draw_scale(const struct affine *affine, const double range[2], struct draws *draws)
{
    if (!affine->balanced_scale)
        return draw_within(draws, range);
    bool shrinks = range[0]<1, grows = range[1]> 1;
    if (shrinks && grows)
        grows = draw_below(draws, 2);
    return grows     ? draw_uniform(draws, 1, range[1])
           : shrinks ? draw_uniform(draws, range[0], 1)
                     : 1;
}

static int apply_affine(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct affine *affine = op;
    struct pose pose;
    pose.shift.x = draw_shift(affine, affine->shift[0], canvas_size(canvas).width, draws);
    pose.shift.y = draw_shift(affine, affine->shift[1], canvas_size(canvas).height, draws);
    pose.shear.x = -draw_within(draws, affine->shear[0]);
    pose.shear.y = -draw_within(draws, affine->shear[1]);
    pose.scale.x = draw_scale(affine, affine->scale[0], draws);
    pose.scale.y = draw_scale(affine, affine->scale[1], draws);
    if (affine->keep_ratio)
        pose.scale.y = pose.scale.x;
    pose.angle = draw_within(draws, affine->angle);
    return warp(affine, canvas, &pose, err);
}

static int prepare_rotate(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct affine *affine = op;
    const Albumentations__Rotate *given = message;
    *affine = (struct affine){
        .angle = {-90, 90}, .crop_border = given->crop_border, .ellipses = given->rotate_method};
    if (read_range(affine->angle, "limit", given->limit, given->n_limit, err) < 0)
        return -1;
    if (affine->crop_border)
        outlook_resize(outlook, (struct size){0});
    return remapping_init(&affine->remapping, given->interpolation, given->outside, outlook, err);
}

static void centre_span(double length, int side, int *start, int *count)
{
    *start = (int)MIN(MAX(side / 2.0 - length / 2, 0), side - 1);
    *count = (int)MAX(MIN(side / 2.0 + length / 2, side), *start + 1) - *start;
}

/* The largest upright rectangle in the turned image. It touches the two long sides, or all four. */
static struct rect inner_area(struct size size, double degrees)
{
    double sine = fabs(portable_sin(degrees * RADIANS));
    double cosine = fabs(portable_cos(degrees * RADIANS));
    double shorter = MIN(size.width, size.height), longer = MAX(size.width, size.height);
    double width, height;
    if (shorter <= 2 * sine * cosine * longer || fabs(sine - cosine) < 1e-10) {
        width = shorter / 2 / (size.width == longer ? sine : cosine);
        height = shorter / 2 / (size.width == longer ? cosine : sine);
    } else {
        double twice = cosine * cosine - sine * sine;
        width = (size.width * cosine - size.height * sine) / twice;
        height = (size.height * cosine - size.width * sine) / twice;
    }
    struct rect area;
    centre_span(width, size.width, &area.x, &area.width);
    centre_span(height, size.height, &area.y, &area.height);
    return area;
}

static int apply_rotate(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct affine *affine = op;
    struct pose pose = {.scale = {1, 1}, .angle = draw_within(draws, affine->angle)};
    if (warp(affine, canvas, &pose, err) < 0)
        return -1;
    if (affine->crop_border)
        canvas_crop(canvas, inner_area(canvas_size(canvas), pose.angle));
    return 0;
}

OPERATION(albumentations__affine, .size = sizeof(struct affine), .random = true,
          .prepare = prepare_affine, .apply = apply_affine);
OPERATION(albumentations__rotate, .size = sizeof(struct affine), .random = true,
          .prepare = prepare_rotate, .apply = apply_rotate);
