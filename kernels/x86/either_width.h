/* For kernels that are written once and compiled for AVX2 and for AVX-512. The file that includes
 * this first defines WIDTH, the bytes of a vector, as 32 or 64. V(add_epi8) is that width's
 * intrinsic. Unpacking and packing work within 16 bytes at either width, and undo each other. */
#pragma once

#include <immintrin.h>

#include "kernels/x86/dsp.h"

#if WIDTH == 32

#define V(name) _mm256_##name
typedef __m256i vector;
typedef __m256 floats;
typedef __m256i flags; /* one for each byte, in its top bit */
#define BITS(name) _mm256_##name##_si256

static inline flags equal(vector a, vector b)
{
    return _mm256_cmpeq_epi8(a, b);
}

static inline flags negative(vector bytes)
{
    return bytes;
}

static inline vector choose(flags which, vector yes, vector no)
{
    return _mm256_blendv_epi8(no, yes, which);
}

/* The same 16 bytes throughout. */
static inline vector load_sixteen(const void *from)
{
    return _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

static inline floats floor_floats(floats values)
{
    return _mm256_floor_ps(values);
}

/* A quarter of a vector of levels. */
static inline vector load_as_ints(const uint8_t *from)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

/* For four results of load_as_ints() that have been packed. */
static inline vector in_order(vector packed)
{
    return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* Half a vector of levels. */
static inline vector load_as_words(const uint8_t *from)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
}

/* For two results of load_as_words() that have been packed. */
static inline vector halves_in_order(vector packed)
{
    return _mm256_permute4x64_epi64(packed, 0xd8);
}

/* Clamps each. Only AVX2 has this. */
static inline void store_ints_as_levels(uint8_t *to, vector ints)
{
    __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
    _mm_storel_epi64((void *)to, _mm_packus_epi16(words, words));
}

#else

#define V(name) _mm512_##name
typedef __m512i vector;
typedef __m512 floats;
typedef __mmask64 flags;
#define BITS(name) _mm512_##name##_si512

static inline flags equal(vector a, vector b)
{
    return _mm512_cmpeq_epi8_mask(a, b);
}

static inline flags negative(vector bytes)
{
    return _mm512_movepi8_mask(bytes);
}

static inline vector choose(flags which, vector yes, vector no)
{
    return _mm512_mask_blend_epi8(which, no, yes);
}

static inline vector load_sixteen(const void *from)
{
    return _mm512_broadcast_i32x4(_mm_loadu_si128(from));
}

static inline floats floor_floats(floats values)
{
    return _mm512_roundscale_ps(values, _MM_FROUND_TO_NEG_INF);
}

static inline vector load_as_ints(const uint8_t *from)
{
    return _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}

static inline vector in_order(vector packed)
{
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed);
}

static inline vector load_as_words(const uint8_t *from)
{
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)from));
}

static inline vector halves_in_order(vector packed)
{
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed);
}

#endif

static inline vector load(const void *from)
{
    return BITS(loadu)(from);
}

static inline void store(void *to, vector value)
{
    BITS(storeu)(to, value);
}

static inline vector bytes_of(int value)
{
    return V(set1_epi8)((char)value);
}

static inline vector words_of(int value)
{
    return V(set1_epi16)((short)value);
}

/* Half 0 or 1 of two vectors' bytes, side by side. */
static inline vector byte_pairs(vector low, vector high, int half)
{
    return half ? V(unpackhi_epi8)(low, high) : V(unpacklo_epi8)(low, high);
}

static inline vector word_pairs(vector low, vector high, int half)
{
    return half ? V(unpackhi_epi16)(low, high) : V(unpacklo_epi16)(low, high);
}

static inline vector half_as_words(vector bytes, int half)
{
    return byte_pairs(bytes, bytes_of(0), half);
}

/* Pairs of levels times two signed bytes, added. */
static inline vector weigh_bytes(vector pairs, int low, int high)
{
    return V(maddubs_epi16)(pairs, words_of((uint8_t)high << 8 | (uint8_t)low));
}

static inline floats quarter_as_floats(vector bytes, int quarter)
{
    static const int32_t firsts[4] = {-256, -255, -254, -253};
    vector places = V(add_epi32)(load_sixteen(firsts), V(set1_epi32)(4 * quarter));
    return V(cvtepi32_ps)(V(shuffle_epi8)(bytes, places));
}

/* Clamps each to a level. */
static inline vector join_quarters(const vector quarters[4])
{
    return V(packus_epi16)(V(packs_epi32)(quarters[0], quarters[1]),
                           V(packs_epi32)(quarters[2], quarters[3]));
}
