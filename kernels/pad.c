#include "kernels/pad.h"

#include <string.h>

int pad_source(int at, int size, enum pad_mode mode)
{
    if (at >= 0 && at < size)
        return at;
    if (mode == PAD_CONSTANT)
        return -1;
    if (mode == PAD_EDGE || size == 1)
        return at < 0 ? 0 : size - 1;
    int period = mode == PAD_REFLECT ? 2 * size - 2 : 2 * size;
    int phase = (at % period + period) % period;
    return phase < size ? phase : period - phase - (mode == PAD_SYMMETRIC);
}

static void pad_span(uint8_t *to, const uint8_t *from, int begin, int end, int size,
                     enum pad_mode mode, uint8_t fill)
{
    for (int x = begin; x < end; x++) {
        int source = pad_source(x, size, mode);
        to[x] = source < 0 ? fill : from[source];
    }
}

void pad_image(const struct planes *to, const struct planes *from, int left, int top,
               enum pad_mode mode, const uint8_t fill[3])
{
    for (int c = 0; c < 3; c++) {
        for (int y = 0; y < to->height; y++) {
            uint8_t *out = to->data[c] + y * to->stride;
            int source = pad_source(y - top, from->height, mode);
            if (source < 0) {
                memset(out, fill[c], to->width);
                continue;
            }
            const uint8_t *in = from->data[c] + source * from->stride;
            pad_span(out + left, in, -left, 0, from->width, mode, fill[c]);
            memcpy(out + left, in, from->width);
            pad_span(out + left, in, from->width, to->width - left, from->width, mode, fill[c]);
        }
    }
}
