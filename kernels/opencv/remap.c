#include "kernels/opencv/remap.h"

#include "kernels/cpu.h"

static void interleave_c(const uint8_t *const in[3], int width, uint32_t *pixels)
{
    for (int x = 0; x < width; x++)
        pixels[x] = in[0][x] | in[1][x] << 8 | in[2][x] << 16;
}

static void line_c(float start, float step, int count, float *places)
{
    for (int i = 0; i < count; i++)
        places[i] = fmaf(step, (float)i, start);
}

static void snap_c(float *places, int count, int side)
{
    for (int i = 0; i < count; i++)
        places[i] = places[i] == (float)side - 0.5f ? (float)side - 1 : floorf(places[i] + 0.5f);
}

static void sample_pixel(int taps, const struct cv_source *source, float x, float y,
                         uint8_t levels[3])
{
    float across[8] = {0}, down[8] = {0}, row[3][8] = {0}, column[3][8] = {0};
    int left = cv_weigh(source, taps, x, across), top = cv_weigh(source, taps, y, down);
    for (int j = 0; j < taps; j++) {
        for (int i = 0; i < taps; i++) {
            int32_t index = cv_index(source, left + i, top + j);
            for (int c = 0; c < 3; c++)
                row[c][i] = (uint8_t)((index < 0 ? source->fill : source->pixels[index]) >> 8 * c);
        }
        for (int c = 0; c < 3; c++)
            column[c][j] = cv_mix(taps, row[c], across);
    }
    for (int c = 0; c < 3; c++)
        levels[c] = cv_level(cv_mix(taps, column[c], down));
}

static void sample(int taps, const struct cv_source *source, const float *xs, const float *ys,
                   int count, uint8_t *const out[3])
{
    for (int i = 0; i < count; i++) {
        uint8_t levels[3];
        sample_pixel(taps, source, xs[i], ys[i], levels);
        for (int c = 0; c < 3; c++)
            out[c][i] = levels[c];
    }
}

CV_SAMPLERS(sample)

void cv_remap_dsp_init(struct cv_remap_dsp *dsp, unsigned cpu)
{
    dsp->interleave = interleave_c;
    dsp->line = line_c;
    dsp->snap = snap_c;
    use_samplers(dsp);
    for (int phase = 0; phase < CV_PHASES; phase++) {
        float weights[8];
        cv_lanczos_weights((float)phase / CV_PHASES, weights);
        for (int i = 0; i < 8; i++)
            dsp->lanczos[i][phase] = phase ? weights[i] : (float)(i == 3); /* no denormals */
    }
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        cv_remap_dsp_init_avx2(dsp);
#else
    (void)cpu;
#endif
}

cv_sampler *cv_sampler_of(const struct cv_remap_dsp *dsp, enum cv_filter filter)
{
    if (filter == CV_NEAREST || filter == CV_NEAREST_EXACT)
        return dsp->nearest;
    return filter == CV_CUBIC ? dsp->cubic : filter == CV_LANCZOS4 ? dsp->lanczos4 : dsp->linear;
}
