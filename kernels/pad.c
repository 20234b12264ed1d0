#include "kernels/pad.h"

#include <string.h>
#include <sys/param.h>

#include "kernels/resize.h"

static void pad_span(uint8_t *to, const uint8_t *from, int begin, int end, int size,
                     enum pad_mode mode, uint8_t fill)
{
    if (mode == PAD_CONSTANT || mode == PAD_EDGE) {
        memset(to + begin, mode == PAD_EDGE ? from[begin < 0 ? 0 : size - 1] : fill, end - begin);
        return;
    }
    for (int x = begin, run; x < end; x += run) {
        int source = pad_source(x, size, mode), step = pad_source(x + 1, size, mode) - source;
        run = MIN(end - x, step == 1 ? size - source : step == -1 ? source + 1 : 1);
        if (step == -1)
            mirror_row_c(from + source + 1 - run, run, to + x);
        else
            memcpy(to + x, from + source, run);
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
