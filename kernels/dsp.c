#include "kernels/dsp.h"

#include <string.h>

#include "kernels/arm/dsp.h"
#include "kernels/cpu.h"
#include "kernels/x86/dsp.h"

static void split_rgbx_c(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b)
{
    for (int x = 0; x < width; x++) {
        r[x] = rgbx[4 * x];
        g[x] = rgbx[4 * x + 1];
        b[x] = rgbx[4 * x + 2];
    }
}

static void copy_out_c(uint8_t *out, const uint8_t *in, size_t size)
{
    memcpy(out, in, size);
}

/* Ordinary stores are ordered by whatever hands the batch on. */
static void store_fence_c(void)
{
}

void dsp_init(struct dsp *dsp, unsigned cpu)
{
    *dsp = (struct dsp){
        .weigh = weigh_c,
        .plan_across = plan_across_c,
        .resize_across = resize_across_c,
        .mirror_row = mirror_row_c,
        .resize_down = resize_down_c,
        .store_row = store_row_c,
        .store_fence = store_fence_c,
        .copy_out = copy_out_c,
        .split_rgbx = split_rgbx_c,
        .unfilter_row = unfilter_row_c,
    };
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        dsp_init_avx2(dsp);
    if (cpu & CPU_AVX512)
        dsp_init_avx512(dsp);
#elif defined(HAVE_NEON)
    if (cpu & CPU_NEON)
        dsp_init_neon(dsp);
#else
    (void)cpu;
#endif
}
