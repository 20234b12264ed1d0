/* struct spaces_dsp for AVX-512. */
#define WIDTH 64
#include "kernels/x86/spaces_hsv.h"
#include "kernels/x86/spaces_levels.h"

void spaces_dsp_init_avx512(struct spaces_dsp *dsp)
{
    dsp->gray = gray_simd;
    dsp->saturate = saturate_simd;
    dsp->shift_hsv = shift_hsv_simd;
    dsp->add_noise = add_noise_simd;
}
