/* Normalize: changes only the table that the store looks levels up in. */
#include <math.h>

#include "daemon/pipeline/ops/op.h"
#include "proto/ops/values.pb-c.h"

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
    (void)op;
    const Pb__Normalize *given = message;
    float mean[3], std[3];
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
            *value = (*value - mean[c]) / std[c];
        }
    }
    outlook->normalized = true;
    return 0;
}

OPERATION(pb__normalize, .after_normalize = true, .prepare = prepare);
