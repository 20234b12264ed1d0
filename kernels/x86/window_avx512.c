/* struct window_dsp for AVX-512. */
#define WIDTH 64
#include "kernels/x86/window_median.h"
#include "kernels/x86/window_sums.h"

void window_dsp_init_avx512(struct window_dsp *dsp)
{
    window_dsp_init_sums(dsp);
    dsp->median = median_simd;
}
