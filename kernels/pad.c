#include "kernels/pad.h"

#include <string.h>
#include <sys/param.h>

#include "kernels/resize.h"

#define BAND 16 /* rows, which stay in the first cache */

/* Fills columns `begin` to `end` of each row, from its columns 0 to `size`. A run of columns is
 * found once for all rows. */
static void pad_columns(uint8_t *rows, ptrdiff_t stride, int height, int begin, int end, int size,
                        enum pad_mode mode, uint8_t fill)
{
    if (begin < end && (mode == PAD_CONSTANT || mode == PAD_EDGE)) {
        int edge = begin < 0 ? 0 : size - 1;
        for (ptrdiff_t y = 0; y < height; y++)
            memset(rows + y * stride + begin, mode == PAD_EDGE ? rows[y * stride + edge] : fill,
                   end - begin);
        return;
    }
    for (int x = begin, run; x < end; x += run) {
        int source = pad_source(x, size, mode), step = pad_source(x + 1, size, mode) - source;
        run = MIN(end - x, step == 1 ? size - source : step == -1 ? source + 1 : 1);
        for (int y = 0; y < height; y++) {
            uint8_t *row = rows + y * stride;
            if (step == -1)
                mirror_row_c(row + source + 1 - run, run, row + x);
            else
                memcpy(row + x, row + source, run);
        }
    }
}

void pad_image(const struct planes *to, const struct planes *from, int left, int top,
               enum pad_mode mode, const uint8_t fill[3])
{
    int width = from->width, height = from->height;
    ptrdiff_t stride = to->stride;
    for (int c = 0; c < 3; c++) {
        uint8_t *inner = to->data[c] + top * stride;
        for (int y = 0; y < height; y += BAND) {
            uint8_t *band = inner + y * stride + left;
            int count = MIN(BAND, height - y);
            for (int i = 0; i < count; i++)
                memcpy(band + i * stride, from->data[c] + (y + i) * from->stride, width);
            pad_columns(band, stride, count, -left, 0, width, mode, fill[c]);
            pad_columns(band, stride, count, width, to->width - left, width, mode, fill[c]);
        }
        for (int y = -top; y < to->height - top; y++) {
            int source = pad_source(y, height, mode);
            if (source < 0)
                memset(inner + y * stride, fill[c], to->width);
            else if (source != y)
                memcpy(inner + y * stride, inner + source * stride, to->width);
        }
    }
}
