#include "kernels/pad.h"

#include "kernels/random.h"
#include "proto/base.h"
#include "tests/unit/daemon/suite.h"

static const uint8_t fill[3] = {11, 22, 33};

/* Folds a place back into the line, one mirror at a time. */
static int fold(int at, int size, enum pad_mode mode)
{
    int repeat = mode == PAD_SYMMETRIC;
    if (mode == PAD_EDGE || size == 1)
        return MIN(MAX(at, 0), size - 1);
    while (at < 0 || at >= size)
        at = at < 0 ? -at - repeat : 2 * (size - 1) + repeat - at;
    return at;
}

static uint8_t level_at(const struct planes *from, int c, int x, int y, enum pad_mode mode)
{
    if (mode == PAD_CONSTANT && (x < 0 || y < 0 || x >= from->width || y >= from->height))
        return fill[c];
    return from->data[c][fold(y, from->height, mode) * from->stride + fold(x, from->width, mode)];
}

START_TEST(borders_wider_than_the_image_too)
{
    static uint8_t in[3][8 * 8], out[3][40 * 40];
    struct draws draws = {0};
    for (int i = 0; i < 3 * 8 * 8; i++)
        in[i / 64][i % 64] = 50 + i;
    for (int trial = 0; trial < 400; trial++) {
        enum pad_mode mode = trial % 4;
        struct planes from = {{in[0], in[1], in[2]}, 8, .channels = 3};
        struct planes to = {{out[0], out[1], out[2]}, 40, .channels = 3};
        from.width = 1 + draw_below(&draws, 6);
        from.height = 1 + draw_below(&draws, 6);
        int left = draw_below(&draws, 16), top = draw_below(&draws, 16);
        to.width = left + from.width + draw_below(&draws, 16);
        to.height = top + from.height + draw_below(&draws, 16);
        memset(out, 0, sizeof(out));
        pad_image(&to, &from, left, top, mode, fill);
        for (int i = 0; i < 3 * 40 * 40; i++) {
            int c = i / 1600, y = i / 40 % 40, x = i % 40;
            bool inside = x < to.width && y < to.height;
            EXPECT(out[c][i % 1600] == (inside ? level_at(&from, c, x - left, y - top, mode) : 0));
        }
    }
}
END_TEST

TCase *pad_case(void)
{
    return CASE("pad", borders_wider_than_the_image_too);
}
