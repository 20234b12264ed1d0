#include "kernels/transpose.h"

#include "kernels/cpu.h"

void transpose_plane_c(const uint8_t *in, ptrdiff_t in_stride, int width, int height, uint8_t *out,
                       ptrdiff_t out_stride)
{
    for (int x = 0; x < width; x++)
        for (int y = 0; y < height; y++)
            out[x * out_stride + y] = in[y * in_stride + x];
}

void transpose_dsp_init(struct transpose_dsp *dsp, unsigned cpu)
{
    dsp->plane = transpose_plane_c;
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        dsp->plane = transpose_plane_avx2;
#elif defined(HAVE_NEON)
    if (cpu & CPU_NEON)
        dsp->plane = transpose_plane_neon;
#else
    (void)cpu;
#endif
}
