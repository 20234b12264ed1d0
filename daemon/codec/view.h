/* Stands between a codec and its sink, and turns the pixels as they are stored into those that were
 * asked for: upright, and in the wanted colour. */
#pragma once

#include "daemon/codec/codec.h"

struct view {
    struct rect area;      /* what the codec is to read */
    struct row_sink input; /* and where it is to send it */

    struct row_sink output;
    enum color color;
    struct turn {
        bool transposed, flip_x, flip_y; /* the flips are of the stored image's axes */
    } turn;
    struct planes stored, turned, gray;
    int rows_stored;
};

struct turn turn_of(int orientation);

/* `area` lies in the upright image, which is `width` x `height`. The view must not move, and has
 * given `sink` the whole area once it has had its own. */
int view_init(struct view *view, const struct decoder *decoder, int width, int height,
              struct rect area, struct row_sink sink, struct error *err);
