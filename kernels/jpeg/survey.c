/* Builds the index, and checks the whole scan on the way.
 *
 * A scan can only be read from its start, but Huffman codes fall back into step: a lane that starts
 * at a random bit soon reaches an MCU's true start, and is right from there on. So lanes survey
 * parts of the scan at once, marking where each block ends. Then one pass follows the true chain
 * of MCUs, using a lane's marks from where they meet it, and surveying the gaps alone.
 *
 * If a crop is wanted, lanes near it also keep their coefficients, and that pass makes the pixels.
 */
#include <stdlib.h>

#include "kernels/jpeg/index.h"
#include "kernels/jpeg/lanes.h"
#include "kernels/jpeg/output.h"

#define WINDOW_BYTES (JPEG_LANE_BYTES - 2 * JPEG_CHUNK_BYTES)
#define TRAIL_BLOCKS 4096
#define KEPT_BLOCKS 1024 /* of a trail with coefficients, so that all stay in the cache */
#define NOWHERE UINT32_MAX
#define SHORTEST_PART_BYTES 400 /* a lane would spend much of a shorter one out of step */

/* libjpeg-turbo's inverse DCTs all agree, and overflow nowhere, while every level less 128 lies
 * from -512 to 511. This leaves room for rounding. */
#define LARGEST_LEVEL 508

/* What a lane saw in its part, by block. */
struct trail {
    uint32_t starts[TRAIL_BLOCKS + 1]; /* NOWHERE after a damaged block */
    int16_t dc_differences[TRAIL_BLOCKS];
    uint16_t reaches[TRAIL_BLOCKS];
    int16_t *coefficients; /* NULL unless they are kept */
    int count;
    int chunk_blocks;
    uint32_t chunk_start;
    uint32_t end; /* the lane stops once it is past this position */
};

/* What a survey needs to make pixels. The output's memory follows. */
struct drawing {
    alignas(JPEG_ALIGNMENT) int16_t trails[JPEG_LANES][64 * KEPT_BLOCKS];
    int16_t gap[64 * JPEG_CHUNK_BLOCKS];
    struct jpeg_output output;
    int first_mcu, end_mcu; /* around those of the crop */
};

struct survey {
    struct jpeg_lanes lanes;
    struct trail trails[JPEG_LANES], gap;
    uint16_t ac_quantisers[3][64];
    const uint16_t *block_quantisers[JPEG_CHUNK_BLOCKS];
    const struct jpeg_dsp *dsp;
    const struct jpeg_header *header;
    struct drawing *drawing; /* or NULL */

    /* The window, in lanes.bytes, holds unstuffed bytes from one restart interval. */
    const uint8_t *scan, *input, *file_end;
    size_t filled;
    bool complete;                      /* it reaches the interval's end */
    size_t batch_size, kept_batch_size; /* about what the trails have room for */
    uint32_t mcu_bits;                  /* on average */
    size_t traced;                      /* a place in the window, */
    size_t traced_to;                   /* and the same place in the scan */

    uint32_t position; /* in the window, where MCU `mcu` starts */
    int mcu, interval_end;
    int dc[3];

    uint8_t *index;
    struct jpeg_grid grid;
    int entry, entry_mcu; /* the next to be written */
};

size_t jpeg_index_scratch_size(const struct jpeg_header *header, const struct jpeg_request *request)
{
    return sizeof(struct survey) + JPEG_ALIGNMENT +
           (request ? sizeof(struct drawing) + jpeg_output_size(header, request->crop) : 0);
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
    memset(bytes + s->filled, 0, JPEG_BLOCK_BYTES + JPEG_SLACK); /* for a block that is cut short */
}

static void start_trail(struct jpeg_lanes *lanes, int lane, struct trail *trail, uint32_t position)
{
    trail->starts[0] = lanes->position[lane] = position;
    trail->count = 0;
}

/* A mark that still holds the chunk's start has not been written. */
static void start_chunk(struct jpeg_lanes *lanes, int lane, struct trail *trail, int blocks)
{
    trail->chunk_blocks = blocks;
    trail->chunk_start = lanes->position[lane];
    lanes->slot[lane] = jpeg_first_slot(blocks);
    for (int slot = JPEG_LAST_SLOT; blocks-- > 0; slot -= 64)
        lanes->marks[lane][slot] = trail->chunk_start;
}

/* Mends the ends of a chunk too long for 16-bit marks, as far as its first damaged block. */
static void unwrap(uint32_t *ends, int blocks)
{
    for (int i = 1; i < blocks; i++) {
        if (ends[i - 1] == NOWHERE)
            ends[i] = NOWHERE;
        else if (ends[i] < ends[i - 1])
            ends[i] += UINT16_MAX + 1;
    }
}

static void extend_trail(struct survey *s, int lane, struct trail *trail)
{
    int blocks = trail->chunk_blocks;
    size_t first = jpeg_first_slot(blocks) + 1;
    int16_t *coefficients = &s->lanes.coefficients[lane][first];
    const uint16_t *marks = &s->lanes.marks[lane][first];
    uint32_t *ends = &trail->starts[trail->count + 1], start = trail->chunk_start;
    int16_t *differences = &trail->dc_differences[trail->count];
    for (int i = 0; i < blocks; i++) {
        uint16_t bits = marks[64 * i + 63] - start;
        ends[i] = bits ? start + bits : NOWHERE;
        differences[i] = coefficients[64 * i];
    }
    if (s->lanes.position[lane] - start > UINT16_MAX)
        unwrap(ends, blocks);
    if (trail->coefficients)
        memcpy(trail->coefficients + 64 * trail->count, coefficients,
               sizeof(int16_t) * 64 * blocks);
    s->dsp->measure(&trail->reaches[trail->count], coefficients, blocks, s->block_quantisers);
    trail->count += blocks;
}

/* Takes the MCU that starts with the given block of a trail, at the current position. */
static inline enum jpeg_status accept_mcu(struct survey *s, const struct trail *trail, int first)
{
    if (s->mcu == s->entry_mcu)
        write_entry(s);
    uint32_t end = 0;
    for (int block = 0; block < s->header->mcu_blocks; block++) {
        end = trail->starts[first + block + 1];
        if (end > 8 * s->filled)
            return end == NOWHERE ? JPEG_DAMAGED : JPEG_TRUNCATED;

        int channel = s->lanes.channel[block];
        int dc = s->dc[channel] += trail->dc_differences[first + block];
        if (dc < -JPEG_DC_LIMIT || dc >= JPEG_DC_LIMIT)
            return JPEG_OVERFLOW;
        int dc_reach = abs(dc) * s->header->components[channel].quantisers[0] >> 3;
        if (dc_reach + trail->reaches[first + block] > LARGEST_LEVEL)
            return JPEG_OVERFLOW;
        if (trail->coefficients)
            trail->coefficients[64 * (first + block)] = (int16_t)dc;
    }
    s->position = end;
    s->mcu++;
    return JPEG_OK;
}

/* Makes pixels of what the crop needs of the MCUs from `mcu` to the current one. */
static void draw(struct survey *s, int16_t *blocks, int mcu)
{
    struct jpeg_output *output = &s->drawing->output;
    int columns = s->header->mcu_columns, step = 64 * s->header->mcu_blocks;
    struct rect mcus = output->mcus;
    int end_row = jpeg_min(jpeg_divide_up(s->mcu, columns), mcus.y + mcus.height);
    for (int row = jpeg_max(mcu / columns, mcus.y); row < end_row; row++) {
        int left = row * columns + mcus.x, right = left + mcus.width;
        int first = jpeg_max(mcu, left), end = jpeg_min(s->mcu, right);
        if (first >= end)
            continue;
        jpeg_output_mcus(output, blocks + (first - mcu) * step, row, first % columns, end - first);
        if (end == right)
            jpeg_output_row(output, row);
    }
}

/* Takes a trail's MCUs from the given block, which starts at the current position, up to `end_mcu`.
 */
static enum jpeg_status accept_trail(struct survey *s, const struct trail *trail, int first,
                                     int end_mcu)
{
    int mcu = s->mcu;
    for (int block = first; block < trail->count && s->mcu < end_mcu;
         block += s->header->mcu_blocks) {
        enum jpeg_status status = accept_mcu(s, trail, block);
        if (status != JPEG_OK)
            return status;
    }
    if (trail->coefficients)
        draw(s, trail->coefficients + 64 * first, mcu);
    return JPEG_OK;
}

/* Surveys and takes up to `mcus` MCUs with one lane. */
static enum jpeg_status accept_alone(struct survey *s, int mcus)
{
    int blocks = jpeg_min(mcus, s->interval_end - s->mcu) * s->header->mcu_blocks;
    start_trail(&s->lanes, 0, &s->gap, s->position);
    start_chunk(&s->lanes, 0, &s->gap, blocks);
    jpeg_lanes_run(s->dsp, &s->lanes, 1, true);
    extend_trail(s, 0, &s->gap);
    return accept_trail(s, &s->gap, 0, s->interval_end);
}

/* Starts a chunk that should end not far past the trail's end. */
static void head_for_end(struct survey *s, int lane, struct trail *trail)
{
    int mcus = (int)((trail->end - s->lanes.position[lane]) / s->mcu_bits) + 2;
    start_chunk(&s->lanes, lane, trail, jpeg_min(mcus * s->header->mcu_blocks, JPEG_CHUNK_BLOCKS));
}

/* Shares out the bits from the current position to `end`, and surveys the parts at once. */
static void lay_trails(struct survey *s, int parts, uint32_t end, bool keeping)
{
    struct jpeg_lanes *lanes = &s->lanes;
    struct trail *trails[JPEG_LANES];
    uint32_t share = (end - s->position) / parts;
    for (int lane = 0; lane < parts; lane++) {
        trails[lane] = &s->trails[lane];
        trails[lane]->end = s->position + (lane + 1) * share;
        trails[lane]->coefficients = keeping ? s->drawing->trails[lane] : NULL;
        start_trail(lanes, lane, trails[lane], s->position + lane * share);
        head_for_end(s, lane, trails[lane]);
    }

    for (int running = parts; running > 0;) {
        int lane = jpeg_lanes_run(s->dsp, lanes, running, true);
        struct trail *trail = trails[lane];
        extend_trail(s, lane, trail);
        if (lanes->position[lane] < trail->end &&
            trail->count + JPEG_CHUNK_BLOCKS <= (keeping ? KEPT_BLOCKS : TRAIL_BLOCKS)) {
            head_for_end(s, lane, trail);
        } else {
            trails[lane] = trails[--running];
            jpeg_lanes_move(lanes, lane, running, true);
        }
    }
}

/* Goes on alone until the true chain meets the trail, and then follows that, up to `end_mcu`. */
static enum jpeg_status follow_trail(struct survey *s, const struct trail *trail, int end_mcu)
{
    for (int block = 0; block < trail->count && s->mcu < end_mcu;) {
        uint32_t start = trail->starts[block];
        if (start == s->position)
            return accept_trail(s, trail, block, end_mcu);
        if (start < s->position || start == NOWHERE) {
            block += s->header->mcu_blocks;
            continue;
        }
        if (s->position >= trail->end)
            break;
        enum jpeg_status status = accept_alone(s, 1);
        if (status != JPEG_OK)
            return status;
    }
    return JPEG_OK;
}

/* How many bits can probably be surveyed before the crop begins. */
static uint64_t bits_before_crop(const struct survey *s)
{
    if (!s->drawing || s->mcu >= s->drawing->end_mcu)
        return UINT64_MAX;
    return (uint64_t)jpeg_max(s->drawing->first_mcu - s->mcu, 0) * s->mcu_bits / 2;
}

/* Takes at least one MCU from the window. */
static enum jpeg_status accept_some(struct survey *s)
{
    /* Unless the window is complete, no chunk may reach its end. */
    uint32_t end = 8 * (s->complete ? s->filled : s->filled - JPEG_CHUNK_BYTES);
    int parts = jpeg_min((int)(end - s->position) / (8 * SHORTEST_PART_BYTES), JPEG_LANES);
    if (parts < 2)
        return accept_alone(s, JPEG_CHUNK_BLOCKS / s->header->mcu_blocks);

    uint64_t bits = bits_before_crop(s);
    bool keeping = bits < 8 * s->kept_batch_size;
    bits = keeping ? 8 * s->kept_batch_size : bits < 8 * s->batch_size ? bits : 8 * s->batch_size;
    lay_trails(s, parts, end - s->position > bits ? s->position + bits : end, keeping);

    /* Trails without coefficients cannot be followed into the crop. */
    int end_mcu = s->interval_end;
    if (s->drawing && !keeping && s->mcu < s->drawing->first_mcu)
        end_mcu = jpeg_min(end_mcu, s->drawing->first_mcu);
    enum jpeg_status status = JPEG_OK;
    for (int part = 0; part < parts && status == JPEG_OK; part++)
        status = follow_trail(s, &s->trails[part], end_mcu);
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
static size_t choose_batch_size(size_t scan_size, size_t blocks, size_t trail_blocks)
{
    size_t size = scan_size * (JPEG_LANES * trail_blocks * 2 / 3) / blocks;
    return size < 4096 ? 4096 : size > WINDOW_BYTES ? WINDOW_BYTES : size;
}

static void start_drawing(struct survey *s, struct jpeg_request request)
{
    struct drawing *drawing = s->drawing = (struct drawing *)(s + 1);
    jpeg_output_init(&drawing->output, s->dsp, s->header, request, (uint8_t *)(drawing + 1));
    struct rect mcus = drawing->output.mcus;
    drawing->first_mcu = mcus.y * s->header->mcu_columns + mcus.x;
    drawing->end_mcu = drawing->first_mcu + (mcus.height - 1) * s->header->mcu_columns + mcus.width;
    s->gap.coefficients = drawing->gap;
}

enum jpeg_status jpeg_build_index(const struct jpeg_dsp *dsp, const struct jpeg_header *header,
                                  const uint8_t *file, size_t file_size, uint8_t *index,
                                  const struct jpeg_request *request, void *scratch)
{
    size_t scan_size = file_size - header->scan_offset;
    if (scan_size >= JPEG_MAX_SCAN_BYTES)
        return JPEG_TOO_LARGE;

    int mcus = header->mcu_columns * header->mcu_rows;
    struct survey *s = jpeg_align(scratch);
    int parts = jpeg_min((int)(scan_size / SHORTEST_PART_BYTES), JPEG_LANES);
    jpeg_lanes_init(&s->lanes, jpeg_max(parts, 1), header, scan_size);
    for (int channel = 0; channel < header->channels; channel++) {
        memcpy(s->ac_quantisers[channel], header->components[channel].quantisers,
               sizeof(s->ac_quantisers[0]));
        s->ac_quantisers[channel][0] = 0;
    }
    for (int block = 0; block < JPEG_CHUNK_BLOCKS; block++)
        s->block_quantisers[block] = s->ac_quantisers[s->lanes.channel[block]];
    s->dsp = dsp;
    s->header = header;
    s->scan = s->input = file + header->scan_offset;
    s->file_end = file + file_size;
    s->batch_size = choose_batch_size(scan_size, (size_t)mcus * header->mcu_blocks, TRAIL_BLOCKS);
    s->kept_batch_size =
        choose_batch_size(scan_size, (size_t)mcus * header->mcu_blocks, KEPT_BLOCKS);
    s->mcu_bits = 8 * scan_size / mcus + 1;
    s->mcu = 0;
    s->index = index;
    s->grid = jpeg_choose_grid(header, file_size);
    s->entry = 1;
    s->entry_mcu = jpeg_entry_mcu(header, s->grid, 1);
    jpeg_write_grid(index, s->grid);
    s->drawing = NULL;
    s->gap.coefficients = NULL;
    if (request)
        start_drawing(s, *request);
    return accept_scan(s, mcus);
}
