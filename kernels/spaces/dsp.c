#include "kernels/spaces/dsp.h"

#include "kernels/cpu.h"

#define PIXEL_AT(planes, i)                            \
    {                                                  \
        (planes)[0][i], (planes)[1][i], (planes)[2][i] \
    }

/* Runs a statement that changes `pixel`, for each `i` of a run. */
#define CHANGE_PIXELS(planes, count, statement) \
    for (size_t i = 0; i < (count); i++) {      \
        int pixel[3] = PIXEL_AT(planes, i);     \
        statement;                              \
        for (int c = 0; c < 3; c++)             \
            (planes)[c][i] = pixel[c];          \
    }

static void gray(uint8_t *const rgb[3], uint8_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++)
        out[i] = gray_of((int[3])PIXEL_AT(rgb, i));
}

static void saturate(uint8_t *const rgb[3], size_t count, float factor, float rest)
{
    for (size_t i = 0; i < count; i++) {
        int level = gray_of((int[3])PIXEL_AT(rgb, i));
        for (int c = 0; c < 3; c++)
            rgb[c][i] = saturated(rgb[c][i], level, factor, rest);
    }
}

static void shift_hsv(uint8_t *const rgb[3], size_t count, struct hsv_shift shift)
{
    CHANGE_PIXELS(rgb, count, pixel_shift_hsv(pixel, shift))
}

static void to_ycc(uint8_t *const planes[3], size_t count)
{
    CHANGE_PIXELS(planes, count, pixel_to_ycc(pixel))
}

static void from_ycc(uint8_t *const planes[3], size_t count)
{
    CHANGE_PIXELS(planes, count, pixel_from_ycc(pixel))
}

static void to_lab(uint8_t *const planes[3], size_t count, const struct lab_tables *tables)
{
    CHANGE_PIXELS(planes, count, pixel_to_lab(pixel, tables))
}

static void from_lab(uint8_t *const planes[3], size_t count, const struct lab_tables *tables)
{
    CHANGE_PIXELS(planes, count, pixel_from_lab(pixel, tables))
}

static float mix_pair(uint32_t bytes, float rightward)
{
    return (float)(bytes & 255) * (1 - rightward) + (float)(bytes >> 8 & 255) * rightward;
}

static void mix_tiles(uint8_t *levels, size_t count, struct tile_mix mix)
{
    for (size_t x = 0; x < count; x++) {
        uint32_t word = mix.tables[mix.offsets[x] + levels[x]];
        levels[x] = cv_level(mix_pair(word, mix.rightward[x]) * (1 - mix.downward) +
                             mix_pair(word >> 16, mix.rightward[x]) * mix.downward);
    }
}

static void add_noise(uint8_t *levels, size_t count, const float *noise, float mean,
                      float deviation)
{
    for (size_t i = 0; i < count; i++)
        levels[i] = within(levels[i] + (int)(mean + deviation * noise[i]), 0, 255);
}

static void lightness_moments(uint8_t *const rgb[3], size_t count, uint64_t moments[2])
{
    for (size_t i = 0; i < count; i++) {
        int pixel[3] = PIXEL_AT(rgb, i), sum = greatest_of(pixel) + least_of(pixel);
        moments[0] += sum;
        moments[1] += sum * sum;
    }
}

static float lift_of(const struct iso_noise *noise, float uniform)
{
    int events = 0;
    for (int k = 0; k < POISSON_TERMS; k++)
        events += uniform >= noise->thresholds[k];
    return (float)events * noise->lift;
}

static void add_iso_noise(uint8_t *const rgb[3], size_t count, const float *normal,
                          const float *uniform, const struct iso_noise *noise)
{
    CHANGE_PIXELS(rgb, count,
                  pixel_disturb_hls(pixel, normal[i] * noise->turn, lift_of(noise, uniform[i])))
}

const struct spaces_dsp spaces_dsp_c = {
    gray,      saturate,  shift_hsv,         to_ycc,       from_ycc, to_lab, from_lab,
    mix_tiles, add_noise, lightness_moments, add_iso_noise};

void spaces_dsp_init(struct spaces_dsp *dsp, unsigned cpu)
{
    *dsp = spaces_dsp_c;
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        spaces_dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        spaces_dsp_init_avx512(dsp);
#else
    (void)cpu;
#endif
}
