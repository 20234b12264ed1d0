/* What the daemon writes for the GPU's kernels to do. A batch's commands, their data and all images
 * between the steps lie in one piece of memory, and name each other by their places in it. */
#pragma once

#include "kernels/color/arithmetic.h"
#include "kernels/color/blur.h"
#include "kernels/cuda/kernels.h"
#include "kernels/jpeg/index.h"
#include "kernels/pad.h"
#include "kernels/taps.h"
#include "kernels/values/values.h"
#include "kernels/warp/arithmetic.h"

#define GPU_ALIGNMENT 16 /* of every place */

/* The uint32 at this place is 0, until some file proves not to match its index. */
#define GPU_STALE_FLAG 0

/* A launch's blocks are dealt out to its tasks in order. */
struct gpu_task {
    uint32_t command, first_block;
};

/* Channel c of pixel (x, y) is at origin + x * step + y * stride + c * plane, modulo 2^32. So crops
 * and flips copy nothing, and neither does a grey image, whose `plane` is 0. */
struct gpu_image {
    uint32_t origin;
    int32_t step, stride, plane;
    int32_t width, height;
};

/* ---- decode, with a thread for each span of the index, and convert, with a block for each tile */

#define CONVERT_TILE 64

enum gpu_color {
    GPU_RGB,
    GPU_BGR,
    GPU_GRAY,
};

struct gpu_jpeg {
    struct jpeg_header header;
    struct jpeg_grid grid;
    struct rect crop, mcus;
    struct jpeg_run run;
    int32_t spans_across, spans;
    uint32_t entries;          /* those of the run, both ends included */
    uint32_t data, first_byte; /* a part of the scan, and where in the scan it begins */
    uint32_t size;
    struct gpu_image stored[3]; /* Y, Cb and Cr of `mcus` */
    struct gpu_image out;       /* the crop */
    enum gpu_color color;
};

/* ---- weigh, with a thread for each row and column, and render, with a block for each tile */

#define RENDER_TILE 32

/* Its table is int32 [2 + taps][axis.count]: each output's first input, their number and weights.
 */
struct gpu_axis {
    struct axis axis;
    int32_t origin, bits; /* as in struct taps */
    uint32_t table;
};

/* How levels become the elements of one view. */
struct gpu_store {
    enum pixel_type type;
    enum pixel_layout layout;
    int32_t channels;
    uint32_t bits[3][256];
    float values[3][256]; /* before they are rounded; only for mixing */
};

struct gpu_output {
    uint64_t offset; /* in the slot */
    uint32_t store;
};

struct gpu_render {
    struct gpu_axis across, down;
    bool down_first;
    struct gpu_image in, out;
    struct gpu_output output; /* takes the place of `out`, unless its store is 0 */
};

/* ---- adjust, with a block for each list of steps */

#define ADJUST_MOST_PIXELS (1 << 24) /* so that the sum of a channel has 32 bits */

enum patch_fill {
    FILL_CONSTANT,
    FILL_PER_CHANNEL, /* a normal number for each */
    FILL_PER_VALUE,
};

/* An erased box. Its element (i, j) is pixel (x + i * right, y + j * down). */
struct gpu_patch {
    int32_t x, y, right, down;
    int32_t width, height, channels;
    enum patch_fill fill;
    float constant[3];
    uint64_t key;
};

struct gpu_warp {
    struct projection projection;
    struct warp_steps steps;
    enum warp_rule rule;
    bool fades;
};

enum gpu_step_kind {
    /* `in` may be `out`. These go through a table: */
    STEP_TABLES,
    STEP_BRIGHTNESS,
    STEP_CONTRAST,
    STEP_FOLD,
    STEP_AUTOCONTRAST,
    STEP_EQUALIZE,
    /* these change each pixel by itself, */
    STEP_SATURATION,
    STEP_HUE,
    STEP_TENSOR_HUE,
    STEP_GRAYSCALE,
    STEP_CHANNELS,
    STEP_ERASE,
    /* and these need `spare`. */
    STEP_BOX_BLUR,
    STEP_GAUSSIAN_BLUR,
    /* `in` and `out` differ. */
    STEP_SHARPNESS,
    STEP_PAD,
    STEP_WARP,
};

struct gpu_step {
    enum gpu_step_kind kind;
    uint32_t next; /* or 0 */
    struct gpu_image in, out;
    uint32_t spare; /* three planes of levels for a box blur, one of floats for a Gaussian */
    bool tensor, gray;
    uint8_t fill[3];
    union {
        struct {
            uint32_t first, pitch;
        } tables;
        struct blend blend;
        struct {
            int32_t threshold;
            uint8_t mask;
        } fold;
        uint8_t hue_steps;
        float turn;
        int32_t order[3];
        struct gpu_patch patch;
        struct box_filter box;
        struct {
            int32_t radius;
            uint32_t weights;
        } gaussian[2]; /* across and down */
        struct {
            int32_t left, top;
            enum pad_mode mode;
        } pad;
        struct gpu_warp warp;
    };
};

/* ---- finish, with a block for so many rows */

#define FINISH_ROWS 16

struct gpu_finish {
    struct gpu_image in;
    struct gpu_output output;
    uint32_t patches, patch_count; /* of values, the topmost last */
    struct mix mix;
    uint32_t partner; /* its command */
};
