/* The seek index: the decoder's state at the start of some MCUs. docs/jpeg.md gives the format.
 *
 * The MCU rows are cut into bands, and each band into spans. Either a band is one row, or a span is
 * a whole band. Entry n is the state before span n, and after span n - 1. */
#pragma once

#include "kernels/jpeg/arithmetic.h"
#include "kernels/jpeg/syntax.h"

#define JPEG_INDEX_HEAD 4
#define JPEG_ENTRY_SIZE 8

#define JPEG_MAX_SCAN_BYTES (1 << 28)
#define JPEG_DC_LIMIT 1024 /* predictors lie from -1024 to 1023 */

/* Where a restart marker comes before the MCU, this is the state after the marker. */
struct jpeg_entry {
    uint32_t position; /* in bits from the start of the scan's data, stuffing and markers counted */
    int dc[3];
};

struct jpeg_grid {
    int span_columns, band_rows; /* in MCUs */
    int band_spans, spans;
};

ANYWHERE uint64_t jpeg_pack_entry(struct jpeg_entry entry)
{
    uint64_t word = entry.position;
    for (int c = 0; c < 3; c++)
        word |= (uint64_t)(entry.dc[c] + JPEG_DC_LIMIT) << (31 + 11 * c);
    return word;
}

ANYWHERE struct jpeg_entry jpeg_unpack_entry(uint64_t word)
{
    struct jpeg_entry entry;
    entry.position = (uint32_t)word & 0x7fffffff;
    for (int c = 0; c < 3; c++)
        entry.dc[c] = (int)(word >> (31 + 11 * c) & 2047) - JPEG_DC_LIMIT;
    return entry;
}

/* The finest grid that the file's size allows. */
struct jpeg_grid jpeg_choose_grid(const struct jpeg_header *header, size_t file_size);

void jpeg_write_grid(uint8_t *index, struct jpeg_grid grid);

/* False unless the index has a grid that suits the header, and the right size for it. */
bool jpeg_read_grid(struct jpeg_grid *grid, const struct jpeg_source *source);

/* Numbers run up to `spans`. Entry 0 is always zeros, and is not stored. */
void jpeg_write_entry(uint8_t *index, int number, struct jpeg_entry entry);
struct jpeg_entry jpeg_read_entry(const uint8_t *index, int number);

/* The number, in raster order, of the MCU that an entry comes before. */
ANYWHERE int jpeg_entry_mcu(const struct jpeg_header *header, struct jpeg_grid grid, int number)
{
    int row = jpeg_min(number / grid.band_spans * grid.band_rows, header->mcu_rows);
    return row * header->mcu_columns + number % grid.band_spans * grid.span_columns;
}

/* The MCUs that a crop's pixels depend on. */
struct rect jpeg_crop_mcus(const struct jpeg_header *header, struct rect crop);

/* Consecutive spans: what one lane, or one GPU thread, decodes. */
struct jpeg_run {
    int first, last; /* entries */
};

/* The shortest run that covers the columns of `mcus` in rows `top` to `bottom`, inclusive. */
struct jpeg_run jpeg_find_run(struct jpeg_grid grid, struct rect mcus, int top, int bottom);
