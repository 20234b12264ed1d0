/* Stands in for the compiler's header when AVX-512 kernels are built for a machine with only AVX2.
 * SIMDe emulates most of the instructions, and those that version 0.7.4 lacks are below. */
#ifndef STOKER_SIMDE_IMMINTRIN_H
#define STOKER_SIMDE_IMMINTRIN_H

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#endif
