/* A JPEG decoder that decodes only a crop, starting from a seek index. It takes sequential 8-bit
 * Huffman files (grey, 4:4:4, 4:2:2, 4:2:0, 4:4:0), and its pixels equal libjpeg-turbo's.
 *
 *     first visit:  jpeg_parse, jpeg_build_index (which can decode a crop on its way)
 *     later visits: jpeg_parse, jpeg_needed_bytes (to read less of a large file), jpeg_decode
 *
 * A file is accepted once jpeg_parse and jpeg_build_index have both said JPEG_OK. libjpeg-turbo
 * then decodes it without a warning, and its C and SIMD code agree. Any other answer is no verdict
 * on the file: give it to libjpeg-turbo.
 *
 * No function writes to a file's bytes or keeps state. Scratch needs no alignment or clearing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/image.h"

/* This many bytes after a file's bytes in memory must be readable. They affect no result. */
#define JPEG_SLACK 64

/* Changes whenever an index would mean something else, or a file would get another verdict. */
#define JPEG_INDEX_VERSION 1

#define JPEG_MAX_HALVINGS 3

enum jpeg_status {
    JPEG_OK,
    JPEG_NOT_JPEG,
    JPEG_TRUNCATED, /* from jpeg_parse on the start of a file: read more of it */
    JPEG_DAMAGED,
    JPEG_PROGRESSIVE,
    JPEG_ARITHMETIC,
    JPEG_LOSSLESS, /* or hierarchical */
    JPEG_PRECISION,
    JPEG_COLOR_SPACE,
    JPEG_SAMPLING,
    JPEG_SEVERAL_SCANS,
    JPEG_MISSING_TABLE,
    JPEG_ODD_MARKER,
    JPEG_TOO_LARGE,
    JPEG_OVERFLOW,    /* coefficients that no picture has, on which decoders disagree */
    JPEG_STALE_INDEX, /* the index is damaged, or belongs to other content */
    JPEG_STATUS_COUNT,
};

/* A short lower-case name that can serve as a JSON key, such as "color_space". */
const char *jpeg_status_name(enum jpeg_status status);

/* A Huffman table as the file gives it. */
struct jpeg_code {
    uint8_t counts[16]; /* of the codes of 1 to 16 bits */
    uint8_t symbols[256];
};

struct jpeg_component {
    uint16_t quantisers[64]; /* in zigzag order */
    struct jpeg_code dc, ac;
};

/* Holds no pointer into the file. */
struct jpeg_header {
    int width, height;
    int channels;       /* 1 or 3 */
    size_t scan_offset; /* where the headers end */

    int luma_across, luma_down; /* luma blocks in an MCU: 1 or 2 each way */
    int mcu_blocks;
    int mcu_columns, mcu_rows;
    int restart_interval; /* in MCUs; 0 for none */
    struct jpeg_component components[3];
};

/* Reads the headers from the first `size` bytes of a file. Needs no slack. */
enum jpeg_status jpeg_parse(struct jpeg_header *header, const uint8_t *data, size_t size);

struct jpeg_lanes;

/* Blocks of 64 coefficients in zigzag order. Block n is at n / 2 * `pair_step` + n % 2 * `step`. */
struct jpeg_blocks {
    int16_t *first;
    int step, pair_step, count;
};

/* The kernels for one instruction set. Callers only initialise it and pass it on. */
struct jpeg_dsp {
    /* Copies entropy-coded bytes without their stuffing, until *in reaches `end` (or passes it by
     * a stuffed zero) or a marker. Returns their number. `out` has JPEG_SLACK bytes to spare. */
    size_t (*unstuff)(uint8_t *out, const uint8_t **in, const uint8_t *end);
    /* How many of the bytes are 0xff. */
    size_t (*count_stuffed)(const uint8_t *bytes, size_t size);
    /* Step lanes 0 to `count` - 1 in turn, and return the first that meets an empty step. The
     * second also leaves marks. */
    int (*take_steps)(struct jpeg_lanes *lanes, int count);
    int (*mark_steps)(struct jpeg_lanes *lanes, int count);
    /* Turns blocks into a row of 8 x 8 pixels each, and clears them. May write one block more. */
    void (*idct)(uint8_t *out, ptrdiff_t stride, struct jpeg_blocks blocks,
                 const uint16_t *quantisers);
    /* The same into 4 x 4, 2 x 2 and single pixels. */
    void (*reduced_idct[JPEG_MAX_HALVINGS])(uint8_t *out, ptrdiff_t stride,
                                            struct jpeg_blocks blocks, const uint16_t *quantisers);
    /* Bounds how far the AC coefficients move any level of each block (dsp.h says how),
     * and clears the blocks. Block n has `quantisers[n]`, in which DC's is 0. */
    void (*measure)(uint16_t *reaches, int16_t *blocks, int count,
                    const uint16_t *const *quantisers);
    /* These three may read and write ROW_SLACK bytes past their rows.
     * Makes 2 * `count` samples from samples -1 to `count` of the nearer and the farther row. */
    void (*upsample_across)(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                            int even_bias, int odd_bias);
    void (*upsample_down)(uint8_t *out, const uint8_t *near, const uint8_t *far, int count,
                          int bias);
    void (*to_rgb)(uint8_t *const rgb[3], const uint8_t *const ycc[3], int count);
};

/* `cpu` is a mask of enum cpu_flags. */
void jpeg_dsp_init(struct jpeg_dsp *dsp, unsigned cpu);

/* The exact size of a file's index: 4% of the file less 40 bytes at most, but 12 at least. */
size_t jpeg_index_size(const struct jpeg_header *header, size_t file_size);

/* The pixels that are wanted. The sink gets exactly the crop, in strips of up to 17 rows. If a
 * function answers anything but JPEG_OK, it may by then have given some. */
struct jpeg_request {
    struct rect crop; /* at full size; not empty, and inside the image */
    int halvings; /* of the pixels' number along each side, as in libjpeg-turbo's scaled output */
    struct row_sink sink;
};

/* Without a request, the same for every file. */
size_t jpeg_index_scratch_size(const struct jpeg_header *header,
                               const struct jpeg_request *request);

/* Checks the whole file and writes its index, a flat blob that needs no alignment. `request` may be
 * NULL. Parts of the one file are interleaved, so nothing is gained by indexing several together.
 */
enum jpeg_status jpeg_build_index(const struct jpeg_dsp *dsp, const struct jpeg_header *header,
                                  const uint8_t *file, size_t file_size, uint8_t *index,
                                  const struct jpeg_request *request, void *scratch);

/* An accepted file, or a part of it. The index may hold anything without harm, but only a
 * checksum can show that all of it is right: keep one with it. */
struct jpeg_source {
    const struct jpeg_header *header;
    const uint8_t *index;
    size_t index_size;
    const uint8_t *data; /* bytes `offset` to `offset + size` of the file, then JPEG_SLACK more */
    size_t offset, size;
};

/* Crops are always given at full size. This is the one to give for `area` of the reduced image. */
static inline struct rect jpeg_full_size(const struct jpeg_header *header, struct rect area,
                                         int halvings)
{
    int x = area.x << halvings, y = area.y << halvings;
    int width = area.width << halvings, height = area.height << halvings;
    return (struct rect){x, y, x + width > header->width ? header->width - x : width,
                         y + height > header->height ? header->height - y : height};
}

/* Narrows `offset` and `size`, which describe the whole file, to what jpeg_decode needs for `crop`.
 * Does not look at `data`. Answers JPEG_OK or JPEG_STALE_INDEX. */
enum jpeg_status jpeg_needed_bytes(struct jpeg_source *source, struct rect crop);

/* Grows with the crop's width alone. */
size_t jpeg_decode_scratch_size(const struct jpeg_header *header, struct rect crop);

/* Answers JPEG_OK or JPEG_STALE_INDEX. */
enum jpeg_status jpeg_decode(const struct jpeg_dsp *dsp, const struct jpeg_source *source,
                             struct jpeg_request request, void *scratch);
