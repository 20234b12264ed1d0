/* pixel_shift_hsv() on 32 pixels. Whatever needs no division or float is done on bytes. */
#include "kernels/spaces/dsp.h"
#include "kernels/x86/lanes_avx2.h"

#define BYTES(value) _mm256_set1_epi8((char)(value))

struct hsv {
    __m256i hue, saturation, value;
};

/* hsv_ratio(), whose products floats hold exactly. The whole is not 0. */
static inline __m256i ratio(int scale, __m256i part, __m256i whole)
{
    __m256 reciprocal = _mm256_round_ps((float)(scale << HSV_BITS) / _mm256_cvtepi32_ps(whole),
                                        _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    __m256 scaled = _mm256_fmadd_ps(_mm256_cvtepi32_ps(part), reciprocal,
                                    _mm256_set1_ps((HUES << HSV_BITS) + (1 << (HSV_BITS - 1))));
    return _mm256_srli_epi32(_mm256_cvttps_epi32(scaled), HSV_BITS);
}

/* Narrows what ratio() gives, which is HUES too great, to 16 bits. */
static inline __m256i ratios(int scale, __m256i parts, __m256i wholes)
{
    __m256i zero = _mm256_setzero_si256(), signs = _mm256_srai_epi16(parts, 15);
    return _mm256_packs_epi32(
        ratio(scale, _mm256_unpacklo_epi16(parts, signs), _mm256_unpacklo_epi16(wholes, zero)),
        ratio(scale, _mm256_unpackhi_epi16(parts, signs), _mm256_unpackhi_epi16(wholes, zero)));
}

static inline __m256i half_of(__m256i low, __m256i high, int half)
{
    return half ? _mm256_unpackhi_epi8(low, high) : _mm256_unpacklo_epi8(low, high);
}

static inline __m256i less_a_turn(__m256i hues)
{
    return _mm256_min_epu16(hues, _mm256_sub_epi16(hues, _mm256_set1_epi16(HUES)));
}

static inline struct hsv to_hsv(__m256i red, __m256i green, __m256i blue, int turn)
{
    __m256i zero = _mm256_setzero_si256(),
            most = _mm256_max_epu8(_mm256_max_epu8(red, green), blue);
    __m256i spread = _mm256_sub_epi8(most, _mm256_min_epu8(_mm256_min_epu8(red, green), blue));
    __m256i reddest = _mm256_cmpeq_epi8(most, red), greenest = _mm256_cmpeq_epi8(most, green);
    __m256i plus = _mm256_blendv_epi8(_mm256_blendv_epi8(red, blue, greenest), green, reddest);
    __m256i minus = _mm256_blendv_epi8(_mm256_blendv_epi8(green, red, greenest), blue, reddest);
    __m256i sixths = _mm256_andnot_si256(reddest, _mm256_blendv_epi8(BYTES(4), BYTES(2), greenest));
    __m256i some_spread = _mm256_max_epu8(spread, BYTES(1)),
            some_value = _mm256_max_epu8(most, BYTES(1));
    __m256i hues[2], saturations[2];
    for (int half = 0; half < 2; half++) {
        __m256i wide_spread = half_of(spread, zero, half);
        __m256i numerator = _mm256_add_epi16(
            _mm256_maddubs_epi16(half_of(plus, minus, half), _mm256_set1_epi16((short)0xff01)),
            _mm256_mullo_epi16(wide_spread, half_of(sixths, zero, half)));
        __m256i hue = ratios(HUES / 6, numerator, half_of(some_spread, zero, half));
        hues[half] =
            less_a_turn(less_a_turn(_mm256_add_epi16(hue, _mm256_set1_epi16((short)turn))));
        saturations[half] = _mm256_sub_epi16(
            ratios(255, wide_spread, half_of(some_value, zero, half)), _mm256_set1_epi16(HUES));
    }
    return (struct hsv){_mm256_packus_epi16(hues[0], hues[1]),
                        _mm256_packus_epi16(saturations[0], saturations[1]), most};
}

static inline __m256i shifted(__m256i levels, int shift)
{
    return _mm256_subs_epu8(_mm256_adds_epu8(levels, BYTES(shift > 0 ? shift : 0)),
                            BYTES(shift < 0 ? -shift : 0));
}

/* Of the greatest, middle and least level, the one that `places` names for each pixel's sector. */
static inline __m256i pick(const __m256i ranked[3], __m256i sectors, uint64_t places)
{
    __m256i place = _mm256_shuffle_epi8(_mm256_set1_epi64x((long long)places), sectors);
    return _mm256_blendv_epi8(
        _mm256_blendv_epi8(ranked[0], ranked[1], _mm256_add_epi8(place, place)), ranked[2], place);
}

static inline void from_hsv(struct hsv in, __m256i rgb[3])
{
    __m256i hues[4], saturations[4], values[4], sectors[4], parts[3][4];
    split_quarters(in.hue, hues);
    split_quarters(in.saturation, saturations);
    split_quarters(in.value, values);
    for (int i = 0; i < 4; i++) {
        __m256 s = _mm256_cvtepi32_ps(saturations[i]) * (1.0f / 255);
        __m256 v = _mm256_cvtepi32_ps(values[i]) * (1.0f / 255);
        __m256 sixths = _mm256_cvtepi32_ps(hues[i]) * (6.0f / HUES);
        sectors[i] = _mm256_cvttps_epi32(sixths);
        __m256 along = sixths - _mm256_cvtepi32_ps(sectors[i]);
        __m256 fall = _mm256_blendv_ps(1 - along, along,
                                       _mm256_castsi256_ps(_mm256_slli_epi32(sectors[i], 31)));
        parts[0][i] = _mm256_cvttps_epi32(v * 255);
        parts[1][i] = _mm256_cvttps_epi32(v * _mm256_fnmadd_ps(s, fall, _mm256_set1_ps(1)) * 255);
        parts[2][i] = _mm256_cvttps_epi32(v * (1 - s) * 255);
    }
    __m256i ranked[3] = {join_quarters(parts[0]), join_quarters(parts[1]), join_quarters(parts[2])};
    __m256i sector = join_quarters(sectors);
    /* A byte for each sector, from the lowest: 0x40 for the middle level and 0x80 for the least. */
    rgb[0] = pick(ranked, sector, 0x004080804000);
    rgb[1] = pick(ranked, sector, 0x808040000040);
    rgb[2] = pick(ranked, sector, 0x400000408080);
}

/* Two passes over a stretch, since each is a long chain and short loops let chains overlap. */
static void shift_stretch(uint8_t *const rgb[3], int vectors, struct hsv_shift shift)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    struct hsv stretch[16];
    for (int i = 0; i < vectors; i++) {
        struct hsv hsv = to_hsv(load_32(red + 32 * i), load_32(green + 32 * i),
                                load_32(blue + 32 * i), shift.hue);
        __m256i gray = _mm256_cmpeq_epi8(hsv.saturation, _mm256_setzero_si256());
        hsv.saturation = _mm256_andnot_si256(gray, shifted(hsv.saturation, shift.saturation));
        hsv.value = shifted(hsv.value, shift.value);
        stretch[i] = hsv;
    }
    for (int i = 0; i < vectors; i++) {
        __m256i out[3];
        from_hsv(stretch[i], out);
        store_32(red + 32 * i, out[0]);
        store_32(green + 32 * i, out[1]);
        store_32(blue + 32 * i, out[2]);
    }
}

void shift_hsv_avx2(uint8_t *const rgb[3], size_t count, struct hsv_shift shift)
{
    size_t done = 0;
    for (size_t vectors; (vectors = (count - done) / 32) > 0; done += 32 * vectors) {
        vectors = vectors < 16 ? vectors : 16;
        shift_stretch(PLANES_FROM(rgb, done), (int)vectors, shift);
    }
    spaces_plain.shift_hsv(PLANES_FROM(rgb, done), count - done, shift);
}
