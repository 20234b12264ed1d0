#include "kernels/values/values.h"

#include "kernels/cpu.h"
#include "kernels/element.h"

static void store_row(const struct store *store, const float *const in[3], size_t count, void *out,
                      size_t plane_size)
{
    size_t size = pixel_size(store->type), channels = store_channels(store);
    for (size_t c = 0; c < channels; c++) {
        uint8_t *at = (uint8_t *)out + c * (store->layout == LAYOUT_NCHW ? plane_size : size);
        for (size_t x = 0; x < count; x++, at += store_pixel_step(store)) {
            if (size == 4)
                *(float *)at = in[c][x];
            else if (size == 2)
                *(uint16_t *)at = element_of(store->type, in[c][x]);
            else
                *at = element_of(PIXEL_UINT8, in[c][x]);
        }
    }
}

static void reverse(const float *in, size_t count, float *out)
{
    for (size_t x = 0; x < count; x++)
        out[x] = in[count - 1 - x];
}

static void normalize(float *values, size_t count, float mean, float std)
{
    for (size_t x = 0; x < count; x++)
        values[x] = value_normalized(values[x], mean, std);
}

static void blend(float *values, const float *others, size_t count, const float weights[2])
{
    for (size_t x = 0; x < count; x++)
        values[x] = value_blended(values[x], others[x], weights);
}

static void jitter_values(float *values, const float *normals, size_t count, struct jitter jitter)
{
    for (size_t x = 0; x < count; x++)
        values[x] = value_jittered(values[x], normals[x], jitter);
}

static void jitter_levels(uint8_t *levels, const float *normals, size_t count, struct jitter jitter)
{
    for (size_t x = 0; x < count; x++)
        levels[x] = level_jittered(levels[x], normals[x], jitter);
}

const struct values_dsp values_c = {store_row, reverse,       normalize,
                                    blend,     jitter_values, jitter_levels};

void values_dsp_init(struct values_dsp *dsp, __attribute__((unused)) unsigned cpu)
{
    *dsp = values_c;
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        values_dsp_init_avx2(dsp);
#endif
}
