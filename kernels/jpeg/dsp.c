/* The decoder's kernels in plain C. */
#include "kernels/jpeg/dsp.h"

#include <stdlib.h>

#include "kernels/cpu.h"
#include "kernels/jpeg/lanes.h"

static size_t unstuff_c(uint8_t *out, const uint8_t **in, const uint8_t *end)
{
    size_t size = 0;
    const uint8_t *at = *in;
    while (at < end && (at[0] != 0xff || at[1] == 0)) {
        out[size++] = at[0];
        at += at[0] == 0xff ? 2 : 1;
    }
    *in = at;
    return size;
}

static size_t count_stuffed_c(const uint8_t *bytes, size_t size)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += bytes[i] == 0xff;
    return count;
}

static void idct_c(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                   const uint16_t *quantisers)
{
    for (int n = 0; n < blocks.count; n++) {
        int16_t *block = blocks.first + n / 2 * blocks.pair_step + n % 2 * blocks.step;
        int32_t levels[64];
        for (int i = 0; i < 64; i++)
            levels[jpeg_zigzag[i]] = block[i] * quantisers[i];
        memset(block, 0, 64 * sizeof(*block));
        jpeg_idct(levels);
        for (int y = 0; y < 8; y++)
            for (int x = 0; x < 8; x++)
                out[y * stride + 8 * n + x] = jpeg_clamp(levels[8 * y + x] + 128);
    }
}

static int exact_reach(const int16_t *block, const uint16_t *quantisers)
{
    int32_t levels[64];
    int squares = 0, reach = 0;
    for (int i = 0; i < 64; i++) {
        int value = levels[jpeg_zigzag[i]] = block[i] * quantisers[i];
        if (abs(value) > JPEG_LARGEST_NORM)
            return JPEG_UNREACHABLE;
        squares += value * value;
    }
    if (squares > JPEG_LARGEST_NORM * JPEG_LARGEST_NORM)
        return JPEG_UNREACHABLE;
    jpeg_idct(levels);
    for (int i = 0; i < 64; i++)
        reach = jpeg_max(reach, abs(levels[i]));
    return reach;
}

static void measure_c(uint16_t *reaches, int16_t *blocks, int count,
                      const uint16_t *const *quantisers)
{
    for (int n = 0; n < count; n++, blocks += 64) {
        int sum = 0;
        for (int i = 0; i < 64; i++)
            sum += jpeg_min(abs(blocks[i]) * quantisers[n][i], INT16_MAX);
        reaches[n] = sum <= JPEG_ESTIMATED_SUM ? JPEG_REACH_ESTIMATE(sum)
                                               : exact_reach(blocks, quantisers[n]);
        memset(blocks, 0, 64 * sizeof(*blocks));
    }
}

static void upsample_across_c(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                              int even_bias, int odd_bias)
{
    for (int i = 0; i < count; i++) {
        int middle = jpeg_blend(near[i], far[i]);
        out[2 * i] = jpeg_upsample_across(middle, jpeg_blend(near[i - 1], far[i - 1]), even_bias);
        out[2 * i + 1] =
            jpeg_upsample_across(middle, jpeg_blend(near[i + 1], far[i + 1]), odd_bias);
    }
}

static void upsample_down_c(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                            int bias)
{
    for (int i = 0; i < count; i++)
        out[i] = jpeg_upsample_down(near[i], far[i], bias);
}

static void to_rgb_c(uint8_t *const rgb[3], const uint8_t *const ycc[3], int count)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    const uint8_t *y = ycc[0], *cb = ycc[1], *cr = ycc[2];
    for (int i = 0; i < count; i++)
        red[i] = jpeg_red(y[i], cr[i]);
    for (int i = 0; i < count; i++)
        green[i] = jpeg_green(y[i], cb[i], cr[i]);
    for (int i = 0; i < count; i++)
        blue[i] = jpeg_blue(y[i], cb[i]);
}

void jpeg_dsp_init(struct jpeg_dsp *dsp, unsigned cpu)
{
    *dsp = (struct jpeg_dsp){
        .unstuff = unstuff_c,
        .count_stuffed = count_stuffed_c,
        .take_steps = jpeg_take_steps_c,
        .mark_steps = jpeg_mark_steps_c,
        .idct = idct_c,
        .measure = measure_c,
        .upsample_across = upsample_across_c,
        .upsample_down = upsample_down_c,
        .to_rgb = to_rgb_c,
    };
    jpeg_dsp_init_reduced(dsp);
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        jpeg_dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        jpeg_dsp_init_avx512(dsp);
#elif defined(HAVE_NEON)
    if (cpu & CPU_NEON)
        jpeg_dsp_init_neon(dsp);
#else
    (void)cpu;
#endif
}
