/* Warps. Coordinates go four to a vector. A sampler has one pixel's four channels in a vector, and
 * stays in doubles, since anything narrower truncates to another level now and then. */
#include <immintrin.h>

#include "kernels/warp/dsp.h"
#include "kernels/x86/dsp.h"

static void pack(const uint8_t *const in[3], int width, uint32_t *out)
{
    int x = 0;
    for (; x + 16 <= width; x += 16) {
        __m256i wide[3];
        for (int c = 0; c < 3; c++)
            wide[c] = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)(in[c] + x)));
        __m256i front = _mm256_or_si256(wide[0], _mm256_slli_epi16(wide[1], 8));
        __m256i back = _mm256_or_si256(wide[2], _mm256_set1_epi16(0x100));
        __m256i low = _mm256_unpacklo_epi16(front, back), high = _mm256_unpackhi_epi16(front, back);
        _mm256_storeu2_m128i((__m128i *)(out + x + 8), (__m128i *)(out + x), low);
        _mm256_storeu2_m128i((__m128i *)(out + x + 12), (__m128i *)(out + x + 4), high);
    }
    for (; x < width; x++)
        out[x] = in[0][x] | in[1][x] << 8 | in[2][x] << 16 | 1 << 24;
}

static void project(const struct projection *projection, int x, int y, int count,
                    struct spots *spots)
{
    const struct projection own = *projection;
    const double *m = own.m, row = y + 0.5;
    __m256d column = _mm256_setr_pd(0.5, 1.5, 2.5, 3.5) + (double)x;
    for (int i = 0; i < count; i += 4, column += 4.0) {
        __m256d across = m[0] * column + m[1] * row + m[2];
        __m256d down = m[3] * column + m[4] * row + m[5];
        if (!projection_is_affine(&own)) {
            __m256d depth = m[6] * column + m[7] * row + 1.0;
            across /= depth;
            down /= depth;
        }
        _mm256_store_pd(spots->x + i, across);
        _mm256_store_pd(spots->y + i, down);
    }
}

/* warp_split(). Returns a mask. */
SPECIALISED __m256d split(enum warp_rule rule, int length, double *at, __m256d *whole)
{
    __m256d given = _mm256_load_pd(at), centred = given - (rule == WARP_NEAREST ? 0.0 : 0.5);
    if (rule == WARP_GRID_NEAREST)
        *whole = _mm256_round_pd(centred, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
    else
        *whole = _mm256_floor_pd(centred);
    _mm256_store_pd(at, centred - *whole);
    __m256d tested = warp_by_grid(rule) ? *whole : given;
    __m256d least = _mm256_set1_pd(rule == WARP_GRID_BILINEAR ? -1 : 0);
    return _mm256_and_pd(_mm256_cmp_pd(tested, least, _CMP_GE_OQ),
                         _mm256_cmp_pd(tested, _mm256_set1_pd(length), _CMP_LT_OQ));
}

SPECIALISED void locate_by(enum warp_rule rule, struct lattice lattice, int count,
                           struct spots *spots)
{
    for (int i = 0; i < count; i += 4) {
        __m256d column, row;
        __m256d inside = _mm256_and_pd(split(rule, lattice.width, spots->x + i, &column),
                                       split(rule, lattice.height, spots->y + i, &row));
        __m256d place = row * (double)lattice.stride + (column + (double)lattice.origin);
        place = _mm256_blendv_pd(_mm256_set1_pd(WARP_OUTSIDE), place, inside);
        _mm_store_si128((__m128i *)(spots->place + i), _mm256_cvttpd_epi32(place));
    }
}

static void locate(enum warp_rule rule, const struct lattice *lattice, int count,
                   struct spots *spots)
{
    if (rule == WARP_BILINEAR || rule == WARP_BICUBIC)
        locate_by(WARP_BILINEAR, *lattice, count, spots);
    else
        locate_by(rule, *lattice, count, spots);
}

SPECIALISED __m256i line_from(uint32_t start, uint32_t step)
{
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_add_epi32(_mm256_set1_epi32((int)start),
                            _mm256_mullo_epi32(lanes, _mm256_set1_epi32((int)step)));
}

static void locate_fixed(const struct lattice *lattice, const uint32_t start[2],
                         const uint32_t step[2], int count, struct spots *spots)
{
    __m256i x = line_from(start[0], step[0]), x_step = _mm256_set1_epi32((int)(8 * step[0]));
    __m256i y = line_from(start[1], step[1]), y_step = _mm256_set1_epi32((int)(8 * step[1]));
    __m256i right = _mm256_set1_epi32(lattice->width - 1);
    __m256i bottom = _mm256_set1_epi32(lattice->height - 1);
    __m256i stride = _mm256_set1_epi32(lattice->stride);
    __m256i origin = _mm256_set1_epi32(lattice->origin);
    for (int i = 0; i < count; i += 8) {
        __m256i column = _mm256_srai_epi32(x, 16), row = _mm256_srai_epi32(y, 16);
        __m256i signs =
            column | row | _mm256_sub_epi32(right, column) | _mm256_sub_epi32(bottom, row);
        __m256i place =
            _mm256_add_epi32(_mm256_mullo_epi32(row, stride), _mm256_add_epi32(column, origin));
        _mm256_store_si256((__m256i *)(spots->place + i), place | _mm256_srai_epi32(signs, 31));
        x = _mm256_add_epi32(x, x_step);
        y = _mm256_add_epi32(y, y_step);
    }
}

/* A level in the low bits of this is a double that much greater. It cancels in any difference. */
#define BIAS 0x1p52

/* The channels of one of the four quads in each half of `quads`, plus BIAS. */
SPECIALISED __m256d biased(__m256i quads, int which)
{
    long long first = ~0xffLL + 4LL * which;
    __m256i order = _mm256_setr_epi64x(first, first + 1, first + 2, first + 3);
    return _mm256_or_pd(_mm256_castsi256_pd(_mm256_shuffle_epi8(quads, order)),
                        _mm256_set1_pd(BIAS));
}

SPECIALISED __m256d biased_at(const uint32_t *quad)
{
    return biased(_mm256_set1_epi32((int)*quad), 0);
}

SPECIALISED __m256d linear(__m256d a, __m256d b, __m256d t, double bias)
{
    return (a - bias) + (b - a) * t;
}

SPECIALISED __m256d cubic(__m256d a, __m256d b, __m256d c, __m256d d, __m256d t, double bias)
{
    __m256d fall = a - b, bend = _mm256_fmadd_pd(fall, _mm256_set1_pd(2), c) - d;
    return (b - bias) + t * (c - a + t * (bend + t * (d - (fall + c))));
}

/* Between the quad and the one `step` places on. */
SPECIALISED __m256d along(enum warp_rule rule, const uint32_t *quad, ptrdiff_t step, __m256d t)
{
    if (rule != WARP_BICUBIC)
        return linear(biased_at(quad), biased_at(quad + step), t, BIAS);
    return cubic(biased_at(quad - step), biased_at(quad), biased_at(quad + step),
                 biased_at(quad + 2 * step), t, BIAS);
}

/* A shear or a shift mixes along one axis only, and for a cubic that is worth a branch. */
SPECIALISED __m256d mix(enum warp_rule rule, const uint32_t *quad, ptrdiff_t stride, double x,
                        double y)
{
    __m256d across = _mm256_set1_pd(x), down = _mm256_set1_pd(y);
    if (rule == WARP_BICUBIC && x == 0)
        return along(rule, quad, stride, down);
    __m256d upper = along(rule, quad, 1, across);
    if (rule == WARP_BICUBIC && y == 0)
        return upper;
    __m256d lower = along(rule, quad + stride, 1, across);
    if (rule != WARP_BICUBIC)
        return linear(upper, lower, down, 0);
    return cubic(along(rule, quad - stride, 1, across), upper, lower,
                 along(rule, quad + 2 * stride, 1, across), down, 0);
}

SPECIALISED void sample(enum warp_rule rule, struct quads quads, const struct spots *spots,
                        int count, uint32_t *out)
{
    uint32_t fill = quads.pixels[WARP_OUTSIDE];
    __m256d fills = biased_at(&fill) - BIAS;
    for (int i = 0; i < count; i++) {
        if (spots->place[i] == WARP_OUTSIDE) {
            out[i] = fill;
            continue;
        }
        __m256d value = mix(rule, quads.pixels + spots->place[i], quads.lattice.stride, spots->x[i],
                            spots->y[i]);
        if (rule == WARP_GRID_BILINEAR && quads.fades)
            value = linear(fills, value, _mm256_permute4x64_pd(value, 0xff), 0);
        __m128i levels =
            warp_by_grid(rule) ? _mm256_cvtpd_epi32(value) : _mm256_cvttpd_epi32(value);
        levels = _mm_packs_epi32(levels, levels);
        out[i] = _mm_cvtsi128_si32(_mm_packus_epi16(levels, levels));
    }
}

static void bilinear(const struct quads *quads, const struct spots *spots, int count, uint32_t *out)
{
    sample(WARP_BILINEAR, *quads, spots, count, out);
}

static void bicubic(const struct quads *quads, const struct spots *spots, int count, uint32_t *out)
{
    sample(WARP_BICUBIC, *quads, spots, count, out);
}

static void grid_bilinear(const struct quads *quads, const struct spots *spots, int count,
                          uint32_t *out)
{
    sample(WARP_GRID_BILINEAR, *quads, spots, count, out);
}

static void nearest(const struct quads *quads, const struct spots *spots, int count, uint32_t *out)
{
    const uint32_t *pixels = quads->pixels;
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256i places = _mm256_load_si256((const __m256i *)(spots->place + i));
        _mm256_storeu_si256((__m256i *)(out + i),
                            _mm256_i32gather_epi32((const int *)pixels, places, 4));
    }
    for (; i < count; i++)
        out[i] = pixels[spots->place[i]];
}

void warp_dsp_init_avx2(struct warp_dsp *dsp)
{
    dsp->pack = pack;
    dsp->project = project;
    dsp->locate = locate;
    dsp->locate_fixed = locate_fixed;
    dsp->sample[WARP_NEAREST] = dsp->sample[WARP_GRID_NEAREST] = nearest;
    dsp->sample[WARP_BILINEAR] = bilinear;
    dsp->sample[WARP_BICUBIC] = bicubic;
    dsp->sample[WARP_GRID_BILINEAR] = grid_bilinear;
}
