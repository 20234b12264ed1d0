/* Normalize and ToFloat: they change only the table that the store looks levels up in. */
#include <math.h>

#include "daemon/pipeline/ops/op.h"
#include "proto/ops/albumentations.pb-c.h"

/* Before either, Albumentations' image holds the levels themselves. */
static int become_floats(struct outlook *outlook, struct error *err)
{
    if (outlook->by_chance)
        return error_set(err, ERROR_UNSUPPORTED, "it cannot be left to chance");
    if (outlook->has_values)
        return error_set(err, ERROR_UNSUPPORTED, "it cannot follow a step on floats");
    for (int c = 0; !outlook->normalized && c < 3; c++)
        for (int level = 0; level < 256; level++)
            outlook->table[c][level] = (float)level;
    outlook->normalized = true;
    return 0;
}

static int read_scaled(float out[3], const char *name, const double *values, size_t count,
                       float scale, struct error *err)
{
    if (count == 2 || count > 3)
        return error_set(err, ERROR_ARGUMENT, "%s must be one number or three, not %zu", name,
                         count);
    for (size_t c = 0; c < 3; c++) {
        out[c] = (count ? (float)values[c % count] : out[c]) * scale;
        if (!isfinite(out[c]))
            return error_set(err, ERROR_ARGUMENT, "%s times max_pixel_value must be finite", name);
    }
    return 0;
}

static int prepare_normalize(void *op, const void *message, struct outlook *outlook,
                             struct error *err)
{
    (void)op;
    const Albumentations__Normalize *given = message;
    float mean[3] = {0.485f, 0.456f, 0.406f}, std[3] = {0.229f, 0.224f, 0.225f};
    float scale = given->scale_case ? (float)given->max_pixel_value : 255;
    if (read_scaled(mean, "mean", given->mean, given->n_mean, scale, err) < 0 ||
        read_scaled(std, "std", given->std, given->n_std, scale, err) < 0 ||
        become_floats(outlook, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++) {
        if (!isnormal(std[c]))
            return error_set(err, ERROR_ARGUMENT, "std and max_pixel_value must not be 0");
        for (int level = 0; level < 256; level++)
            outlook->table[c][level] = (outlook->table[c][level] - mean[c]) * (1 / std[c]);
    }
    return 0;
}

static int prepare_to_float(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    (void)op;
    const Albumentations__ToFloat *given = message;
    float most = given->scale_case ? (float)given->max_value : 255;
    if (!isnormal(most))
        return error_set(err, ERROR_ARGUMENT, "max_value must be finite, and not 0");
    if (outlook->normalized)
        return 0;
    if (become_floats(outlook, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++)
        for (int level = 0; level < 256; level++)
            outlook->table[c][level] /= most;
    return 0;
}

OPERATION(albumentations__normalize, .after_normalize = true, .prepare = prepare_normalize);
OPERATION(albumentations__to_float, .after_normalize = true, .prepare = prepare_to_float);
