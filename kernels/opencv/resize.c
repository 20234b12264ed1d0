#include "kernels/opencv/resize.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "kernels/cpu.h"

static void pairs_across_c(const struct cv_taps *taps, const uint8_t *const in[3], int16_t *line)
{
    for (int c = 0; c < 3; c++)
        for (int x = 0; x < taps->count; x++)
            line[c * taps->pitch + x] = cv_pair_across(in[c] + taps->first[x], taps->pairs + 2 * x);
}

static void pairs_down_c(const int16_t *upper, const int16_t *lower, const int weights[2],
                         uint8_t *out, int width)
{
    for (int x = 0; x < width; x++)
        out[x] = cv_pair_down(upper[x], lower[x], weights);
}

static void across_c(const struct cv_taps *taps, const uint8_t *const in[3], float *line)
{
    for (int c = 0; c < 3; c++) {
        for (int x = 0; x < taps->count; x++) {
            float sum = 0;
            for (int tap = 0; tap < taps->length; tap++)
                sum += in[c][taps->first[x] + tap] * taps->weights[(size_t)tap * taps->pitch + x];
            line[c * taps->pitch + x] = sum;
        }
    }
}

static void down_c(const float *const *in, const float *weights, int length, float gain,
                   uint8_t *out, int width)
{
    for (int x = 0; x < width; x++) {
        float sum = 0;
        for (int tap = 0; tap < length; tap++)
            sum += in[tap][x] * weights[tap];
        out[x] = cv_level(sum * gain);
    }
}

static void whole_down_c(const float *const *in, const float *weights, int length, uint8_t *out,
                         int width)
{
    for (int x = 0; x < width; x++) {
        uint32_t sum = 1 << (CV_WHOLE_BITS - 1); /* the harshest patterns make OpenCV's wrap too */
        for (int tap = 0; tap < length; tap++)
            sum += (uint32_t)(int32_t)in[tap][x] * (int32_t)weights[tap];
        out[x] = MIN(MAX((int32_t)sum >> CV_WHOLE_BITS, 0), 255);
    }
}

void cv_resize_dsp_init(struct cv_resize_dsp *dsp, unsigned cpu)
{
    *dsp = (struct cv_resize_dsp){pairs_across_c, pairs_down_c, across_c, down_c, whole_down_c};
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        cv_resize_dsp_init_avx2(dsp);
#else
    (void)cpu;
#endif
}

/* How many inputs each output has to itself, or 0 if that is not a whole number. */
static int block_side(struct cv_axis axis)
{
    int side = axis.in / axis.out;
    return axis.in % axis.out == 0 && fabs(1 / axis.factor - side) < DBL_EPSILON ? side : 0;
}

static enum cv_rule rule_of(const struct cv_scaling *scaling)
{
    static const enum cv_rule rules[] = {
        [CV_NEAREST] = RULE_NEAREST,
        [CV_LINEAR] = RULE_LINEAR,
        [CV_CUBIC] = RULE_CUBIC,
        [CV_LANCZOS4] = RULE_LANCZOS,
        [CV_LINEAR_EXACT] = RULE_LINEAR_EXACT,
        [CV_NEAREST_EXACT] = RULE_NEAREST_EXACT,
    };
    if (scaling->filter != CV_AREA)
        return rules[scaling->filter];
    if (scaling->x.factor > 1 || scaling->y.factor > 1)
        return RULE_AREA_GROWING;
    int across = block_side(scaling->x), down = block_side(scaling->y);
    if (across == 2 && down == 2)
        return RULE_LINEAR; /* which rounds these blocks' ties upwards, as OpenCV does */
    return across && down ? RULE_BLOCKS : RULE_AREA;
}

struct job {
    const struct cv_resize_dsp *dsp;
    const struct planes *in, *out;
    enum cv_rule rule;
    struct cv_taps x, y;
    int made;            /* the first input row that has not been passed across, or skipped */
    float *ring;         /* input row r is line r % y.length; those of pairs use half of theirs */
    const float **lines; /* of the output row that is being made */
    float *weights;      /* of the same */
};

static size_t ring_size(enum cv_rule rule, const struct cv_scaling *scaling)
{
    return (size_t)cv_taps_length(rule, scaling->y) * 3 * roundup(scaling->x.out, CV_GROUP) *
           sizeof(float);
}

size_t cv_resize_size(const struct cv_scaling *scaling)
{
    enum cv_rule rule = rule_of(scaling);
    return cv_taps_size(rule, scaling->x) + cv_taps_size(rule, scaling->y) +
           ring_size(rule, scaling) +
           cv_taps_length(rule, scaling->y) * (sizeof(float *) + sizeof(float));
}

static bool in_pairs(enum cv_rule rule)
{
    return rule <= RULE_AREA_GROWING;
}

/* Rows are asked for in order. */
static const float *line_of(struct job *job, int wanted)
{
    int row = MIN(MAX(wanted, 0), job->in->height - 1);
    float *line = job->ring + (size_t)(row % job->y.length) * 3 * job->x.pitch;
    if (row < job->made)
        return line;
    ptrdiff_t offset = row * job->in->stride;
    uint8_t *const *planes = job->in->data;
    const uint8_t *in[3] = {planes[0] + offset, planes[1] + offset, planes[2] + offset};
    if (in_pairs(job->rule))
        job->dsp->pairs_across(&job->x, in, (int16_t *)line);
    else
        job->dsp->across(&job->x, in, line);
    job->made = row + 1;
    return line;
}

static void mix_pairs(struct job *job, int y)
{
    bool two = job->y.length == 2;
    const int16_t *upper = (const int16_t *)line_of(job, job->y.first[y]);
    const int16_t *lower = two ? (const int16_t *)line_of(job, job->y.first[y] + 1) : upper;
    int weights[2] = {(int)job->y.weights[y], two ? (int)job->y.weights[job->y.pitch + y] : 0};
    for (int c = 0; c < 3; c++)
        job->dsp->pairs_down(upper + c * job->x.pitch, lower + c * job->x.pitch, weights,
                             job->out->data[c] + y * job->out->stride, job->x.count);
}

static void mix_lines(struct job *job, int y)
{
    int length = job->y.length;
    float gain = job->rule == RULE_BLOCKS ? 1 / ((float)length * (float)job->x.length) : 1;
    for (int tap = 0; tap < length; tap++) {
        job->lines[tap] = line_of(job, job->y.first[y] + tap);
        job->weights[tap] = job->y.weights[(size_t)tap * job->y.pitch + y];
    }
    for (int c = 0; c < 3; c++) {
        uint8_t *out = job->out->data[c] + y * job->out->stride;
        if (job->rule <= RULE_LANCZOS)
            job->dsp->whole_down(job->lines, job->weights, length, out, job->x.count);
        else
            job->dsp->down(job->lines, job->weights, length, gain, out, job->x.count);
        for (int tap = 0; tap < length; tap++)
            job->lines[tap] += job->x.pitch;
    }
}

void cv_resize(const struct cv_resize_dsp *dsp, const struct cv_scaling *scaling,
               const struct planes *in, const struct planes *out, void *scratch)
{
    struct job job = {.dsp = dsp, .in = in, .out = out, .rule = rule_of(scaling)};
    uint8_t *next = scratch;
    cv_taps_init(&job.x, next, job.rule, scaling->x);
    cv_taps_fold(&job.x, in->width);
    next += cv_taps_size(job.rule, scaling->x);
    cv_taps_init(&job.y, next, job.rule, scaling->y);
    next += cv_taps_size(job.rule, scaling->y);
    job.ring = (float *)next;
    job.lines = (const float **)(next + ring_size(job.rule, scaling));
    job.weights = (float *)(job.lines + job.y.length);
    for (int y = 0; y < out->height; y++)
        (in_pairs(job.rule) ? mix_pairs : mix_lines)(&job, y);
}
