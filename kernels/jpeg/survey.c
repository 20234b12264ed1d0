/* Builds the index, and checks the whole scan on the way.
 *
 * A scan can only be read from its start, but Huffman codes fall back into step: a lane that starts
 * at a random bit soon reaches an MCU's true start, and is right from there on. So lanes survey
 * parts of the scan at once, marking where each block ends. Then one pass follows the true chain
 * of MCUs, using a lane's marks from where they meet it, and surveying the gaps alone. */
#include <stdlib.h>

#include "kernels/jpeg/index.h"
#include "kernels/jpeg/lanes.h"

#define WINDOW_BYTES (JPEG_LANE_BYTES - 2 * JPEG_CHUNK_BYTES)
#define TRAIL_MARKS 4096
#define SHORTEST_PART_BYTES 400 /* a lane would spend much of a shorter one out of step */

/* libjpeg-turbo's inverse DCTs all agree, and overflow nowhere, while every level less 128 lies
 * from -512 to 511. DC may take 160 of that and AC 348; the rest is for rounding. */
#define LARGEST_DC (8 * 160)
#define LARGEST_AC_LEVEL 348
/* No AC coefficient moves a level by more than 0.2405 times its value. */
#define SAFE_ENERGY 1440

/* What a lane saw in its part. Mark 0 is its start, and mark n the end of its nth block. */
struct trail {
    struct jpeg_mark marks[1 + TRAIL_MARKS];
    int count;    /* of blocks */
    uint32_t end; /* the lane stops once it is past this position */
};

struct survey {
    struct jpeg_lanes lanes;
    struct trail trails[JPEG_LANES];
    const struct jpeg_dsp *dsp;
    const struct jpeg_header *header;

    /* The window, in lanes.bytes, holds unstuffed bytes from one restart interval. */
    const uint8_t *scan, *input, *file_end;
    size_t filled;
    bool complete;     /* it reaches the interval's end */
    size_t batch_size; /* about what the trails have room for */
    size_t traced;     /* a place in the window, */
    size_t traced_to;  /* and the same place in the scan */

    uint32_t position; /* in the window, where MCU `mcu` starts */
    int mcu, interval_end;
    int dc[3];

    uint8_t *index;
    struct jpeg_grid grid;
    int entry, entry_mcu; /* the next to be written */
};

size_t jpeg_index_scratch_size(void)
{
    return sizeof(struct survey) + 63;
}

/* Where in the scan the current position lies. Each 0xff in the window had a zero after it. */
static uint32_t trace_position(struct survey *s)
{
    size_t size = s->position / 8 - s->traced;
    s->traced_to += size + s->dsp->count_stuffed(s->lanes.bytes + s->traced, size);
    s->traced += size;
    return 8 * s->traced_to + s->position % 8;
}

static void write_entry(struct survey *s)
{
    struct jpeg_entry entry = {trace_position(s), {s->dc[0], s->dc[1], s->dc[2]}};
    jpeg_write_entry(s->index, s->entry++, entry);
    s->entry_mcu = jpeg_entry_mcu(s->header, s->grid, s->entry);
}

/* Drops what has been accepted, and unstuffs more. */
static void slide_window(struct survey *s)
{
    uint8_t *bytes = s->lanes.bytes;
    trace_position(s);
    s->filled -= s->traced;
    memmove(bytes, bytes + s->traced, s->filled);
    s->position %= 8;
    s->traced = 0;

    const uint8_t *last = s->file_end - 1; /* never data, and so no slack is taken for stuffing */
    size_t left = last - s->input;
    size_t room = s->batch_size + JPEG_CHUNK_BYTES - s->filled;
    const uint8_t *end = s->input + (left < room ? left : room);
    s->filled += s->dsp->unstuff(bytes + s->filled, &s->input, end);
    s->complete = s->input < end || s->input >= last;
    memset(bytes + s->filled, 0, JPEG_SLACK);
}

/* Decodes a block that the lanes could not vouch for, a symbol at a time. */
static enum jpeg_status inspect_block(const struct survey *s, int channel, uint32_t position)
{
    const uint16_t *quantisers = s->header->components[channel].quantisers;
    int32_t block[64] = {0};
    int64_t sum = 0, squares = 0;
    for (int k = -1; k < 63;) {
        const struct jpeg_codebook *book = &s->lanes.books[channel][k >= 0];
        struct jpeg_symbol symbol = jpeg_read_symbol(book, jpeg_peek(s->lanes.bytes, position));
        position += symbol.bits;
        k += symbol.advance;
        if (symbol.bits == 0 || k > 63)
            return JPEG_DAMAGED;
        if (symbol.advance == 0)
            break;
        int value = k > 0 ? symbol.value * quantisers[k] : 0;
        if (abs(value) > 8 * LARGEST_AC_LEVEL)
            return JPEG_OVERFLOW;
        block[jpeg_zigzag[k]] = value;
        sum += abs(value);
        squares += value * value;
    }
    if (sum <= SAFE_ENERGY)
        return JPEG_OK;
    if (squares > 64 * LARGEST_AC_LEVEL * LARGEST_AC_LEVEL) /* the transform keeps this sum */
        return JPEG_OVERFLOW;

    jpeg_idct(block);
    int largest = 0;
    for (int i = 0; i < 64; i++)
        largest = jpeg_max(largest, abs(block[i]));
    return largest <= LARGEST_AC_LEVEL ? JPEG_OK : JPEG_OVERFLOW;
}

static int read_dc_difference(const struct jpeg_lanes *lanes, int block, uint32_t position)
{
    uint64_t bits = jpeg_peek(lanes->bytes, position);
    uint32_t table = lanes->table[64 * block + 63];
    const struct jpeg_step *step = &lanes->steps[(table >> 8) + (bits >> (table & 63))];
    if (step->bits == 0)
        return jpeg_read_symbol(&lanes->books[lanes->channel[block]][0], bits).value;
    return (int16_t)((bits >> (64 - step->bits)) + step->bias);
}

/* Takes the MCU that starts at marks[0], which is the current position. */
static inline enum jpeg_status accept_mcu(struct survey *s, const struct jpeg_mark *marks)
{
    if (s->mcu == s->entry_mcu)
        write_entry(s);
    int blocks = s->header->mcu_blocks;
    if (marks[blocks].position > 8 * s->filled)
        return JPEG_TRUNCATED;

    for (int block = 0; block < blocks; block++, marks++) {
        int channel = s->lanes.channel[block];
        if (marks[1].energy - marks[0].energy > SAFE_ENERGY || marks[1].slot % 64 != 63) {
            enum jpeg_status status = inspect_block(s, channel, marks[0].position);
            if (status != JPEG_OK)
                return status;
        }
        int dc = s->dc[channel] += read_dc_difference(&s->lanes, block, marks[0].position);
        if (dc < -JPEG_DC_LIMIT || dc >= JPEG_DC_LIMIT ||
            abs(dc) * s->header->components[channel].quantisers[0] > LARGEST_DC)
            return JPEG_OVERFLOW;
    }
    s->position = marks[0].position;
    s->mcu++;
    return JPEG_OK;
}

static void start_lane(struct jpeg_lanes *lanes, int lane, struct jpeg_mark mark, int blocks)
{
    lanes->position[lane] = mark.position;
    lanes->energy[lane] = mark.energy;
    lanes->slot[lane] = jpeg_first_slot(blocks);
}

static struct jpeg_mark first_mark(uint32_t position)
{
    return (struct jpeg_mark){.position = position, .slot = 63};
}

/* Surveys and takes up to `mcus` MCUs with one lane. */
static enum jpeg_status accept_alone(struct survey *s, int mcus)
{
    int mcu_blocks = s->header->mcu_blocks;
    int blocks = jpeg_min(mcus, s->interval_end - s->mcu) * mcu_blocks;
    struct jpeg_mark *marks = &s->lanes.marks[0][JPEG_CHUNK_BLOCKS - blocks];
    marks[0] = first_mark(s->position);
    start_lane(&s->lanes, 0, marks[0], blocks);
    s->dsp->survey_lanes(&s->lanes, 1);

    enum jpeg_status status = JPEG_OK;
    for (int block = 0; block < blocks && status == JPEG_OK; block += mcu_blocks)
        status = accept_mcu(s, marks + block);
    return status;
}

/* Shares out the bits from the current position to `end`, and surveys the parts at once. */
static void lay_trails(struct survey *s, int parts, uint32_t end)
{
    struct jpeg_lanes *lanes = &s->lanes;
    struct trail *trails[JPEG_LANES];
    uint32_t share = (end - s->position) / parts;
    for (int lane = 0; lane < parts; lane++) {
        struct trail *trail = trails[lane] = &s->trails[lane];
        trail->marks[0] = first_mark(s->position + lane * share);
        trail->count = 0;
        trail->end = trail->marks[0].position + share;
        start_lane(lanes, lane, trail->marks[0], JPEG_CHUNK_BLOCKS);
    }

    for (int running = parts; running > 0;) {
        int lane = s->dsp->survey_lanes(lanes, running);
        struct trail *trail = trails[lane];
        memcpy(&trail->marks[1 + trail->count], &lanes->marks[lane][1],
               JPEG_CHUNK_BLOCKS * sizeof(struct jpeg_mark));
        trail->count += JPEG_CHUNK_BLOCKS;
        struct jpeg_mark last = trail->marks[trail->count];
        if (last.position < trail->end && trail->count + JPEG_CHUNK_BLOCKS <= TRAIL_MARKS) {
            start_lane(lanes, lane, last, JPEG_CHUNK_BLOCKS);
            continue;
        }
        running--;
        trails[lane] = trails[running];
        lanes->position[lane] = lanes->position[running];
        lanes->slot[lane] = lanes->slot[running];
        lanes->energy[lane] = lanes->energy[running];
        memmove(lanes->marks[lane], lanes->marks[running], sizeof(lanes->marks[lane]));
    }
}

static enum jpeg_status follow_trail(struct survey *s, const struct trail *trail)
{
    const struct jpeg_mark *mark = trail->marks, *end = mark + trail->count;
    enum jpeg_status status = JPEG_OK;
    while (mark < end && s->mcu < s->interval_end && status == JPEG_OK) {
        if (mark->position > s->position) {
            if (s->position >= trail->end)
                break;
            status = accept_alone(s, 1);
            continue;
        }
        if (mark->position == s->position && mark->slot % 64 == 63)
            status = accept_mcu(s, mark);
        mark += s->header->mcu_blocks;
    }
    return status;
}

/* Takes at least one MCU from the window. */
static enum jpeg_status accept_some(struct survey *s)
{
    /* Unless the window is complete, no chunk may reach its end. */
    uint32_t end = 8 * (s->complete ? s->filled : s->filled - JPEG_CHUNK_BYTES);
    int parts = jpeg_min((int)(end - s->position) / (8 * SHORTEST_PART_BYTES), JPEG_LANES);
    if (parts < 2)
        return accept_alone(s, JPEG_CHUNK_BLOCKS / s->header->mcu_blocks);

    size_t batch_bits = 8 * s->batch_size;
    lay_trails(s, parts, end - s->position > batch_bits ? s->position + batch_bits : end);
    enum jpeg_status status = JPEG_OK;
    for (int part = 0; part < parts && status == JPEG_OK; part++)
        status = follow_trail(s, &s->trails[part]);
    return status;
}

/* Takes the MCUs up to the next marker, which must follow them at once. */
static enum jpeg_status accept_interval(struct survey *s)
{
    do {
        size_t left = s->filled - s->position / 8;
        if (!s->complete && left < JPEG_CHUNK_BYTES + s->batch_size / 2) {
            slide_window(s);
            continue;
        }
        enum jpeg_status status = accept_some(s);
        if (status != JPEG_OK)
            return status;
    } while (s->mcu < s->interval_end);
    return s->complete && 8 * s->filled - s->position < 8 ? JPEG_OK : JPEG_DAMAGED;
}

static void start_interval(struct survey *s, int mcus)
{
    int interval = s->header->restart_interval;
    s->interval_end = interval ? jpeg_min(s->mcu + interval, mcus) : mcus;
    s->filled = s->traced = s->position = 0;
    s->traced_to = s->input - s->scan;
    s->complete = false;
    memset(s->dc, 0, sizeof(s->dc));
}

static enum jpeg_status accept_scan(struct survey *s, int mcus)
{
    for (int interval = 0;; interval++) {
        if (s->input == s->file_end)
            return JPEG_TRUNCATED;
        start_interval(s, mcus);
        enum jpeg_status status = accept_interval(s);
        if (status != JPEG_OK)
            return status;

        int marker = jpeg_take_marker(&s->input, s->file_end);
        if (marker < 0)
            return JPEG_TRUNCATED;
        if (s->mcu == mcus) {
            write_entry(s);
            return marker == MARKER_END ? JPEG_OK : JPEG_ODD_MARKER;
        }
        if (marker != MARKER_RESTART + interval % 8)
            return JPEG_DAMAGED;
    }
}

/* The bytes that would fill the trails two thirds of the way, at the file's average density. */
static size_t choose_batch_size(size_t scan_size, size_t blocks)
{
    size_t size = scan_size * (JPEG_LANES * TRAIL_MARKS * 2 / 3) / blocks;
    return size < 4096 ? 4096 : size > WINDOW_BYTES ? WINDOW_BYTES : size;
}

enum jpeg_status jpeg_build_index(const struct jpeg_dsp *dsp, const struct jpeg_header *header,
                                  const uint8_t *file, size_t file_size, uint8_t *index,
                                  void *scratch)
{
    size_t scan_size = file_size - header->scan_offset;
    if (scan_size >= JPEG_MAX_SCAN_BYTES)
        return JPEG_TOO_LARGE;

    int mcus = header->mcu_columns * header->mcu_rows;
    struct survey *s = jpeg_align(scratch);
    jpeg_lanes_init(&s->lanes, header, scan_size);
    s->dsp = dsp;
    s->header = header;
    s->scan = s->input = file + header->scan_offset;
    s->file_end = file + file_size;
    s->batch_size = choose_batch_size(scan_size, (size_t)mcus * header->mcu_blocks);
    s->mcu = 0;
    s->index = index;
    s->grid = jpeg_choose_grid(header, file_size);
    s->entry = 1;
    s->entry_mcu = jpeg_entry_mcu(header, s->grid, 1);
    jpeg_write_grid(index, s->grid);
    return accept_scan(s, mcus);
}
