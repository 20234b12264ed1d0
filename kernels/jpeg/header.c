/* Reads a JPEG's headers, and declines whatever libjpeg-turbo or Pillow would not take quietly. */
#include <string.h>

#include "kernels/jpeg/jpeg.h"
#include "kernels/jpeg/syntax.h"

#define LONGEST_SIDE 65500 /* libjpeg-turbo's limit */
#define TABLE_IDS 4

struct segment {
    const uint8_t *data;
    size_t size;
};

/* Tables are left in the file until the scan header says which of them count. */
struct parser {
    struct jpeg_header *header;
    const uint8_t *frame_components;
    const uint8_t *quantisers[TABLE_IDS]; /* at the byte of precision and id */
    const uint8_t *codes[2][TABLE_IDS];   /* DC and AC, at the counts */
    bool jfif, adobe;
    int adobe_transform;
};

const char *jpeg_status_name(enum jpeg_status status)
{
    static const char *const names[JPEG_STATUS_COUNT] = {
        [JPEG_OK] = "ok",
        [JPEG_NOT_JPEG] = "not_jpeg",
        [JPEG_TRUNCATED] = "truncated",
        [JPEG_DAMAGED] = "damaged",
        [JPEG_PROGRESSIVE] = "progressive",
        [JPEG_ARITHMETIC] = "arithmetic",
        [JPEG_LOSSLESS] = "lossless",
        [JPEG_PRECISION] = "precision",
        [JPEG_COLOR_SPACE] = "color_space",
        [JPEG_SAMPLING] = "sampling",
        [JPEG_SEVERAL_SCANS] = "several_scans",
        [JPEG_MISSING_TABLE] = "missing_table",
        [JPEG_ODD_MARKER] = "odd_marker",
        [JPEG_TOO_LARGE] = "too_large",
        [JPEG_OVERFLOW] = "overflow",
        [JPEG_STALE_INDEX] = "stale_index",
    };
    return names[status];
}

static int read_u16(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

static bool starts_with(struct segment segment, const char *text, size_t size)
{
    return segment.size >= size && memcmp(segment.data, text, size) == 0;
}

static enum jpeg_status read_sampling(struct jpeg_header *header, const uint8_t *components)
{
    int across = components[1] >> 4, down = components[1] & 15;
    if (across < 1 || across > 4 || down < 1 || down > 4)
        return JPEG_DAMAGED;
    if (header->channels == 1)
        across = down = 1; /* a lone component's factors mean nothing */
    else if (across > 2 || down > 2 || components[4] != 0x11 || components[7] != 0x11)
        return JPEG_SAMPLING;

    header->luma_across = across;
    header->luma_down = down;
    header->mcu_blocks = across * down + header->channels - 1;
    header->mcu_columns = jpeg_divide_up(header->width, 8 * across);
    header->mcu_rows = jpeg_divide_up(header->height, 8 * down);
    return JPEG_OK;
}

static enum jpeg_status read_frame(struct parser *parser, struct segment segment)
{
    struct jpeg_header *header = parser->header;
    if (parser->frame_components || segment.size < 6 || segment.size != 6 + 3U * segment.data[5])
        return JPEG_DAMAGED;
    if (segment.data[0] != 8)
        return JPEG_PRECISION;

    header->height = read_u16(segment.data + 1);
    header->width = read_u16(segment.data + 3);
    header->channels = segment.data[5];
    if (header->width == 0 || header->height == 0)
        return JPEG_DAMAGED;
    if (header->width > LONGEST_SIDE || header->height > LONGEST_SIDE)
        return JPEG_TOO_LARGE;
    if (header->channels != 1 && header->channels != 3)
        return JPEG_COLOR_SPACE;
    parser->frame_components = segment.data + 6;
    return read_sampling(header, parser->frame_components);
}

static enum jpeg_status note_quantisers(struct parser *parser, struct segment segment)
{
    for (size_t at = 0; at < segment.size;) {
        int wide = segment.data[at] >> 4, id = segment.data[at] & 15;
        size_t size = wide ? 129 : 65;
        if (wide > 1 || id >= TABLE_IDS || segment.size - at < size)
            return JPEG_DAMAGED;
        parser->quantisers[id] = segment.data + at;
        at += size;
    }
    return JPEG_OK;
}

static size_t count_symbols(const uint8_t *counts)
{
    size_t total = 0;
    for (int i = 0; i < 16; i++)
        total += counts[i];
    return total;
}

static enum jpeg_status note_codes(struct parser *parser, struct segment segment)
{
    for (size_t at = 0; at < segment.size;) {
        int ac = segment.data[at] >> 4, id = segment.data[at] & 15;
        if (ac > 1 || id >= TABLE_IDS || segment.size - at < 17)
            return JPEG_DAMAGED;
        const uint8_t *counts = segment.data + at + 1;
        size_t symbols = count_symbols(counts);
        if (symbols > 256 || segment.size - at - 17 < symbols)
            return JPEG_DAMAGED;
        parser->codes[ac][id] = counts;
        at += 17 + symbols;
    }
    return JPEG_OK;
}

/* Pillow refuses a file in which a resource ends right after its code. */
static bool photoshop_resources_parse(struct segment segment)
{
    size_t at = 14;
    while (at + 6 <= segment.size && memcmp(segment.data + at, "8BIM", 4) == 0) {
        if (at + 6 == segment.size)
            return false;
        at = (at + 8 + segment.data[at + 6]) & ~(size_t)1;
        if (at + 4 > segment.size)
            break;
        size_t size = (size_t)read_u16(segment.data + at) << 16 | read_u16(segment.data + at + 2);
        at = (at + 5 + size) & ~(size_t)1;
    }
    return true;
}

static enum jpeg_status read_application(struct parser *parser, int number, struct segment segment)
{
    if (number == 0 && starts_with(segment, "JFIF", 4)) {
        if (segment.size < 14 || segment.data[4] != 0 || segment.data[5] != 1)
            return JPEG_ODD_MARKER;
        parser->jfif = true;
    } else if (number == 2 && starts_with(segment, "ICC_PROFILE", 12)) {
        if (segment.size < 14)
            return JPEG_ODD_MARKER;
    } else if (number == 13 && starts_with(segment, "Photoshop 3.0", 14)) {
        if (!photoshop_resources_parse(segment))
            return JPEG_ODD_MARKER;
    } else if (number == 14 && starts_with(segment, "Adobe", 5)) {
        if (segment.size < 12)
            return JPEG_ODD_MARKER;
        parser->adobe = true;
        parser->adobe_transform = segment.data[11];
    }
    return JPEG_OK;
}

static bool is_ycbcr(const struct parser *parser)
{
    const uint8_t *components = parser->frame_components;
    if (parser->jfif)
        return true;
    if (parser->adobe)
        return parser->adobe_transform == 1;
    return components[0] != 'R' || components[3] != 'G' || components[6] != 'B';
}

static bool copy_quantisers(uint16_t *quantisers, const uint8_t *table)
{
    if (table[0] >> 4 == 0) {
        for (int i = 0; i < 64; i++)
            quantisers[i] = table[1 + i];
        return true;
    }
    for (int i = 0; i < 64; i++) {
        quantisers[i] = read_u16(table + 1 + 2 * i);
        if (quantisers[i] > INT16_MAX) /* libjpeg-turbo would take it as negative */
            return false;
    }
    return true;
}

/* The codes must fit their lengths, and leave the one that is all ones unused. */
static bool copy_code(struct jpeg_code *code, const uint8_t *counts, int largest_symbol)
{
    size_t symbols = count_symbols(counts);
    memcpy(code->counts, counts, 16);
    memcpy(code->symbols, counts + 16, symbols);

    int used = 0, largest = 0;
    for (int i = 0; i < 16; i++)
        used += counts[i] << (15 - i);
    for (size_t i = 0; i < symbols; i++)
        largest = jpeg_max(largest, code->symbols[i]);
    return used < 1 << 16 && largest <= largest_symbol;
}

static enum jpeg_status choose_tables(struct parser *parser, int channel, int code_ids)
{
    struct jpeg_component *component = &parser->header->components[channel];
    int quantiser_id = parser->frame_components[3 * channel + 2];
    if (quantiser_id >= TABLE_IDS || code_ids >> 4 >= TABLE_IDS || (code_ids & 15) >= TABLE_IDS)
        return JPEG_DAMAGED;

    const uint8_t *dc = parser->codes[0][code_ids >> 4], *ac = parser->codes[1][code_ids & 15];
    if (!parser->quantisers[quantiser_id] || !dc || !ac)
        return JPEG_MISSING_TABLE;
    if (!copy_quantisers(component->quantisers, parser->quantisers[quantiser_id]))
        return JPEG_OVERFLOW;
    if (!copy_code(&component->dc, dc, 15) || !copy_code(&component->ac, ac, 255))
        return JPEG_DAMAGED;
    return JPEG_OK;
}

static enum jpeg_status read_scan(struct parser *parser, struct segment segment)
{
    const uint8_t *frame = parser->frame_components;
    int channels = parser->header->channels;
    if (!frame || segment.size < 1 || segment.size != 4 + 2U * segment.data[0])
        return JPEG_DAMAGED;
    if (segment.data[0] != channels)
        return JPEG_SEVERAL_SCANS;
    if (memcmp(segment.data + segment.size - 3, "\0\77\0", 3) != 0) /* coefficients 0 to 63 */
        return JPEG_DAMAGED;
    if (channels == 3 && (frame[0] == frame[3] || frame[0] == frame[6] || frame[3] == frame[6]))
        return JPEG_ODD_MARKER;
    if (channels == 3 && !is_ycbcr(parser))
        return JPEG_COLOR_SPACE;

    for (int channel = 0; channel < channels; channel++) {
        if (segment.data[1 + 2 * channel] != frame[3 * channel])
            return JPEG_ODD_MARKER;
        enum jpeg_status status = choose_tables(parser, channel, segment.data[2 + 2 * channel]);
        if (status != JPEG_OK)
            return status;
    }
    return JPEG_OK;
}

static enum jpeg_status read_segment(struct parser *parser, int marker, struct segment segment)
{
    switch (marker) {
    case MARKER_BASELINE:
    case MARKER_EXTENDED:
        return read_frame(parser, segment);
    case MARKER_PROGRESSIVE:
        return JPEG_PROGRESSIVE;
    case MARKER_HUFFMAN_TABLES:
        return note_codes(parser, segment);
    case MARKER_QUANTISERS:
        return note_quantisers(parser, segment);
    case MARKER_RESTART_INTERVAL:
        if (segment.size != 2)
            return JPEG_DAMAGED;
        parser->header->restart_interval = read_u16(segment.data);
        return JPEG_OK;
    case MARKER_SCAN:
        return read_scan(parser, segment);
    case MARKER_COMMENT:
        return JPEG_OK;
    default:
        break;
    }
    if ((marker & 0xf0) == MARKER_APPLICATION)
        return read_application(parser, marker & 15, segment);
    if ((marker & 0xf0) == MARKER_BASELINE) /* the other kinds of frame */
        return marker & 8 ? JPEG_ARITHMETIC : JPEG_LOSSLESS;
    return JPEG_ODD_MARKER;
}

enum jpeg_status jpeg_parse(struct jpeg_header *header, const uint8_t *data, size_t size)
{
    if (size < 3 || data[0] != 0xff || data[1] != MARKER_START || data[2] != 0xff)
        return JPEG_NOT_JPEG;

    memset(header, 0, sizeof(*header));
    struct parser parser = {.header = header};
    for (size_t at = 2; size - at >= 4;) {
        int marker = data[at + 1];
        if (data[at] != 0xff)
            return JPEG_DAMAGED;
        if (marker == 0xff) { /* a fill byte */
            at++;
            continue;
        }
        size_t length = read_u16(data + at + 2);
        if (length < 2 || marker < MARKER_BASELINE ||
            (marker >= MARKER_RESTART && marker <= MARKER_END))
            return JPEG_DAMAGED;
        if (size - at - 2 < length)
            break;

        struct segment segment = {data + at + 4, length - 2};
        enum jpeg_status status = read_segment(&parser, marker, segment);
        at += 2 + length;
        header->scan_offset = at;
        if (status != JPEG_OK || marker == MARKER_SCAN)
            return status;
    }
    return JPEG_TRUNCATED;
}
