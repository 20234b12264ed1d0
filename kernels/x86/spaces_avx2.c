/* struct spaces_dsp for AVX2. AVX-512 uses the kernels that are written here too. */
#define WIDTH 32
#include "kernels/x86/spaces_hsv.h"
#include "kernels/x86/spaces_levels.h"

/* Eight integers, for which C's operators work. */
typedef int32_t ints __attribute__((vector_size(32)));

/* Runs a statement that changes the eight pixels in `pixel`, for each whole eight from `i` on. */
#define CHANGE_PIXELS(planes, count, statement)                                                 \
    for (uint8_t * at[3] = {(planes)[0], (planes)[1], (planes)[2]}; i + 8 <= (count); i += 8) { \
        ints pixel[3];                                                                          \
        for (int c = 0; c < 3; c++)                                                             \
            pixel[c] = (ints)load_as_ints(at[c] + i);                                           \
        statement;                                                                              \
        for (int c = 0; c < 3; c++)                                                             \
            store_ints_as_levels(at[c] + i, (__m256i)pixel[c]);                                 \
    }

static inline ints descaled(ints values, int bits)
{
    return (values + (1 << (bits - 1))) >> bits;
}

/* Both factors fit in 16 bits, with their signs. */
static inline ints times(ints values, int factor)
{
    return (ints)_mm256_madd_epi16((__m256i)values, _mm256_set1_epi32(factor & 0xffff));
}

static inline __m256 floats_of(ints values)
{
    return _mm256_cvtepi32_ps((__m256i)values);
}

static inline ints fetch(const void *table, ints byte_offsets)
{
    return (ints)_mm256_i32gather_epi32(table, (__m256i)byte_offsets, 1);
}

static inline void eight_to_ycc(ints pixel[3])
{
    ints red = pixel[0], blue = pixel[2];
    pixel[0] = descaled(times(red, Y_OF_RED) + times(pixel[1], Y_OF_GREEN) + times(blue, Y_OF_BLUE),
                        YCC_BITS);
    pixel[1] = 128 + descaled(times(red - pixel[0], CR_OF_RED), YCC_BITS);
    pixel[2] = 128 + descaled(times(blue - pixel[0], CB_OF_BLUE), YCC_BITS);
}

static void to_ycc(uint8_t *const planes[3], size_t count)
{
    size_t i = 0;
    CHANGE_PIXELS(planes, count, eight_to_ycc(pixel))
    spaces_dsp_c.to_ycc(PLANES_FROM(planes, i), count - i);
}

static inline void eight_from_ycc(ints pixel[3])
{
    ints y = pixel[0], cr = pixel[1] - 128, cb = pixel[2] - 128;
    pixel[0] = y + descaled(times(cr, RED_OF_CR), YCC_BITS);
    pixel[1] = y + descaled(times(cr, GREEN_OF_CR) + times(cb, GREEN_OF_CB), YCC_BITS);
    pixel[2] = y + descaled(times(cb, BLUE_OF_CB), YCC_BITS);
}

static void from_ycc(uint8_t *const planes[3], size_t count)
{
    size_t i = 0;
    CHANGE_PIXELS(planes, count, eight_from_ycc(pixel))
    spaces_dsp_c.from_ycc(PLANES_FROM(planes, i), count - i);
}

static inline void eight_to_lab(ints pixel[3], const struct lab_tables *tables)
{
    ints linear[3], roots[3];
    for (int c = 0; c < 3; c++) /* times() ignores the upper halves */
        linear[c] = fetch(tables->linear, 2 * pixel[c]);
    for (int c = 0; c < 3; c++) {
        const int32_t *weights = tables->to_xyz[c];
        ints sum = times(linear[0], weights[0]) + times(linear[1], weights[1]) +
                   times(linear[2], weights[2]);
        roots[c] = fetch(tables->root, 2 * descaled(sum, LAB_MATRIX_BITS)) & 0xffff;
    }
    pixel[0] = descaled(LAB_L_SCALE * roots[1] - LAB_L_OFFSET, LAB_ROOT_BITS);
    pixel[1] = 128 + descaled(times(roots[0] - roots[1], 500), LAB_ROOT_BITS);
    pixel[2] = 128 + descaled(times(roots[1] - roots[2], 200), LAB_ROOT_BITS);
}

static void to_lab(uint8_t *const planes[3], size_t count, const struct lab_tables *tables)
{
    size_t i = 0;
    CHANGE_PIXELS(planes, count, eight_to_lab(pixel, tables))
    spaces_dsp_c.to_lab(PLANES_FROM(planes, i), count - i, tables);
}

/* A quotient that is not whole is too far from being so for a float to round it there. */
static inline ints cubes(ints roots)
{
    ints line = (ints)_mm256_cvttps_epi32(floats_of(times(roots, 108)) / 841) - LAB_LINE_OFFSET;
    ints cube = (roots * roots >> LAB_BACK_BITS) * roots >> LAB_BACK_BITS;
    return (ints)_mm256_blendv_epi8((__m256i)line, (__m256i)cube, (__m256i)(roots > LAB_KNEE));
}

static inline void eight_from_lab(ints pixel[3], const struct lab_tables *tables)
{
    ints y = fetch(tables->lightness, 4 * pixel[0]), root = y >> 16;
    ints x = cubes(root + LAB_A_FRACTION(pixel[1])), z = cubes(root - LAB_B_FRACTION(pixel[2]));
    for (int c = 0; c < 3; c++) {
        const int32_t *weights = tables->from_xyz[c];
        ints linear =
            descaled(x * weights[0] + times(y, weights[1]) + z * weights[2], LAB_BACK_BITS);
        __m256i index = _mm256_min_epi32(_mm256_max_epi32((__m256i)linear, _mm256_setzero_si256()),
                                         _mm256_set1_epi32(LAB_BACK_LEVELS - 1));
        pixel[c] = fetch(tables->level, (ints)index) & 255;
    }
}

static void from_lab(uint8_t *const planes[3], size_t count, const struct lab_tables *tables)
{
    size_t i = 0;
    CHANGE_PIXELS(planes, count, eight_from_lab(pixel, tables))
    spaces_dsp_c.from_lab(PLANES_FROM(planes, i), count - i, tables);
}

static inline __m256 mix_pairs(ints bytes, __m256 rightward)
{
    return floats_of(bytes & 255) * (1 - rightward) + floats_of(bytes >> 8 & 255) * rightward;
}

static void mix_tiles(uint8_t *levels, size_t count, struct tile_mix mix)
{
    for (; count >= 8; count -= 8, levels += 8, mix.offsets += 8, mix.rightward += 8) {
        ints words = fetch(mix.tables, 4 * ((ints)load(mix.offsets) + (ints)load_as_ints(levels)));
        __m256 rightward = _mm256_loadu_ps(mix.rightward);
        store_ints_as_levels(levels,
                             _mm256_cvtps_epi32(mix_pairs(words, rightward) * (1 - mix.downward) +
                                                mix_pairs(words >> 16, rightward) * mix.downward));
    }
    spaces_dsp_c.mix_tiles(levels, count, mix);
}

/* A stretch is short enough for 32-bit totals. */
static void lightness_moments(uint8_t *const rgb[3], size_t count, uint64_t moments[2])
{
    size_t i = 0;
    while (i + 16 <= count) {
        ints totals = {0}, squares = {0};
        for (int stretch = 0; stretch < 1024 && i + 16 <= count; stretch++, i += 16) {
            __m256i r = load_as_words(rgb[0] + i), g = load_as_words(rgb[1] + i),
                    b = load_as_words(rgb[2] + i);
            __m256i sums = _mm256_add_epi16(_mm256_max_epi16(_mm256_max_epi16(r, g), b),
                                            _mm256_min_epi16(_mm256_min_epi16(r, g), b));
            totals += (ints)_mm256_madd_epi16(sums, _mm256_set1_epi16(1));
            squares += (ints)_mm256_madd_epi16(sums, sums);
        }
        for (int lane = 0; lane < 8; lane++) {
            moments[0] += totals[lane];
            moments[1] += squares[lane];
        }
    }
    spaces_dsp_c.lightness_moments(PLANES_FROM(rgb, i), count - i, moments);
}

static inline __m256 at_least(__m256 values, float least)
{
    return _mm256_max_ps(values, _mm256_set1_ps(least));
}

static inline __m256 at_most(__m256 values, float most)
{
    return _mm256_min_ps(values, _mm256_set1_ps(most));
}

static inline __m256 where_equal(__m256 first, __m256 second, __m256 then, __m256 otherwise)
{
    return _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps(first, second, _CMP_EQ_OQ));
}

static inline void eight_disturb_hls(ints pixel[3], __m256 turn, __m256 lift)
{
    __m256 r = floats_of(pixel[0]), g = floats_of(pixel[1]), b = floats_of(pixel[2]);
    __m256 most = _mm256_max_ps(_mm256_max_ps(r, g), b),
           least = _mm256_min_ps(_mm256_min_ps(r, g), b);
    __m256 spread = most - least, sum = most + least, light = sum * 0.5f;
    __m256 numerator =
        where_equal(most, r, g - b, where_equal(most, g, b - r + 2 * spread, r - g + 4 * spread));
    __m256 hue = numerator / at_least(spread, 1) + turn;
    __m256 saturation = spread / at_least(_mm256_min_ps(sum, 510 - sum), 1);
    light = at_most(light + lift * (255 - light), 255);
    __m256 reach = saturation * _mm256_min_ps(light, 255 - light);
    for (int c = 0; c < 3; c++) {
        __m256 away = hue - (float)(2 * c);
        away -=
            6 * _mm256_round_ps(away * (1.0f / 6), _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
        away = _mm256_andnot_ps(_mm256_set1_ps(-0.0f), away);
        pixel[c] =
            (ints)_mm256_cvtps_epi32(light + reach * at_most(at_least(3 - (away + away), -1), 1));
    }
}

static inline __m256 lifts_of(const struct iso_noise *noise, __m256 uniform)
{
    ints events = {0};
    for (int k = 0; k < POISSON_TERMS; k++)
        events -= uniform >= noise->thresholds[k];
    return floats_of(events) * noise->lift;
}

static void add_iso_noise(uint8_t *const rgb[3], size_t count, const float *normal,
                          const float *uniform, const struct iso_noise *noise)
{
    size_t i = 0;
    CHANGE_PIXELS(rgb, count,
                  eight_disturb_hls(pixel, _mm256_loadu_ps(normal + i) * noise->turn,
                                    lifts_of(noise, _mm256_loadu_ps(uniform + i))))
    spaces_dsp_c.add_iso_noise(PLANES_FROM(rgb, i), count - i, normal + i, uniform + i, noise);
}

void spaces_dsp_init_avx2(struct spaces_dsp *dsp)
{
    *dsp = (struct spaces_dsp){
        gray_simd, saturate_simd,  shift_hsv_simd,    to_ycc,       from_ycc, to_lab, from_lab,
        mix_tiles, add_noise_simd, lightness_moments, add_iso_noise};
}
