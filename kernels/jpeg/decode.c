/* Decodes a crop from the index. Each MCU row of the crop is a stream, which a lane decodes a chunk
 * at a time; a chunk goes through the inverse DCT at once, into the output's ring of rows. */
#include "kernels/jpeg/index.h"
#include "kernels/jpeg/lanes.h"
#include "kernels/jpeg/output.h"

#define WINDOW_BYTES (2 * JPEG_CHUNK_BYTES)
#define WINDOW_STRIDE (WINDOW_BYTES + JPEG_CHUNK_BYTES + 512)
_Static_assert(JPEG_LANES *WINDOW_STRIDE <= JPEG_LANE_BYTES, "every lane needs a window");

/* A run of the index, on its way through a lane. */
struct stream {
    const uint8_t *input; /* the next byte to unstuff */
    const uint8_t *end;   /* the byte that `goal` lies in */
    uint32_t window;      /* its part of lanes.bytes starts here, */
    uint32_t filled;      /* and has unstuffed bytes up to here */
    bool complete;        /* they reach a marker or `end` */

    int row, column; /* of the chunk's first MCU */
    int chunk_mcus;
    int mcus_left, mcus_to_restart;
    int dc[3];
    struct jpeg_entry goal;
};

struct decoder {
    struct jpeg_lanes lanes;
    const struct jpeg_dsp *dsp;
    const struct jpeg_source *source;
    const struct jpeg_header *header;
    struct jpeg_grid grid;
    struct jpeg_output output;

    struct stream streams[JPEG_LANES]; /* by lane */
    int running;
    int next_row;  /* the first MCU row that has had no lane */
    int sent_rows; /* the first that has not gone to the output */
};

size_t jpeg_decode_scratch_size(const struct jpeg_header *header, struct rect crop)
{
    return sizeof(struct decoder) + JPEG_ALIGNMENT + jpeg_output_size(header, crop);
}

/* Makes sure that the lane has a chunk's worth of input, or all that there is. */
static void fill_window(struct decoder *d, int lane)
{
    struct stream *stream = &d->streams[lane];
    uint8_t *bytes = d->lanes.bytes;
    while (!stream->complete && stream->filled - d->lanes.position[lane] / 8 < JPEG_CHUNK_BYTES) {
        uint32_t from = d->lanes.position[lane] / 8, kept = stream->filled - from;
        memmove(bytes + stream->window, bytes + from, kept);
        d->lanes.position[lane] -= 8 * (from - stream->window);
        stream->filled = stream->window + kept;

        ptrdiff_t left = stream->end - stream->input, room = WINDOW_BYTES - kept;
        const uint8_t *end = stream->input + (left < room ? left : room);
        stream->filled += d->dsp->unstuff(bytes + stream->filled, &stream->input, end);
        stream->complete = stream->input < end || stream->input >= stream->end;
        memset(bytes + stream->filled, 0, JPEG_SLACK);
        bytes[stream->filled] = *stream->end; /* the run may end part of the way into it */
    }
}

static void empty_window(struct decoder *d, int lane, int first_bit)
{
    struct stream *stream = &d->streams[lane];
    stream->filled = stream->window;
    stream->complete = false;
    d->lanes.position[lane] = 8 * stream->window + first_bit;
}

static void start_chunk(struct decoder *d, int lane)
{
    struct stream *stream = &d->streams[lane];
    int mcus = jpeg_min(stream->mcus_left, stream->mcus_to_restart);
    mcus = jpeg_min(mcus, d->header->mcu_columns - stream->column);
    stream->chunk_mcus = jpeg_min(mcus, JPEG_CHUNK_BLOCKS / d->header->mcu_blocks);
    d->lanes.slot[lane] = jpeg_first_slot(stream->chunk_mcus * d->header->mcu_blocks);
    fill_window(d, lane);
}

/* The byte that an entry lies in, or NULL if the source lacks it. */
static const uint8_t *locate(const struct jpeg_source *source, struct jpeg_entry entry)
{
    size_t offset = source->header->scan_offset + entry.position / 8;
    if (offset < source->offset || offset - source->offset >= source->size)
        return NULL;
    return source->data + (offset - source->offset);
}

static bool start_stream(struct decoder *d, int lane, struct jpeg_run run)
{
    const struct jpeg_header *header = d->header;
    struct stream *stream = &d->streams[lane];
    struct jpeg_entry start = jpeg_read_entry(d->source->index, run.first);
    stream->goal = jpeg_read_entry(d->source->index, run.last);
    stream->input = locate(d->source, start);
    stream->end = locate(d->source, stream->goal);
    if (!stream->input || !stream->end || stream->input > stream->end)
        return false;

    int mcu = jpeg_entry_mcu(header, d->grid, run.first), interval = header->restart_interval;
    stream->row = mcu / header->mcu_columns;
    stream->column = mcu % header->mcu_columns;
    stream->mcus_left = jpeg_entry_mcu(header, d->grid, run.last) - mcu;
    stream->mcus_to_restart = interval ? interval - mcu % interval : INT32_MAX;
    memcpy(stream->dc, start.dc, sizeof(stream->dc));
    empty_window(d, lane, start.position % 8);
    start_chunk(d, lane);
    return true;
}

/* Gives rows to idle lanes while the ring has room. An index too sparse to have an entry for each
 * row, which only a very small or blank image has, makes the crop a single stream. */
static bool start_streams(struct decoder *d)
{
    struct rect mcus = d->output.mcus;
    int end = mcus.y + mcus.height;
    while (d->running < JPEG_LANES && d->next_row < end &&
           d->next_row < d->sent_rows + JPEG_RING_ROWS - 1) {
        int top = d->next_row;
        d->next_row = d->grid.band_rows == 1 ? top + 1 : end;
        if (!start_stream(d, d->running++, jpeg_find_run(d->grid, mcus, top, d->next_row - 1)))
            return false;
    }
    return true;
}

static void retire_lane(struct decoder *d, int lane)
{
    int last = --d->running;
    struct stream retired = d->streams[lane];
    d->streams[lane] = d->streams[last];
    d->streams[last] = retired; /* for its window */
    jpeg_lanes_move(&d->lanes, lane, last, false);
}

/* Turns DC differences into values. */
static void predict_dc(const struct jpeg_header *header, struct stream *stream, int16_t *blocks)
{
    int luma_blocks = header->luma_across * header->luma_down;
    int16_t y = (int16_t)stream->dc[0], cb = (int16_t)stream->dc[1], cr = (int16_t)stream->dc[2];
    for (int mcu = 0; mcu < stream->chunk_mcus; mcu++) {
        for (int i = 0; i < luma_blocks; i++, blocks += 64)
            blocks[0] = y = (int16_t)(y + blocks[0]);
        if (header->channels == 3) {
            blocks[0] = cb = (int16_t)(cb + blocks[0]);
            blocks[64] = cr = (int16_t)(cr + blocks[64]);
            blocks += 128;
        }
    }
    stream->dc[0] = y;
    stream->dc[1] = cb;
    stream->dc[2] = cr;
}

/* Makes pixels of the part of a lane's chunk that the crop needs, and leaves all of it zero. */
static void drain_chunk(struct decoder *d, int lane)
{
    struct stream *stream = &d->streams[lane];
    struct rect mcus = d->output.mcus;
    int count = stream->chunk_mcus, step = 64 * d->header->mcu_blocks;
    int16_t *blocks = d->lanes.coefficients[lane] + JPEG_LAST_SLOT + 1 - count * step;
    predict_dc(d->header, stream, blocks);

    int first = jpeg_max(mcus.x - stream->column, 0);
    int end = jpeg_min(mcus.x + mcus.width - stream->column, count);
    if (first >= end || stream->row < mcus.y || stream->row >= mcus.y + mcus.height)
        first = end = 0;
    else
        jpeg_output_mcus(&d->output, blocks + first * step, stream->row, stream->column + first,
                         end - first);
    if (first > 0)
        memset(blocks, 0, sizeof(*blocks) * first * step);
    if (end < count)
        memset(blocks + end * step, 0, sizeof(*blocks) * (count - end) * step);
}

/* Steps over the restart marker that must come next. */
static bool restart(struct decoder *d, int lane)
{
    struct stream *stream = &d->streams[lane];
    if (!stream->complete || 8 * stream->filled - d->lanes.position[lane] >= 8 ||
        (jpeg_take_marker(&stream->input, stream->end) & ~7) != MARKER_RESTART)
        return false;
    memset(stream->dc, 0, sizeof(stream->dc));
    stream->mcus_to_restart = d->header->restart_interval;
    empty_window(d, lane, 0);
    return true;
}

/* Moves a stream past its chunk. False if that shows the index to be stale. */
static bool pass_chunk(struct decoder *d, int lane)
{
    struct stream *stream = &d->streams[lane];
    stream->mcus_left -= stream->chunk_mcus;
    stream->mcus_to_restart -= stream->chunk_mcus;
    stream->column += stream->chunk_mcus;
    if (stream->column == d->header->mcu_columns) {
        stream->column = 0;
        stream->row++;
    }
    if (d->lanes.slot[lane] != JPEG_LAST_SLOT || d->lanes.position[lane] / 8 > stream->filled)
        return false;
    return stream->mcus_to_restart > 0 || stream->row == d->header->mcu_rows || restart(d, lane);
}

static bool reached_goal(const struct decoder *d, int lane)
{
    const struct stream *stream = &d->streams[lane];
    uint32_t position = d->lanes.position[lane];
    if (stream->input != stream->end ||
        memcmp(stream->dc, stream->goal.dc, sizeof(stream->dc)) != 0)
        return false;
    if (stream->complete)
        return position == 8 * stream->filled + stream->goal.position % 8;
    return stream->goal.position % 8 == 0; /* it has just restarted */
}

/* Sends on the rows above the highest one that is still being decoded. */
static void send_rows(struct decoder *d)
{
    int end = d->next_row;
    for (int lane = 0; lane < d->running; lane++)
        end = jpeg_min(end, d->streams[lane].row);
    while (d->sent_rows < end)
        jpeg_output_row(&d->output, d->sent_rows++);
}

static bool finish_chunk(struct decoder *d, int lane)
{
    drain_chunk(d, lane);
    if (!pass_chunk(d, lane))
        return false;
    if (d->streams[lane].mcus_left > 0) {
        start_chunk(d, lane);
        if (d->streams[lane].column == 0)
            send_rows(d);
        return true;
    }
    if (!reached_goal(d, lane))
        return false;
    retire_lane(d, lane);
    send_rows(d);
    return start_streams(d);
}

/* Roughly how many bytes the crop takes to decode. */
static size_t estimate_bytes(const struct decoder *d)
{
    const struct jpeg_header *header = d->header;
    size_t scan = jpeg_read_entry(d->source->index, d->grid.spans).position / 8;
    return scan * d->output.mcus.width / header->mcu_columns * d->output.mcus.height /
           header->mcu_rows;
}

enum jpeg_status jpeg_decode(const struct jpeg_dsp *dsp, const struct jpeg_source *source,
                             struct jpeg_request request, void *scratch)
{
    struct decoder *d = jpeg_align(scratch);
    if (!jpeg_read_grid(&d->grid, source))
        return JPEG_STALE_INDEX;
    const struct jpeg_header *header = d->header = source->header;
    d->dsp = dsp;
    d->source = source;
    d->running = 0;
    jpeg_output_init(&d->output, dsp, header, request, (uint8_t *)(d + 1));
    d->next_row = d->sent_rows = d->output.mcus.y;

    jpeg_lanes_init(&d->lanes, d->grid.band_rows == 1 ? JPEG_LANES : 1, header, estimate_bytes(d));
    for (int lane = 0; lane < JPEG_LANES; lane++)
        d->streams[lane].window = lane * WINDOW_STRIDE;

    bool fresh = start_streams(d);
    while (fresh && d->running > 0)
        fresh = finish_chunk(d, jpeg_lanes_run(dsp, &d->lanes, d->running, false));
    return fresh ? JPEG_OK : JPEG_STALE_INDEX;
}
