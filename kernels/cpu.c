#include "kernels/cpu.h"

#ifdef HAVE_X86
#include <cpuid.h>
#include <stdbool.h>

/* Clang's __builtin_cpu_supports does not know F16C. */
static bool has_f16c(void)
{
    unsigned a, b, c, d;
    return __get_cpuid(1, &a, &b, &c, &d) && (c & bit_F16C);
}

/* The builtin also checks that the operating system saves the registers. */
#define HAS(name) __builtin_cpu_supports(name)

unsigned cpu_detect(void)
{
    if (!(HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") && has_f16c()))
        return 0;
    if (!(HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") &&
          HAS("avx512vbmi") && HAS("avx512vbmi2") && HAS("avx512vnni")))
        return CPU_AVX2;
    return CPU_AVX2 | CPU_AVX512;
}
#elif defined(HAVE_NEON)
#include <sys/auxv.h>

unsigned cpu_detect(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON : 0;
}
#else
unsigned cpu_detect(void)
{
    return 0;
}
#endif
