/* The table of kernels that rendering runs on. Plain C is the specification, and each instruction
 * set overwrites the entries that it has with ones that give the same bytes. */
#pragma once

#include "kernels/image.h"
#include "kernels/resize.h"
#include "kernels/store.h"
#include "kernels/unfilter.h"

struct dsp {
    /* Fills taps->weights from its other fields. `step` is the distance between two inputs in the
     * filter's own units. Not for FILTER_NEAREST. */
    void (*weigh)(const struct taps *taps, enum filter filter, double step);

    /* Fills across->method and across->packed from across->taps, for this table's resize_across. */
    void (*plan_across)(struct across *across);

    /* Resizes `rows` rows, each of which starts at the footprint and has ROW_SLACK after it. May
     * write up to a whole TAP_GROUP of outputs. */
    void (*resize_across)(const struct across *across, const uint8_t *const *in,
                          uint8_t *const *out, int rows);

    /* Takes the place of resize_across in a flip that keeps the width. */
    void (*mirror_row)(const uint8_t *in, int width, uint8_t *out);

    /* Mixes 1 to MAX_DOWN_TAPS rows into one. The weights lie TAP_GROUP apart. `size` is a multiple
     * of 32, and the rows have ROW_SLACK after it. */
    void (*resize_down)(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                        int size);

    /* Writes exactly `width` pixels at `out`, from rows with ROW_SLACK. In LAYOUT_NCHW the channels
     * lie `plane_size` bytes apart. */
    void (*store_row)(const struct store *store, const uint8_t *const in[3], int width, void *out,
                      size_t plane_size);

    /* Orders the rows stored so far before any later store, as a `shared` store needs. */
    void (*store_fence)(void);

    /* memcpy() into a batch, which may bypass the cache and is fenced. */
    void (*copy_out)(uint8_t *out, const uint8_t *in, size_t size);

    /* libjpeg's JCS_EXT_RGBX rows to planes. May read and write ROW_SLACK bytes past each row. */
    void (*split_rgbx)(const uint8_t *rgbx, int width, uint8_t *r, uint8_t *g, uint8_t *b);

    /* Undoes PNG's filter in place, on the first `pixels` of a row. `step` is a pixel's bytes, from
     * 1 to 8. May read ROW_SLACK bytes past both rows. */
    void (*unfilter_row)(enum row_filter filter, uint8_t *row, const uint8_t *above, size_t pixels,
                         unsigned step);
};

/* `cpu` is cpu_detect(), or fewer of its flags. */
void dsp_init(struct dsp *dsp, unsigned cpu);
