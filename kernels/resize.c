#include "kernels/resize.h"

#include <string.h>

void plan_across_c(struct across *across)
{
    across->method = 0;
}

void resize_across_c(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                     int rows)
{
    const struct taps *taps = &across->taps;
    for (int x = 0; x < taps->count; x++) {
        const int32_t *weights = taps_weights(taps, x);
        int first = taps->first[x], length = taps->length[x];
        for (int row = 0; row < rows; row++) {
            int32_t sum = 0;
            for (int tap = 0; tap < length; tap++)
                sum += in[row][first + tap] * weights[tap * TAP_GROUP];
            out[row][x] = level_of_sum(sum);
        }
    }
}

/* Works in blocks of a fixed size, which a compiler can vectorise for any machine. */
void mirror_row_c(const uint8_t *in, int width, uint8_t *out)
{
    int x = 0;
    for (uint64_t eight; x + 8 <= width; x += 8) {
        memcpy(&eight, in + width - 8 - x, 8);
        eight = __builtin_bswap64(eight);
        memcpy(out + x, &eight, 8);
    }
    for (; x < width; x++)
        out[x] = in[width - 1 - x];
}

void resize_down_c(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                   int size)
{
    enum {
        BLOCK = 32
    };
    for (int x = 0; x < size; x += BLOCK) {
        int32_t sums[BLOCK] = {0};
        for (int tap = 0; tap < taps; tap++)
            for (int i = 0; i < BLOCK; i++)
                sums[i] += in[tap][x + i] * weights[tap * TAP_GROUP];
        for (int i = 0; i < BLOCK; i++)
            out[x + i] = level_of_sum(sums[i]);
    }
}
