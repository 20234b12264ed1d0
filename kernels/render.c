/* Rows pass through up to four stages, a batch at a time:
 *
 *     strip -> [across] -> ring -> [down] -> [across] -> store
 *
 * The horizontal pass runs on one side of the vertical pass or the other, and also does flip_x. A
 * line in scratch memory holds its channels end to end, so the vertical pass sees one long row. */
#include "kernels/render.h"

#include <assert.h>
#include <string.h>

/* Rows that share one loading of the horizontal weights. More would spill the first-level cache. */
#define BATCH 8

/* That a decoder gives, fresh in the cache. A taller one is an image from memory. */
#define TALLEST_STRIP 32

/* When it shrinks, at most this many output rows have taps on one input row. */
#define OPEN_ROWS 8

enum across_when {
    ACROSS_NEVER,
    ACROSS_FIRST,
    ACROSS_LAST
};

/* Lines in scratch memory. */
struct lines {
    uint8_t *data;
    int count;
    int pitch; /* bytes per channel */
};

struct render {
    const struct dsp *dsp;
    const struct store *store;
    int channels, width, height;
    int in_width; /* of the footprint */

    enum across_when across_when;
    bool only_mirrors; /* if there is a horizontal pass; it then has no taps */
    struct across across;
    struct lines resized; /* what ACROSS_LAST makes */

    bool has_down;
    struct taps down;
    struct lines ring;  /* input row y is line y % count */
    uint8_t **slots;    /* the ring's lines, listed twice, so that taps never wrap */
    int32_t *sums;      /* with too many taps for a ring: OPEN_ROWS lines of running sums */
    struct lines mixed; /* what the vertical pass makes */
    int rows_in, rows_mixed, rows_waiting, rows_out;

    uint8_t *out;
    ptrdiff_t out_offset, out_step; /* in bytes: the next row, and from one row to the next */
    size_t plane_size;
};

/* Each channel of each row of a batch, row by row. */
struct batch {
    uint8_t *rows[BATCH * 3];
    int count; /* whole rows */
};

static int min(int a, int b)
{
    return a < b ? a : b;
}

struct axis geometry_across(const struct geometry *g)
{
    return (struct axis){g->in_width, g->width,  g->window.x, g->window.width,
                         g->filter,   g->flip_x, g->resizer};
}

struct axis geometry_down(const struct geometry *g)
{
    return (struct axis){g->in_height, g->height, g->window.y, g->window.height,
                         g->filter,    false,     g->resizer};
}

struct rect geometry_footprint(const struct geometry *g)
{
    struct axis x = geometry_across(g), y = geometry_down(g);
    struct span columns = axis_footprint(&x), rows = axis_footprint(&y);
    return (struct rect){columns.start, rows.start, columns.count, rows.count};
}

bool geometry_down_first(const struct geometry *g)
{
    int lost_x = g->in_width - g->width, lost_y = g->in_height - g->height;
    if (g->resizer == RESIZER_PILLOW_12)
        return lost_y > 0 && g->in_height > 100 * g->in_width;
    return lost_y > 0 && g->resizer == RESIZER_PILLOW_13 && lost_y > 2 * lost_x;
}

/* Copies commute with anything, so they go where there are fewer rows. */
static enum across_when choose_order(const struct geometry *g)
{
    int lost_x = g->in_width - g->width, lost_y = g->in_height - g->height;
    if (lost_x == 0 && !g->flip_x)
        return ACROSS_NEVER;
    if (lost_y == 0)
        return ACROSS_LAST;
    if (geometry_down_first(g) || (lost_y > 0 && g->filter == FILTER_NEAREST))
        return ACROSS_LAST;
    return ACROSS_FIRST;
}

/* Hands out scratch memory, or only counts it when `base` is NULL. */
struct room {
    uint8_t *base;
    size_t used;
};

static void *take(struct room *room, size_t size)
{
    size_t start = room->used;
    room->used += (size + 63) & ~(size_t)63;
    return room->base ? room->base + start : NULL;
}

static struct lines take_lines(struct room *room, int count, int width, int channels)
{
    int pitch = (width + 31) & ~31;
    return (struct lines){take(room, (size_t)count * channels * pitch + ROW_SLACK), count, pitch};
}

/* Where the two passes' taps go. */
struct tap_memory {
    void *across, *down;
};

static struct tap_memory lay_out(struct render *r, struct room *room, const struct geometry *g,
                                 int channels)
{
    struct axis x = geometry_across(g), y = geometry_down(g);
    struct tap_memory memory = {0};
    *r = (struct render){
        .channels = channels,
        .width = x.count,
        .height = y.count,
        .in_width = axis_footprint(&x).count,
        .across_when = choose_order(g),
        .only_mirrors = x.in == x.out,
        .has_down = y.in != y.out,
    };
    take(room, sizeof *r);
    if (!r->only_mirrors) {
        memory.across = take(room, taps_size(&x));
        r->across.packed = take(room, across_packed_size(x.count, axis_most_taps(&x)));
    }
    if (r->across_when == ACROSS_LAST)
        r->resized = take_lines(room, BATCH, r->width, channels);
    if (!r->has_down)
        return memory;

    int most = axis_most_taps(&y), width = r->across_when == ACROSS_LAST ? r->in_width : r->width;
    bool summing = most > MAX_DOWN_TAPS;
    memory.down = take(room, taps_size(&y));
    r->ring = take_lines(room, summing ? BATCH : BATCH + most - 1, width, channels);
    r->slots = take(room, sizeof *r->slots * 2 * r->ring.count);
    r->mixed = take_lines(room, r->across_when == ACROSS_LAST ? BATCH : 1, width, channels);
    if (summing)
        r->sums = take(room, sizeof *r->sums * OPEN_ROWS * channels * r->ring.pitch);
    return memory;
}

size_t render_size(const struct geometry *g, int channels)
{
    struct render render;
    struct room room = {0};
    lay_out(&render, &room, g, channels);
    return room.used;
}

static uint8_t *line_at(const struct render *r, const struct lines *lines, int index)
{
    return lines->data + (size_t)index * r->channels * lines->pitch;
}

static void aim(struct render *r, void *out, bool flip_y)
{
    size_t plane_row = r->width * pixel_size(r->store->type);
    ptrdiff_t row =
        r->store->layout == LAYOUT_NCHW ? plane_row : store_channels(r->store) * plane_row;
    r->out = out;
    r->out_offset = flip_y ? row * (r->height - 1) : 0;
    r->out_step = flip_y ? -row : row;
    r->plane_size = plane_row * r->height;
}

struct render *render_begin(void *scratch, const struct dsp *dsp, const struct geometry *g,
                            int channels, const struct store *store, void *out)
{
    assert(channels == 1 || channels == 3);
    struct render *r = scratch;
    struct room room = {scratch, 0};
    struct tap_memory memory = lay_out(r, &room, g, channels);
    r->dsp = dsp;
    r->store = store;
    aim(r, out, g->flip_y);
    if (!r->only_mirrors) {
        struct axis x = geometry_across(g);
        taps_init(&r->across.taps, memory.across, dsp, &x);
        dsp->plan_across(&r->across);
    }
    if (r->has_down) {
        struct axis y = geometry_down(g);
        taps_init(&r->down, memory.down, dsp, &y);
        for (int i = 0; i < r->ring.count; i++)
            r->slots[i] = r->slots[r->ring.count + i] = line_at(r, &r->ring, i);
    }
    return r;
}

/* `count` lines from `index` on, wrapping. */
static void list_lines(const struct render *r, const struct lines *lines, int index, int count,
                       struct batch *batch)
{
    uint8_t **next = batch->rows;
    for (int i = 0; i < count; i++) {
        for (int c = 0; c < r->channels; c++)
            *next++ = line_at(r, lines, index) + c * lines->pitch;
        if (++index == lines->count)
            index = 0;
    }
    batch->count = count;
}

static void run_across(const struct render *r, const struct batch *in, const struct batch *out)
{
    int rows = in->count * r->channels;
    if (!r->only_mirrors)
        r->dsp->resize_across(&r->across, (const uint8_t *const *)in->rows, out->rows, rows);
    for (int i = 0; r->only_mirrors && i < rows; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it supposes rows of no channels
        r->dsp->mirror_row(in->rows[i], r->width, out->rows[i]);
}

/* Takes rows that need no more vertical work to the output. */
static void finish(struct render *r, const struct batch *batch)
{
    struct batch resized;
    if (r->across_when == ACROSS_LAST) {
        list_lines(r, &r->resized, 0, batch->count, &resized);
        run_across(r, batch, &resized);
        batch = &resized;
    }
    int apart = r->channels == 3;
    for (int i = 0; i < batch->count; i++) {
        uint8_t *const *row = batch->rows + i * r->channels;
        const uint8_t *planes[3] = {row[0], row[apart], row[2 * apart]};
        if (r->store->gray)
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it supposes rows of no channels
            store_gray_row(r->store, planes[0], r->width, r->out + r->out_offset);
        else
            r->dsp->store_row(r->store, planes, r->width, r->out + r->out_offset, r->plane_size);
        r->out_offset += r->out_step;
    }
    r->rows_out += batch->count;
    if (r->rows_out == r->height && r->store->shared)
        r->dsp->store_fence();
}

/* Counts the row that the vertical pass has just put in line `rows_waiting` of `mixed`. */
static void pass_on(struct render *r)
{
    r->rows_mixed++;
    if (++r->rows_waiting < r->mixed.count && r->rows_mixed < r->height)
        return;
    struct batch batch;
    list_lines(r, &r->mixed, 0, r->rows_waiting, &batch);
    finish(r, &batch);
    r->rows_waiting = 0;
}

/* Makes every output row whose taps are all in the ring. */
static void mix_ready_rows(struct render *r)
{
    const struct taps *down = &r->down;
    int size = r->channels * r->ring.pitch;
    for (int y = r->rows_mixed; y < r->height; y++) {
        if (down->first[y] + down->length[y] > r->rows_in)
            break;
        const uint8_t *const *in =
            (const uint8_t *const *)r->slots + down->first[y] % r->ring.count;
        uint8_t *out = line_at(r, &r->mixed, r->rows_waiting);
        if (down->length[y] == 1)
            memcpy(out, in[0], size);
        else
            r->dsp->resize_down(in, taps_weights(down, y), down->length[y], out, size);
        pass_on(r);
    }
}

/* Adds an input row to each output row that it belongs to. This keeps the scratch memory small at
 * ratios where a ring would have to hold most of the image. */
static void sum_row(struct render *r, int row)
{
    const struct taps *down = &r->down;
    const uint8_t *restrict in = r->slots[row % r->ring.count];
    int size = r->channels * r->ring.pitch;
    for (int y = r->rows_mixed; y < r->height && down->first[y] <= row; y++) {
        int32_t *restrict sums = r->sums + (size_t)(y % OPEN_ROWS) * size;
        int tap = row - down->first[y];
        int32_t weight = taps_weights(down, y)[tap * TAP_GROUP];
        if (tap == 0)
            memset(sums, 0, size * sizeof *sums);
        for (int x = 0; x < size; x++)
            sums[x] += in[x] * weight;
        if (tap < down->length[y] - 1)
            continue;
        uint8_t *out = line_at(r, &r->mixed, r->rows_waiting);
        for (int x = 0; x < size; x++)
            out[x] = level_of_sum(sums[x]);
        pass_on(r);
    }
}

static void fill_ring(struct render *r, const struct batch *batch)
{
    int slot = r->rows_in % r->ring.count;
    if (r->across_when == ACROSS_FIRST) {
        struct batch lines;
        list_lines(r, &r->ring, slot, batch->count, &lines);
        run_across(r, batch, &lines);
    } else {
        for (int i = 0; i < batch->count; i++)
            for (int c = 0; c < r->channels; c++)
                memcpy(r->slots[slot + i] + c * r->ring.pitch, batch->rows[i * r->channels + c],
                       r->in_width);
    }
    r->rows_in += batch->count;
}

static void take_batch(struct render *r, const struct batch *batch)
{
    if (!r->has_down) {
        finish(r, batch);
        return;
    }
    fill_ring(r, batch);
    if (r->sums)
        for (int row = r->rows_in - batch->count; row < r->rows_in; row++)
            sum_row(r, row);
    else
        mix_ready_rows(r);
}

/* The horizontal pass goes down a batch before it moves on, which no hardware prefetcher follows.
 * Reading a byte of each cache line in order is faster than that, and than prefetching. */
static void bring_into_cache(const struct planes *strip, int top, int count)
{
    for (int c = 0; c < strip->channels; c++)
        for (int y = top; y < top + count; y++)
            for (int x = 0; x < strip->width + 63; x += 64)
                (void)*(const volatile uint8_t *)(strip->data[c] + y * strip->stride + x);
}

void render_rows(struct render *r, const struct planes *strip)
{
    assert(strip->width == r->in_width && strip->channels == r->channels);
    for (int y = 0; y < strip->height; y += BATCH) {
        struct batch batch;
        batch.count = min(BATCH, strip->height - y);
        if (strip->height > TALLEST_STRIP)
            bring_into_cache(strip, y, batch.count);
        for (int i = 0; i < batch.count; i++)
            for (int c = 0; c < r->channels; c++)
                batch.rows[i * r->channels + c] = strip->data[c] + (y + i) * strip->stride;
        take_batch(r, &batch);
    }
}
