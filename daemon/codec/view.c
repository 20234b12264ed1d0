#include "daemon/codec/view.h"

#include "daemon/codec/raster.h"

#define STRIP_ROWS 32

struct turn turn_of(int orientation)
{
    return (struct turn){
        .transposed = orientation >= 5,
        .flip_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8,
        .flip_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7,
    };
}

static void send_gray(struct view *view, const struct planes *strip)
{
    struct planes *gray = &view->gray;
    for (int top = 0; top < strip->height; top += STRIP_ROWS) {
        gray->height = MIN(strip->height - top, STRIP_ROWS);
        for (int y = 0; y < gray->height; y++) {
            ptrdiff_t row = (top + y) * strip->stride;
            const uint8_t *rgb[] = {strip->data[0] + row, strip->data[1] + row,
                                    strip->data[2] + row};
            luma_row(rgb, strip->width, gray->data[0] + y * gray->stride);
        }
        view->output.take(view->output.context, gray);
    }
}

static void take_upright(void *context, const struct planes *strip)
{
    struct view *view = context;
    struct planes shown = *strip;
    if (view->color == COLOR_GRAY) {
        send_gray(view, strip);
        return;
    }
    if (view->color == COLOR_BGR) {
        shown.data[0] = strip->data[2];
        shown.data[2] = strip->data[0];
    }
    view->output.take(view->output.context, &shown);
}

/* Fills view->turned with upright rows from `top` on. */
static void turn_strip(const struct view *view, int top)
{
    const struct planes *in = &view->stored, *out = &view->turned;
    ptrdiff_t right = view->turn.flip_x ? -1 : 1,
              down = view->turn.flip_y ? -in->stride : in->stride;
    ptrdiff_t corner = (right < 0 ? in->width - 1 : 0) + (down < 0 ? (in->height - 1) * -down : 0);
    ptrdiff_t x_step = view->turn.transposed ? down : right;
    ptrdiff_t y_step = view->turn.transposed ? right : down;
    for (int c = 0; c < in->channels; c++)
        for (int y = 0; y < out->height; y++) {
            const uint8_t *from = in->data[c] + corner + (top + y) * y_step;
            uint8_t *restrict to = out->data[c] + y * out->stride;
            for (int x = 0, width = out->width; x < width; x++)
                to[x] = from[x * x_step];
        }
}

static void take_stored(void *context, const struct planes *strip)
{
    struct view *view = context;
    const struct planes *stored = &view->stored;
    for (int y = 0; y < strip->height; y++, view->rows_stored++)
        for (int c = 0; c < stored->channels; c++)
            memcpy(stored->data[c] + view->rows_stored * stored->stride,
                   strip->data[c] + y * strip->stride, stored->width);
    int height = view->turn.transposed ? stored->width : stored->height;
    for (int top = 0; view->rows_stored == stored->height && top < height; top += STRIP_ROWS) {
        view->turned.height = MIN(height - top, STRIP_ROWS);
        turn_strip(view, top);
        take_upright(view, &view->turned);
    }
}

static struct rect find_stored(struct turn turn, int width, int height, struct rect area)
{
    if (turn.transposed)
        area = (struct rect){area.y, area.x, area.height, area.width};
    if (turn.flip_x)
        area.x = (turn.transposed ? height : width) - area.x - area.width;
    if (turn.flip_y)
        area.y = (turn.transposed ? width : height) - area.y - area.height;
    return area;
}

int view_init(struct view *view, const struct decoder *decoder, int width, int height,
              struct rect area, struct row_sink sink, struct error *err)
{
    struct arena *arena = decoder->arena;
    int channels = decoder->stored_channels;
    *view = (struct view){.area = area,
                          .input = sink,
                          .output = sink,
                          .color = channels == 3 ? decoder->options.color : COLOR_RGB,
                          .turn = turn_of(decoder->orientation)};
    if (view->color != COLOR_RGB)
        view->input = (struct row_sink){take_upright, view};
    if (view->color == COLOR_GRAY &&
        planes_alloc(&view->gray, arena, area.width, STRIP_ROWS, 1, err) < 0)
        return -1;
    if (decoder->orientation <= 1)
        return 0;
    view->area = find_stored(view->turn, width, height, area);
    view->input = (struct row_sink){take_stored, view};
    if (planes_alloc(&view->stored, arena, view->area.width, view->area.height, channels, err) < 0)
        return -1;
    return planes_alloc(&view->turned, arena, area.width, STRIP_ROWS, channels, err);
}
