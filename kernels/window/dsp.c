#include "kernels/window/dsp.h"

#include <math.h>

#include "kernels/cpu.h"
#include "kernels/opencv/filters.h"

static void widen(const uint8_t *levels, float *out, int width)
{
    for (int x = 0; x < width; x++)
        out[x] = levels[x];
}

static float sum_at(const struct terms *terms, int x)
{
    float sum = 0;
    for (int t = 0; t < terms->count; t++)
        sum = fmaf(terms->weights[t], terms->rows[t][x], sum);
    return sum;
}

static void sum_to_floats(const struct terms *terms, float *out, int width)
{
    for (int x = 0; x < width; x++)
        out[x] = sum_at(terms, x);
}

static void sum_to_levels(const struct terms *terms, uint8_t *out, int width)
{
    for (int x = 0; x < width; x++) {
        float sum = sum_at(terms, x);
        out[x] = cv_level(terms->halves_up ? floorf(sum + 0.5f) : sum);
    }
}

static void slide(uint16_t *sums, const uint8_t *entering, const uint8_t *leaving, int width)
{
    for (int x = 0; x < width; x++)
        sums[x] += entering[x] - leaving[x];
}

static void box(const uint16_t *sums, int size, uint8_t *out, int width)
{
    float share = 1.0f / (float)(size * size);
    int sum = 0;
    for (int x = 0; x < size - 1; x++)
        sum += sums[x];
    for (int x = 0; x < width; x++) {
        sum += sums[x + size - 1];
        out[x] = cv_level((float)sum * share);
        sum -= sums[x];
    }
}

/* A window's histogram, and how many of its levels lie below a guess at the median. */
struct ranking {
    int counts[256], guess, below;
};

static void count_column(struct ranking *ranking, const struct median_input *in, const uint8_t *top,
                         int change)
{
    for (int y = 0; y < in->size; y++) {
        int level = top[y * in->stride];
        ranking->counts[level] += change;
        ranking->below += level < ranking->guess ? change : 0;
    }
}

static int level_of_rank(struct ranking *ranking, int rank)
{
    while (ranking->below > rank)
        ranking->below -= ranking->counts[--ranking->guess];
    while (ranking->below + ranking->counts[ranking->guess] <= rank)
        ranking->below += ranking->counts[ranking->guess++];
    return ranking->guess;
}

/* Huang, Yang and Tang's sliding histogram. */
static void median(const struct median_input *in, uint8_t *out, int width, int height)
{
    for (int y = 0; y < height; y++) {
        const uint8_t *top = in->levels + y * in->stride;
        struct ranking ranking = {0};
        for (int x = 0; x < in->size - 1; x++)
            count_column(&ranking, in, top + x, 1);
        for (int x = 0; x < width; x++) {
            count_column(&ranking, in, top + x + in->size - 1, 1);
            *out++ = level_of_rank(&ranking, in->size * in->size / 2);
            count_column(&ranking, in, top + x, -1);
        }
    }
}

void window_dsp_init(struct window_dsp *dsp, unsigned cpu)
{
    *dsp = (struct window_dsp){widen, sum_to_floats, sum_to_levels, slide, box, median};
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        window_dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        window_dsp_init_avx512(dsp);
#else
    (void)cpu;
#endif
}
