/* The blurs, and Sharpen.
 *
 * Blur, MedianBlur and MotionBlur draw one of their odd sides, if they have several. MotionBlur
 * goes on to the angle, the direction and, if it may shift, the shift across and down. GaussianBlur
 * draws sigma and then the side. Sharpen draws alpha and then, for its kernel method, the
 * lightness. */
#include "kernels/window/filters.h"
#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "kernels/portable_math.h"
#include "kernels/spaces/simple.h"

#define SIGMAS_IN_RADIUS 3.5
#define MAX_SIGMA 36     /* where it decides the side */
#define LEAST_SIGMA 1e-3 /* any less blurs no less */
#define FELT_SIGMAS 6    /* a weight further out is lost in a float's rounding */

/* Every operation here begins with this. */
struct filter_step {
    struct window_dsp dsp;
    int planes;
    int sides[2];
};

static void filter_init(struct filter_step *step, const struct outlook *outlook)
{
    window_dsp_init(&step->dsp, outlook->planning->cpu);
    step->planes = outlook->gray ? 1 : 3;
}

/* Leaves the canvas as it is: `in` is its image, and `out` may replace that. */
static int filter_aside(const struct filter_step *step, const struct window *window,
                        struct canvas *canvas, struct planes *in, struct planes *out,
                        struct error *err)
{
    if (canvas_peek(canvas, in, err) < 0 ||
        canvas_new_pixels(canvas, in->width, in->height, out, err) < 0)
        return -1;
    struct arena_mark mark = canvas->arena->top;
    void *scratch =
        arena_alloc(canvas->arena, window_scratch_size(window, in->width, in->height), err);
    if (!scratch)
        return -1;
    for (int c = 0; c < step->planes; c++)
        window_filter(&step->dsp, window, in, c, out->data[c], scratch);
    repeat_first_plane(out, step->planes);
    arena_rewind(canvas->arena, mark);
    return 0;
}

static int filter(const struct filter_step *step, const struct window *window,
                  struct canvas *canvas, struct error *err)
{
    struct planes in, out;
    if (filter_aside(step, window, canvas, &in, &out, err) < 0)
        return -1;
    canvas_replace(canvas, &out);
    return 0;
}

static int prepare_odd_sides(struct filter_step *step, const int32_t *values, size_t count,
                             const struct outlook *outlook, struct error *err)
{
    *step = (struct filter_step){.sides = {3, 7}};
    filter_init(step, outlook);
    if (op_whole_range(step->sides, "blur_limit", values, count, 3, MAX_WINDOW, err) < 0)
        return -1;
    if (step->sides[0] % 2 == 0 || step->sides[1] % 2 == 0)
        return error_set(err, ERROR_ARGUMENT, "both ends of blur_limit must be odd");
    return 0;
}

static int draw_odd_side(const struct filter_step *step, struct draws *draws)
{
    if (step->sides[0] == step->sides[1])
        return step->sides[0];
    return 2 * (int)draw_between(draws, step->sides[0] / 2, step->sides[1] / 2) + 1;
}

static int prepare_box(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Albumentations__Blur *given = message;
    return prepare_odd_sides(op, given->blur_limit, given->n_blur_limit, outlook, err);
}

static int apply_box(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    return filter(op, &(struct window){.kind = WINDOW_BOX, .size = draw_odd_side(op, draws)},
                  canvas, err);
}

OPERATION(albumentations__blur, .size = sizeof(struct filter_step), .random = true,
          .prepare = prepare_box, .apply = apply_box);

static int prepare_median(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Albumentations__MedianBlur *given = message;
    return prepare_odd_sides(op, given->blur_limit, given->n_blur_limit, outlook, err);
}

static int apply_median(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    return filter(op, &(struct window){.kind = WINDOW_MEDIAN, .size = draw_odd_side(op, draws)},
                  canvas, err);
}

OPERATION(albumentations__median_blur, .size = sizeof(struct filter_step), .random = true,
          .prepare = prepare_median, .apply = apply_median);

struct motion_blur {
    struct filter_step filter;
    double angle_range[2], direction_range[2];
    bool shifts;
};

static int prepare_motion(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct motion_blur *blur = op;
    const Albumentations__MotionBlur *given = message;
    *blur = (struct motion_blur){.angle_range = {0, 360},
                                 .direction_range = {-1, 1},
                                 .shifts = !given->shift_case || given->allow_shifted};
    if (prepare_odd_sides(&blur->filter, given->blur_limit, given->n_blur_limit, outlook, err) <
            0 ||
        OP_RANGE(blur->angle_range, given, angle_range, 0, 360, err) < 0)
        return -1;
    return OP_RANGE(blur->direction_range, given, direction_range, -1, 1, err);
}

static int compare_places(const void *first, const void *second)
{
    return *(const int *)first - *(const int *)second;
}

/* Weighs each of `size` places once, however often it is listed, and in OpenCV's order of rows. */
static void weigh_equally(struct window *window, int *places)
{
    qsort(places, window->size, sizeof(*places), compare_places);
    for (int i = 0; i < window->size; i++) {
        if (i > 0 && places[i] == places[i - 1])
            continue;
        window->rows[window->count] = places[i] / window->size;
        window->columns[window->count++] = places[i] % window->size;
    }
    for (int t = 0; t < window->count; t++)
        window->weights[t] = 1 / (float)window->count;
}

/* The line goes through the middle, and the direction shortens one of its halves. */
static int apply_motion(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct motion_blur *blur = op;
    int size = draw_odd_side(&blur->filter, draws), radius = size / 2, places[MAX_WINDOW];
    double angle = draw_within(draws, blur->angle_range) * (M_PI / 180);
    double direction = draw_within(draws, blur->direction_range);
    double start = -radius * (1 - fmax(direction, 0)), end = radius * (1 + fmin(direction, 0));
    double heading[2] = {portable_cos(angle), portable_sin(angle)}, shift[2] = {0, 0};
    for (int axis = 0; blur->shifts && axis < 2; axis++)
        shift[axis] = draw_uniform(draws, -1, 1) * radius / 2;
    for (int i = 0; i < size; i++) {
        double along = i < size - 1 ? i * ((end - start) / (size - 1)) + start : end;
        int at[2];
        for (int axis = 0; axis < 2; axis++)
            at[axis] = within((int)rint(radius + heading[axis] * along + shift[axis]), 0, size - 1);
        places[i] = at[1] * size + at[0];
    }
    struct window window = {.kind = WINDOW_SPARSE, .size = size};
    weigh_equally(&window, places);
    return filter(&blur->filter, &window, canvas, err);
}

OPERATION(albumentations__motion_blur, .size = sizeof(struct motion_blur), .random = true,
          .prepare = prepare_motion, .apply = apply_motion);

/* Fills in 2 * radius + 1 weights that add up to 1. */
static void bell_curve(double *weights, int radius, double sigma)
{
    double total = weights[radius] = 1;
    for (int x = 1; x <= radius; x++) {
        double sigmas = x / fmax(sigma, LEAST_SIGMA);
        weights[radius - x] = weights[radius + x] =
            portable_exp(fmax(-0.5 * sigmas * sigmas, -700));
        total += 2 * weights[radius + x];
    }
    for (int i = 0; i <= 2 * radius; i++)
        weights[i] /= total;
}

struct gaussian_blur {
    struct filter_step filter;
    double sigma_limit[2];
};

static int prepare_gaussian(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    struct gaussian_blur *blur = op;
    const Albumentations__GaussianBlur *given = message;
    *blur = (struct gaussian_blur){.sigma_limit = {0.5, 3}};
    filter_init(&blur->filter, outlook);
    if (op_whole_range(blur->filter.sides, "blur_limit", given->blur_limit, given->n_blur_limit, 0,
                       MAX_WINDOW, err) < 0)
        return -1;
    return OP_RANGE(blur->sigma_limit, given, sigma_limit, 0,
                    blur->filter.sides[0] ? MAX_FACTOR : MAX_SIGMA, err);
}

static int apply_gaussian(const void *op, struct canvas *canvas, struct draws *draws,
                          struct error *err)
{
    const struct gaussian_blur *blur = op;
    double sigma = draw_within(draws, blur->sigma_limit), weights[MAX_WINDOW];
    int side = (int)draw_between(draws, blur->filter.sides[0], blur->filter.sides[1]);
    int radius = side ? MIN(side / 2, (int)(sigma * FELT_SIGMAS)) : (int)(sigma * SIGMAS_IN_RADIUS);
    if (radius == 0)
        return 0;
    struct window window = {.kind = WINDOW_SEPARABLE, .size = 2 * radius + 1};
    bell_curve(weights, radius, sigma);
    for (int i = 0; i < window.size; i++)
        window.weights[i] = (float)weights[i];
    return filter(&blur->filter, &window, canvas, err);
}

OPERATION(albumentations__gaussian_blur, .size = sizeof(struct gaussian_blur), .random = true,
          .prepare = prepare_gaussian, .apply = apply_gaussian);

struct sharpen {
    struct filter_step filter;
    double alpha[2], lightness[2];
    bool by_blur;
    struct window blur;
};

/* OpenCV's GaussianBlur() of levels has weights in 256ths, each of which takes on the rounding
 * error of the one before. Floats hold all their sums exactly. */
static struct window coarse_bell(int size, double sigma)
{
    struct window window = {.kind = WINDOW_SEPARABLE, .size = size, .halves_up = true};
    double weights[MAX_WINDOW], error = 0, rest = 256;
    bell_curve(weights, size / 2, sigma);
    for (int i = 0; i < size / 2; i++) {
        double wanted = 256 * weights[i] + error, whole = rint(wanted);
        window.weights[i] = window.weights[size - 1 - i] = (float)(whole / 256);
        error = wanted - whole;
        rest -= 2 * whole;
    }
    window.weights[size / 2] = (float)(rest / 256);
    return window;
}

static int prepare_sharpen(void *op, const void *message, struct outlook *outlook,
                           struct error *err)
{
    struct sharpen *step = op;
    const Albumentations__Sharpen *given = message;
    *step = (struct sharpen){.alpha = {0.2, 0.5},
                             .lightness = {0.5, 1},
                             .by_blur = given->method == ALBUMENTATIONS__SHARPEN__METHOD__GAUSSIAN};
    filter_init(&step->filter, outlook);
    int size = given->window_case ? given->kernel_size : 5;
    double sigma = given->deviation_case ? given->sigma : 1;
    if (OP_RANGE(step->alpha, given, alpha, 0, 1, err) < 0 ||
        OP_RANGE(step->lightness, given, lightness, 0, MAX_FACTOR, err) < 0 ||
        op_within("kernel_size", size, 3, MAX_WINDOW, err) < 0 ||
        op_within("sigma", sigma, LEAST_SIGMA, MAX_FACTOR, err) < 0)
        return -1;
    if (step->by_blur && size % 2 == 0)
        return error_set(err, ERROR_ARGUMENT, "kernel_size must be odd, not %d", size);
    if (step->by_blur)
        step->blur = coarse_bell(size, sigma);
    return 0;
}

static int sharpen_by_blur(const struct sharpen *step, struct canvas *canvas, double alpha,
                           struct error *err)
{
    struct planes in, out;
    if (filter_aside(&step->filter, &step->blur, canvas, &in, &out, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < in.height; y++)
            add_wrapped_detail(in.data[c] + y * in.stride, out.data[c] + y * out.stride, in.width,
                               alpha);
    canvas_replace(canvas, &out);
    return 0;
}

static int apply_sharpen(const void *op, struct canvas *canvas, struct draws *draws,
                         struct error *err)
{
    const struct sharpen *step = op;
    double alpha = draw_within(draws, step->alpha);
    if (step->by_blur)
        return sharpen_by_blur(step, canvas, alpha, err);
    float middle =
        (float)(1 - alpha) + (float)alpha * (float)(8 + draw_within(draws, step->lightness));
    struct window window = {.kind = WINDOW_SPARSE, .size = 3, .count = 9};
    for (int t = 0; t < 9; t++) {
        window.weights[t] = t == 4 ? middle : -(float)alpha;
        window.rows[t] = t / 3;
        window.columns[t] = t % 3;
    }
    return filter(&step->filter, &window, canvas, err);
}

OPERATION(albumentations__sharpen, .size = sizeof(struct sharpen), .random = true,
          .prepare = prepare_sharpen, .apply = apply_sharpen);
