/* Which steps run in float and which in double is OpenCV's choice, and shows in the levels. */
#include "kernels/opencv/resize_taps.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* A cell of an area resize ignores an input that it covers less of. */
#define SLIVER 1e-3

int cv_taps_length(enum cv_rule rule, struct cv_axis axis)
{
    switch (rule) {
    case RULE_NEAREST:
    case RULE_NEAREST_EXACT:
        return 1;
    case RULE_CUBIC:
        return 4;
    case RULE_LANCZOS:
        return 8;
    case RULE_AREA:
        return MIN((int)ceil(1 / axis.factor) + 1, axis.in);
    case RULE_BLOCKS:
        return axis.in / axis.out;
    default:
        return 2;
    }
}

size_t cv_taps_size(enum cv_rule rule, struct cv_axis axis)
{
    return (size_t)roundup(axis.out, CV_GROUP) * (cv_taps_length(rule, axis) + 3) * sizeof(float);
}

void cv_nearest_sources(bool exact, struct cv_axis axis, int32_t *sources)
{
    double step = exact ? (double)axis.in / axis.out : 1 / axis.factor, middle = step / 2;
    for (int i = 0; i < axis.out; i++) {
        sources[i] = MIN((int)(exact ? middle : i * step), axis.in - 1);
        middle += step;
    }
}

static float *weight_at(const struct cv_taps *taps, int output, int tap)
{
    return taps->weights + (size_t)tap * taps->pitch + output;
}

/* To the nearest, ties to even, without a call to libm. `value` is below 2^22. */
static float whole(float value)
{
    return value + 0x1.8p23f - 0x1.8p23f;
}

/* `place` is at least -1. */
static int floor_of(double place)
{
    return (int)place - (place < 0);
}

static void weigh_pair(const struct cv_taps *taps, int i, int first, float second)
{
    taps->first[i] = first;
    *weight_at(taps, i, 0) = whole((1 - second) * CV_ONE);
    *weight_at(taps, i, 1) = whole(second * CV_ONE);
}

static void weigh_growing_area(const struct cv_taps *taps, int i, struct cv_axis axis)
{
    int first = (int)(i * (1 / axis.factor));
    float beyond = (float)(i + 1 - (first + 1) * axis.factor);
    weigh_pair(taps, i, first, beyond <= 0 ? 0 : beyond - (float)(int)beyond);
}

static void weigh_area(const struct cv_taps *taps, int i, struct cv_axis axis)
{
    double step = 1 / axis.factor, start = i * step, end = start + step;
    double size = MIN(step, axis.in - start);
    int last = MIN((int)end, axis.in - 1), inner = MIN((int)ceil(start), last), tap = 0;
    if (inner - start > SLIVER)
        *weight_at(taps, i, tap++) = (float)((inner - start) / size);
    taps->first[i] = inner - tap;
    for (int input = inner; input < last; input++)
        *weight_at(taps, i, tap++) = (float)(1 / size);
    if (end - last > SLIVER)
        *weight_at(taps, i, tap) = (float)(MIN(MIN(end - last, 1), size) / size);
}

static void weigh_around(const struct cv_taps *taps, int i, enum cv_rule rule, double place)
{
    float weights[8];
    if (rule == RULE_LANCZOS)
        place = (float)place;
    int before = floor_of(place);
    float fraction = (float)(place - before);
    if (rule == RULE_LANCZOS)
        cv_lanczos_weights(fraction, weights);
    else
        CV_CUBIC_WEIGHTS(fraction, weights);
    taps->first[i] = before + 1 - taps->length / 2;
    for (int tap = 0; tap < (rule == RULE_LANCZOS ? 8 : 4); tap++)
        *weight_at(taps, i, tap) =
            rule == RULE_LANCZOS ? whole(weights[tap] * CV_ONE) : weights[tap];
}

static void weigh(const struct cv_taps *taps, int i, enum cv_rule rule, struct cv_axis axis)
{
    double place = (i + 0.5) * (1 / axis.factor) - 0.5;
    int before = floor_of(rule == RULE_LINEAR ? (float)place : place);
    switch (rule) {
    case RULE_NEAREST:
    case RULE_NEAREST_EXACT:
        *weight_at(taps, i, 0) = CV_ONE;
        break;
    case RULE_LINEAR:
        weigh_pair(taps, i, before, (float)place - (float)before);
        break;
    case RULE_LINEAR_EXACT:
        weigh_pair(taps, i, before, (float)rint((place - before) * 256) / 256);
        break;
    case RULE_AREA_GROWING:
        weigh_growing_area(taps, i, axis);
        break;
    case RULE_LANCZOS:
    case RULE_CUBIC:
        weigh_around(taps, i, rule, place);
        break;
    case RULE_AREA:
        weigh_area(taps, i, axis);
        break;
    case RULE_BLOCKS:
        taps->first[i] = i * taps->length;
        for (int tap = 0; tap < taps->length; tap++)
            *weight_at(taps, i, tap) = 1;
        break;
    }
}

void cv_taps_init(struct cv_taps *taps, void *memory, enum cv_rule rule, struct cv_axis axis)
{
    int pitch = roundup(axis.out, CV_GROUP);
    memset(memory, 0, cv_taps_size(rule, axis));
    *taps = (struct cv_taps){.count = axis.out,
                             .length = cv_taps_length(rule, axis),
                             .pitch = pitch,
                             .first = memory,
                             .pairs = (int16_t *)memory + 2 * pitch,
                             .picks = (uint32_t *)memory + 2 * pitch,
                             .weights = (float *)memory + 3 * pitch};
    if (rule == RULE_NEAREST || rule == RULE_NEAREST_EXACT)
        cv_nearest_sources(rule == RULE_NEAREST_EXACT, axis, taps->first);
    for (int i = 0; i < axis.out; i++)
        weigh(taps, i, rule, axis);
}

static void fold_output(const struct cv_taps *taps, int i, int inputs)
{
    int first = taps->first[i];
    taps->first[i] = MIN(MAX(first, 0), inputs - 1);
    for (int tap = 0; tap < taps->length; tap++) {
        float weight = *weight_at(taps, i, tap);
        *weight_at(taps, i, tap) = 0;
        *weight_at(taps, i, MIN(MAX(first + tap, 0), inputs - 1) - taps->first[i]) += weight;
    }
}

void cv_taps_fold(struct cv_taps *taps, int inputs)
{
    taps->narrow = true;
    for (int i = 0; i < taps->pitch; i++) {
        if (i >= taps->count)
            taps->first[i] = taps->first[i - 1];
        else if (taps->first[i] < 0 || taps->first[i] + taps->length > inputs)
            fold_output(taps, i, inputs);
        for (int tap = 0; tap < MIN(taps->length, 2); tap++)
            taps->pairs[2 * i + tap] = (int16_t)*weight_at(taps, i, tap);
        uint32_t rise = taps->first[i] - taps->first[i & ~3];
        taps->narrow &= rise <= 14;
        taps->picks[i] = 0x80018000 + rise * 0x10001;
    }
}
