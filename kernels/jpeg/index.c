#include "kernels/jpeg/index.h"

#include <endian.h>
#include <string.h>

#include "kernels/jpeg/syntax.h"

#define STORE_BYTES 40          /* of the 4%, left to whoever stores the index */
#define SHORTEST_SPAN_BYTES 128 /* on average; it matters where metadata swells a file */

static struct jpeg_grid make_grid(const struct jpeg_header *header, int span_columns, int band_rows)
{
    int band_spans = jpeg_divide_up(header->mcu_columns, span_columns);
    return (struct jpeg_grid){span_columns, band_rows, band_spans,
                              band_spans * jpeg_divide_up(header->mcu_rows, band_rows)};
}

static size_t grid_size(struct jpeg_grid grid)
{
    return JPEG_INDEX_HEAD + (size_t)grid.spans * JPEG_ENTRY_SIZE;
}

static int affordable_spans(const struct jpeg_header *header, size_t file_size)
{
    size_t budget = file_size / 25, fixed = STORE_BYTES + JPEG_INDEX_HEAD;
    size_t by_file = budget > fixed ? (budget - fixed) / JPEG_ENTRY_SIZE : 0;
    size_t by_scan = (file_size - header->scan_offset) / SHORTEST_SPAN_BYTES;
    size_t spans = by_file < by_scan ? by_file : by_scan;
    return spans < 1 ? 1 : spans > JPEG_MAX_SCAN_BYTES ? JPEG_MAX_SCAN_BYTES : (int)spans;
}

struct jpeg_grid jpeg_choose_grid(const struct jpeg_header *header, size_t file_size)
{
    int spans = affordable_spans(header, file_size);
    if (spans < header->mcu_rows)
        return make_grid(header, header->mcu_columns, jpeg_divide_up(header->mcu_rows, spans));
    return make_grid(header, jpeg_divide_up(header->mcu_columns, spans / header->mcu_rows), 1);
}

size_t jpeg_index_size(const struct jpeg_header *header, size_t file_size)
{
    return grid_size(jpeg_choose_grid(header, file_size));
}

void jpeg_write_grid(uint8_t *index, struct jpeg_grid grid)
{
    uint16_t head[2] = {htole16(grid.span_columns), htole16(grid.band_rows)};
    memcpy(index, head, sizeof(head));
}

bool jpeg_read_grid(struct jpeg_grid *grid, const struct jpeg_source *source)
{
    const struct jpeg_header *header = source->header;
    uint16_t head[2];
    if (source->index_size < sizeof(head))
        return false;
    memcpy(head, source->index, sizeof(head));

    int span_columns = le16toh(head[0]), band_rows = le16toh(head[1]);
    if (span_columns < 1 || span_columns > header->mcu_columns || band_rows < 1 ||
        band_rows > header->mcu_rows || (band_rows > 1 && span_columns < header->mcu_columns))
        return false;
    *grid = make_grid(header, span_columns, band_rows);
    return source->index_size == grid_size(*grid);
}

static size_t entry_offset(int number)
{
    return JPEG_INDEX_HEAD + (size_t)(number - 1) * JPEG_ENTRY_SIZE;
}

void jpeg_write_entry(uint8_t *index, int number, struct jpeg_entry entry)
{
    uint64_t word = htole64(jpeg_pack_entry(entry));
    memcpy(index + entry_offset(number), &word, sizeof(word));
}

struct jpeg_entry jpeg_read_entry(const uint8_t *index, int number)
{
    if (number == 0)
        return (struct jpeg_entry){0};
    uint64_t word;
    memcpy(&word, index + entry_offset(number), sizeof(word));
    return jpeg_unpack_entry(le64toh(word));
}

/* Along one axis. Where chroma is halved, a pixel at an MCU's edge takes some from the next MCU. */
static void cover(int *first, int *count, int start, int length, int blocks, int mcus)
{
    int reach = blocks - 1, side = 8 * blocks;
    *first = jpeg_max(start - reach, 0) / side;
    *count = jpeg_min((start + length - 1 + reach) / side + 1, mcus) - *first;
}

struct rect jpeg_crop_mcus(const struct jpeg_header *header, struct rect crop)
{
    struct rect mcus;
    cover(&mcus.x, &mcus.width, crop.x, crop.width, header->luma_across, header->mcu_columns);
    cover(&mcus.y, &mcus.height, crop.y, crop.height, header->luma_down, header->mcu_rows);
    return mcus;
}

struct jpeg_run jpeg_find_run(struct jpeg_grid grid, struct rect mcus, int top, int bottom)
{
    return (struct jpeg_run){
        .first = top / grid.band_rows * grid.band_spans + mcus.x / grid.span_columns,
        .last = bottom / grid.band_rows * grid.band_spans +
                jpeg_divide_up(mcus.x + mcus.width, grid.span_columns),
    };
}

enum jpeg_status jpeg_needed_bytes(struct jpeg_source *source, struct rect crop)
{
    struct jpeg_grid grid;
    if (!jpeg_read_grid(&grid, source))
        return JPEG_STALE_INDEX;

    struct rect mcus = jpeg_crop_mcus(source->header, crop);
    struct jpeg_run run = jpeg_find_run(grid, mcus, mcus.y, mcus.y + mcus.height - 1);
    size_t scan = source->header->scan_offset;
    size_t first = scan + jpeg_read_entry(source->index, run.first).position / 8;
    size_t last = scan + jpeg_read_entry(source->index, run.last).position / 8;
    if (first < source->offset || first > last || last - source->offset >= source->size)
        return JPEG_STALE_INDEX;
    source->offset = first;
    source->size = last - first + 1;
    return JPEG_OK;
}
