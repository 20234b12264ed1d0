/* Stands in for the compiler's header when AVX-512 kernels are built for a machine with only AVX2.
 * SIMDe emulates most of the instructions, and those that version 0.7.4 lacks are below. */
#ifndef STOKER_SIMDE_IMMINTRIN_H
#define STOKER_SIMDE_IMMINTRIN_H

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

static inline __m256i simde_half(__m512i a, int index)
{
    return simde__m512i_to_private(a).m256i[index];
}

static inline __m512i simde_join(__m256i low, __m256i high)
{
    return simde__m512i_from_private((simde__m512i_private){.m256i = {low, high}});
}

static inline __m512i simde_cvtepu8_epi32(__m128i a)
{
    return simde_join(_mm256_cvtepu8_epi32(a), _mm256_cvtepu8_epi32(_mm_srli_si128(a, 8)));
}
#undef _mm512_cvtepu8_epi32
#define _mm512_cvtepu8_epi32 simde_cvtepu8_epi32

static inline __m256i simde_cvtepi32_epi16(__m512i a)
{
    simde__m256i_private result;
    for (int i = 0; i < 16; i++)
        result.u16[i] = (uint16_t)simde__m512i_to_private(a).u32[i];
    return simde__m256i_from_private(result);
}
#undef _mm512_cvtepi32_epi16
#define _mm512_cvtepi32_epi16 simde_cvtepi32_epi16

static inline __m512 simde_cvtepi32_ps(__m512i a)
{
    return _mm512_castsi512_ps(
        simde_join(_mm256_castps_si256(_mm256_cvtepi32_ps(simde_half(a, 0))),
                   _mm256_castps_si256(_mm256_cvtepi32_ps(simde_half(a, 1)))));
}
#undef _mm512_cvtepi32_ps
#define _mm512_cvtepi32_ps simde_cvtepi32_ps

static inline __m512i simde_srai_epi32(__m512i a, unsigned count)
{
    return simde_join(_mm256_srai_epi32(simde_half(a, 0), count),
                      _mm256_srai_epi32(simde_half(a, 1), count));
}
#undef _mm512_srai_epi32
#define _mm512_srai_epi32 simde_srai_epi32

static inline __m512i simde_cvttps_epi32(__m512 a)
{
    return simde_join(_mm256_cvttps_epi32(simde__m512_to_private(a).m256[0]),
                      _mm256_cvttps_epi32(simde__m512_to_private(a).m256[1]));
}
#undef _mm512_cvttps_epi32
#define _mm512_cvttps_epi32 simde_cvttps_epi32

#undef _mm512_cvtps_epi32
#define _mm512_cvtps_epi32(a) simde_cvttps_epi32(_mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT))

static inline __m512i simde_cvtepu8_epi16(__m256i a)
{
    return simde_join(_mm256_cvtepu8_epi16(_mm256_castsi256_si128(a)),
                      _mm256_cvtepu8_epi16(_mm256_extracti128_si256(a, 1)));
}
#undef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16 simde_cvtepu8_epi16

static inline __m512i simde_mulhi_epu16(__m512i a, __m512i b)
{
    return simde_join(_mm256_mulhi_epu16(simde_half(a, 0), simde_half(b, 0)),
                      _mm256_mulhi_epu16(simde_half(a, 1), simde_half(b, 1)));
}
#undef _mm512_mulhi_epu16
#define _mm512_mulhi_epu16 simde_mulhi_epu16

static inline __m512i simde_maskz_compress_epi8(uint64_t keep, __m512i a)
{
    simde__m512i_private result = {0};
    for (int i = 0, size = 0; i < 64; i++)
        if (keep >> i & 1)
            result.u8[size++] = simde__m512i_to_private(a).u8[i];
    return simde__m512i_from_private(result);
}
#undef _mm512_maskz_compress_epi8
#define _mm512_maskz_compress_epi8 simde_maskz_compress_epi8

/* Its alias has the arguments of the masked version. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

#undef _mm512_cvtps_ph
#define _mm512_cvtps_ph(a, rounding)                                                \
    _mm256_setr_m128i(_mm256_cvtps_ph(simde__m512_to_private(a).m256[0], rounding), \
                      _mm256_cvtps_ph(simde__m512_to_private(a).m256[1], rounding))

/* Faults on an address that the real instruction would. */
static inline void simde_stream_ps(float *out, __m512 a)
{
    if ((uintptr_t)out % 64)
        __builtin_trap();
    _mm512_storeu_ps(out, a);
}
#undef _mm512_stream_ps
#define _mm512_stream_ps simde_stream_ps

#endif
