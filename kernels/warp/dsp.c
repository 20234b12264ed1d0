#include "kernels/warp/dsp.h"

#include "kernels/cpu.h"
#include "kernels/dsp.h"

static void pack_c(const uint8_t *const in[3], int width, uint32_t *out)
{
    for (int x = 0; x < width; x++) {
        uint8_t *quad = (uint8_t *)(out + x);
        for (int c = 0; c < 3; c++)
            quad[c] = in[c][x];
        quad[3] = 1;
    }
}

static void project_c(const struct projection *projection, int x, int y, int count,
                      struct spots *spots)
{
    for (int i = 0; i < count; i++) {
        spots->x[i] = x + i + 0.5;
        spots->y[i] = y + 0.5;
        project_point(projection, &spots->x[i], &spots->y[i]);
    }
}

static void locate_c(enum warp_rule rule, const struct lattice *lattice, int count,
                     struct spots *spots)
{
    for (int i = 0; i < count; i++)
        spots->place[i] = warp_locate(rule, lattice, &spots->x[i], &spots->y[i]);
}

static void locate_fixed_c(const struct lattice *lattice, const uint32_t start[2],
                           const uint32_t step[2], int count, struct spots *spots)
{
    for (int i = 0; i < count; i++)
        spots->place[i] = warp_locate_fixed(lattice, (int32_t)(start[0] + i * step[0]),
                                            (int32_t)(start[1] + i * step[1]));
}

static void nearest_c(const struct quads *quads, const struct spots *spots, int count,
                      uint32_t *out)
{
    for (int i = 0; i < count; i++)
        out[i] = quads->pixels[spots->place[i]];
}

static inline uint8_t mix_level(enum warp_rule rule, const struct quads *quads, int32_t place,
                                int c, double x, double y)
{
    const uint8_t *quad = (const uint8_t *)(quads->pixels + place);
    const uint8_t *fill = (const uint8_t *)(quads->pixels + WARP_OUTSIDE);
    int pitch = 4 * quads->lattice.stride;
    if (place == WARP_OUTSIDE)
        return fill[c];
    if (rule == WARP_BICUBIC)
        return warp_bicubic(quad + c, pitch, x, y);
    return warp_mix_linear(rule, quad + c, quad + 3, pitch, x, y, quads->fades, fill[c]);
}

#define MIXER(name, rule)                                                                 \
    static void name(const struct quads *quads, const struct spots *spots, int count,     \
                     uint32_t *out)                                                       \
    {                                                                                     \
        for (int i = 0; i < count; i++)                                                   \
            for (int c = 0; c < 3; c++)                                                   \
                ((uint8_t *)(out + i))[c] =                                               \
                    mix_level(rule, quads, spots->place[i], c, spots->x[i], spots->y[i]); \
    }

MIXER(bilinear_c, WARP_BILINEAR)
MIXER(bicubic_c, WARP_BICUBIC)
MIXER(grid_bilinear_c, WARP_GRID_BILINEAR)

void warp_dsp_init(struct warp_dsp *dsp, unsigned cpu)
{
    struct dsp rendering;
    dsp_init(&rendering, cpu);
    *dsp = (struct warp_dsp){
        .pack = pack_c,
        .split_rgbx = rendering.split_rgbx,
        .project = project_c,
        .locate = locate_c,
        .locate_fixed = locate_fixed_c,
        .sample = {[WARP_NEAREST] = nearest_c,
                   [WARP_BILINEAR] = bilinear_c,
                   [WARP_BICUBIC] = bicubic_c,
                   [WARP_GRID_NEAREST] = nearest_c,
                   [WARP_GRID_BILINEAR] = grid_bilinear_c},
    };
#ifdef HAVE_X86
    if (cpu & CPU_AVX2)
        warp_dsp_init_avx2(dsp);
#endif
}
