/* The AVX2 stores' writes to a batch. */
#pragma once

#include <immintrin.h>

#include "kernels/x86/store.h"

SPECIALISED void put_half(struct variant v, uint8_t *out, __m128i bytes)
{
    if (v.stream)
        _mm_stream_si128((__m128i *)out, bytes);
    else
        _mm_storeu_si128((__m128i *)out, bytes);
}

SPECIALISED void put_whole(struct variant v, uint8_t *out, __m256i bytes)
{
    if (v.stream)
        _mm256_stream_si256((__m256i *)out, bytes);
    else
        _mm256_storeu_si256((__m256i *)out, bytes);
}

/* Sixteen elements of float32 or float16. */
SPECIALISED void put_floats(struct variant v, uint8_t *out, __m256 a, __m256 b)
{
    if (v.type == PIXEL_FLOAT32) {
        put_whole(v, out, _mm256_castps_si256(a));
        put_whole(v, out + 32, _mm256_castps_si256(b));
    } else {
        put_half(v, out, _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
        put_half(v, out + 16, _mm256_cvtps_ph(b, _MM_FROUND_TO_NEAREST_INT));
    }
}
