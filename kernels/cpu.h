/* The instruction sets that kernels are written for. */
#pragma once

enum cpu_flags {
    CPU_AVX2 = 1 << 0,   /* with FMA, F16C, BMI1 and BMI2 */
    CPU_AVX512 = 1 << 1, /* F, BW, DQ, VL, VBMI, VBMI2 and VNNI: Ice Lake, Zen 4 and later */
    CPU_NEON = 1 << 2,   /* with Armv8.2's dot products: Graviton 2, Grace and later */
};

/* What this machine and this build can run. CPU_AVX512 implies CPU_AVX2. */
unsigned cpu_detect(void);
