/* Normalize: changes the table that levels are looked up in, and the values of a sample that has
 * any. */
#include <math.h>

#include "daemon/pipeline/values.h"
#include "proto/ops/values.pb-c.h"

struct normalize {
    float mean[3], std[3];
    struct float_stage stage;
};

static int read_channels(float out[3], const char *name, const double *values, size_t count,
                         struct error *err)
{
    if (count != 1 && count != 3)
        return error_set(err, ERROR_ARGUMENT, "%s must be one number or three, not %zu", name,
                         count);
    for (size_t c = 0; c < 3; c++) {
        out[c] = (float)values[c % count];
        if (!isfinite(out[c]))
            return error_set(err, ERROR_ARGUMENT, "%s must be finite, not %g", name, out[c]);
    }
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct normalize *normalize = op;
    const Pb__Normalize *given = message;
    float *mean = normalize->mean, *std = normalize->std;
    if (outlook->by_chance)
        return error_set(err, ERROR_UNSUPPORTED, "it cannot be left to chance");
    if (op_channel_count("mean", given->n_mean, outlook, err) < 0 ||
        op_channel_count("std", given->n_std, outlook, err) < 0 ||
        read_channels(mean, "mean", given->mean, given->n_mean, err) < 0 ||
        read_channels(std, "std", given->std, given->n_std, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++) {
        if (std[c] == 0)
            return error_set(err, ERROR_ARGUMENT, "std must not be 0");
        for (int level = 0; level < 256; level++) {
            float *value = &outlook->table[c][level];
            if (given->reciprocal && !outlook->normalized)
                *value = (float)level * (float)(1.0 / 255);
            *value = value_normalized(*value, mean[c], std[c]);
        }
    }
    outlook->normalized = true;
    if (outlook->has_values) {
        float_stage_init(&normalize->stage, outlook);
        keep_on_cpu(outlook->planning, "Normalize", "after erasing has no GPU kernel");
    }
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    (void)draws;
    const struct normalize *normalize = op;
    float *values;
    if (!canvas->values.data)
        return 0;
    if (canvas_values(canvas, &normalize->stage, &values, err) < 0)
        return -1;
    size_t area = (size_t)canvas_size(canvas).width * canvas_size(canvas).height;
    for (int c = 0; c < store_channels(&normalize->stage.expand); c++)
        normalize->stage.dsp.normalize(values + c * area, area, normalize->mean[c],
                                       normalize->std[c]);
    return 0;
}

OPERATION(pb__normalize, .size = sizeof(struct normalize), .after_normalize = true, .on_gpu = true,
          .prepare = prepare, .apply = apply);
