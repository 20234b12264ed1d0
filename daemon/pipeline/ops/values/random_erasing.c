/* RandomErasing, torchvision's and timm's. One draw says whether to erase, and another how many
 * boxes, if their number may vary. Each of a box's ten attempts draws the area and the ratio; the
 * first that fits then draws the top, the left and, for a random fill, the key of a normal field.
 */
#include <float.h>
#include <math.h>

#include "daemon/pipeline/offload/recording.h"
#include "daemon/pipeline/values.h"
#include "kernels/noise/noise.h"
#include "kernels/portable_math.h"
#include "proto/ops/timm_values.pb-c.h"
#include "proto/ops/values.pb-c.h"

#define ATTEMPTS 10
#define LARGEST 1e9
#define MAX_BOXES 1000

struct erasing {
    double p, scale[2], log_ratio[2];
    int counts[2];
    enum patch_fill fill;
    float constant[3];
    int channels;
    bool on_values;
    struct noise_dsp noise;
    struct float_stage stage;
};

static void prepare_rest(struct erasing *erasing, const double ratio[2], struct outlook *outlook)
{
    for (int i = 0; i < 2; i++)
        erasing->log_ratio[i] = portable_log(ratio[i]);
    erasing->channels = outlook->gray ? 1 : 3;
    erasing->on_values = outlook->normalized;
    noise_dsp_init(&erasing->noise, outlook->planning->cpu);
    if (erasing->on_values) {
        float_stage_prepare(&erasing->stage, outlook);
        outlook->planning->patches += erasing->counts[1];
    }
}

static int read_value(struct erasing *erasing, const Pb__RandomErasing *given,
                      const struct outlook *outlook, struct error *err)
{
    size_t count = given->n_value;
    if (op_channel_count("value", count, outlook, err) < 0)
        return -1;
    if (count == 2 || count > 3 || (count && given->random))
        return error_set(err, ERROR_ARGUMENT, "value must be one number, three, or \"random\"");
    for (size_t c = 0; count && c < 3; c++) {
        if (op_within(outlook->normalized ? "value" : "before Normalize, value",
                      given->value[c % count], outlook->normalized ? -FLT_MAX : 0,
                      outlook->normalized ? FLT_MAX : 255, err) < 0)
            return -1;
        erasing->constant[c] = (float)given->value[c % count];
    }
    erasing->fill = given->random ? FILL_PER_VALUE : FILL_CONSTANT;
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct erasing *erasing = op;
    const Pb__RandomErasing *given = message;
    double ratio[2] = {0.3, 3.3};
    *erasing = (struct erasing){.scale = {0.02, 0.33}, .counts = {1, 1}};
    if (OP_PROBABILITY(&erasing->p, given, 0.5, err) < 0 ||
        OP_RANGE(erasing->scale, given, scale, 0, 1, err) < 0 ||
        OP_RANGE(ratio, given, ratio, 1 / LARGEST, LARGEST, err) < 0 ||
        read_value(erasing, given, outlook, err) < 0)
        return -1;
    prepare_rest(erasing, ratio, outlook);
    return 0;
}

static int prepare_timm(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    static const enum patch_fill fills[] = {
        [TIMM__RANDOM_ERASING__MODE__CONST] = FILL_CONSTANT,
        [TIMM__RANDOM_ERASING__MODE__RAND] = FILL_PER_CHANNEL,
        [TIMM__RANDOM_ERASING__MODE__PIXEL] = FILL_PER_VALUE,
    };
    struct erasing *erasing = op;
    const Timm__RandomErasing *given = message;
    double ratio[2] = {0.3, 1 / 0.3};
    *erasing = (struct erasing){.scale = {0.02, 1.0 / 3}, .fill = fills[given->mode]};
    erasing->counts[0] = given->least_case ? given->min_count : 1;
    erasing->counts[1] = given->max_count ?: erasing->counts[0];
    if (OP_PROBABILITY(&erasing->p, given, 0.5, err) < 0 ||
        OP_RANGE(erasing->scale, given, area, 0, LARGEST, err) < 0 ||
        OP_RANGE(ratio, given, aspect, 1 / LARGEST, LARGEST, err) < 0 ||
        op_within("min_count", erasing->counts[0], 0, MAX_BOXES, err) < 0 ||
        op_within("max_count", erasing->counts[1], erasing->counts[0], MAX_BOXES, err) < 0)
        return -1;
    if (erasing->fill != FILL_CONSTANT && !outlook->normalized)
        return error_set(err, ERROR_ARGUMENT, "a random fill needs floats: put it after Normalize");
    prepare_rest(erasing, ratio, outlook);
    return 0;
}

/* A box has a share of the area, and may be empty. */
static bool draw_box(const struct erasing *erasing, struct size in, int shares, struct draws *draws,
                     struct rect *box)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double pixels =
            draw_within(draws, erasing->scale) * ((double)in.width * in.height) / shares;
        double tallness = portable_exp(draw_within(draws, erasing->log_ratio));
        double height = rint(sqrt(pixels * tallness)), width = rint(sqrt(pixels / tallness));
        if (height < in.height && width < in.width) {
            *box = (struct rect){.width = (int)width, .height = (int)height};
            box->y = (int)draw_between(draws, 0, in.height - box->height);
            box->x = (int)draw_between(draws, 0, in.width - box->width);
            return true;
        }
    }
    return false;
}

/* Where each row of a box comes from. */
struct patch {
    const float *rows;
    size_t row_step, plane_step;
};

static int make_patch(const struct erasing *erasing, struct rect box, uint64_t key,
                      struct arena *arena, struct patch *patch, struct error *err)
{
    size_t row_step = erasing->fill == FILL_PER_VALUE ? box.width : 0;
    size_t plane_step = row_step ? row_step * box.height : (size_t)box.width;
    float *rows = arena_alloc(arena, 3 * plane_step * sizeof(float), err);
    if (!rows)
        return -1;
    *patch = (struct patch){rows, row_step, plane_step};
    if (erasing->fill == FILL_PER_VALUE) {
        erasing->noise.normal(key, 0, erasing->channels * plane_step, rows);
        return 0;
    }
    float color[3] = {erasing->constant[0], erasing->constant[1], erasing->constant[2]};
    if (erasing->fill == FILL_PER_CHANNEL)
        erasing->noise.normal(key, 0, 3, color);
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < box.width; x++)
            *rows++ = color[c];
    return 0;
}

static void cast_row(const float *values, int count, uint8_t *levels)
{
    for (int x = 0; x < count; x++)
        levels[x] = level_cast(values[x]);
}

static int record(const struct erasing *erasing, struct canvas *canvas, struct rect box,
                  uint64_t key, struct error *err)
{
    struct gpu_patch patch = {
        box.x, box.y, 1, 1, box.width, box.height, erasing->channels, erasing->fill, .key = key};
    memcpy(patch.constant, erasing->constant, sizeof(patch.constant));
    if (!erasing->on_values)
        return record_step(canvas, (struct gpu_step){STEP_ERASE, .patch = patch}, err);
    record_patch(canvas, patch);
    return 0;
}

static int erase(const struct erasing *erasing, struct canvas *canvas, struct rect box,
                 uint64_t key, struct error *err)
{
    if (erasing->on_values ? canvas->recording != NULL : canvas->on_gpu)
        return record(erasing, canvas, box, key, err);
    struct planes pixels = {0};
    float *values = NULL;
    if ((erasing->on_values ? canvas_values(canvas, &erasing->stage, &values, err)
                            : canvas_pixels(canvas, &pixels, err)) < 0)
        return -1;
    struct size size = canvas_size(canvas);
    struct arena_mark mark = canvas->arena->top;
    struct patch patch;
    if (make_patch(erasing, box, key, canvas->arena, &patch, err) < 0)
        return -1;
    for (int c = 0; c < (erasing->on_values ? erasing->channels : 3); c++) {
        const float *row = patch.rows + c % erasing->channels * patch.plane_step;
        size_t at = ((size_t)c * size.height + box.y) * size.width + box.x;
        for (int y = 0; y < box.height; y++, row += patch.row_step, at += size.width) {
            if (erasing->on_values)
                memcpy(values + at, row, box.width * sizeof(float));
            else
                cast_row(row, box.width, pixels.data[0] + at);
        }
    }
    arena_rewind(canvas->arena, mark);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct erasing *erasing = op;
    if (!draw_chance(draws, erasing->p))
        return 0;
    int count = erasing->counts[0];
    if (erasing->counts[1] > count)
        count = (int)draw_between(draws, count, erasing->counts[1]);
    for (int i = 0; i < count; i++) {
        struct rect box;
        if (!draw_box(erasing, canvas_size(canvas), count, draws, &box))
            continue;
        uint64_t key = erasing->fill == FILL_CONSTANT ? 0 : draw_bits(draws);
        if (box.width > 0 && box.height > 0 && erase(erasing, canvas, box, key, err) < 0)
            return -1;
    }
    return 0;
}

OPERATION(pb__random_erasing, .size = sizeof(struct erasing), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare, .apply = apply);
OPERATION(timm__random_erasing, .size = sizeof(struct erasing), .random = true,
          .after_normalize = true, .on_gpu = true, .prepare = prepare_timm, .apply = apply);
