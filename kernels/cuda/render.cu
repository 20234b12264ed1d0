/* Crop, resize, flip, normalise and store, fused. A block makes one tile. The first pass fills
 * shared memory with a chunk of lines, from which the second adds to sums in registers, so that no
 * ratio of sizes needs more memory. A line is a row, or a column if the resize goes down first. */
#include "kernels/cuda/common.h"
#include "kernels/resize.h"

#define CHUNK_LINES 64
#define TILE_ROWS_AT_ONCE (THREADS_render / RENDER_TILE)
#define PIXELS_EACH (RENDER_TILE / TILE_ROWS_AT_ONCE)

struct rendering {
    uint32_t lines[CHUNK_LINES][RENDER_TILE + 1]; /* a byte for each channel; odd, for the banks */
};

/* A tile's share of an axis. */
struct pass {
    const int32_t *first; /* its first output's column of the table */
    int pitch, outputs;
};

ANYWHERE struct pass open_pass(const uint8_t *memory, const struct gpu_axis *axis, int start)
{
    return (struct pass){AT(const int32_t, memory, axis->table) + start, axis->axis.count,
                         jpeg_min(axis->axis.count - start, RENDER_TILE)};
}

ANYWHERE int pass_end(struct pass pass, int output)
{
    return pass.first[output] + pass.first[pass.pitch + output];
}

/* Neighbouring threads read neighbouring columns, whichever way the lines run. */
ANYWHERE void fill_lines(const uint8_t *memory, const struct gpu_render *job, struct pass pass,
                         int begin, int end, struct rendering *shared)
{
    const struct gpu_image in = job->in;
    bool down = job->down_first;
    for (int i = (int)threadIdx.x; i < CHUNK_LINES * RENDER_TILE; i += THREADS_render) {
        int line = down ? i % CHUNK_LINES : i / RENDER_TILE;
        int output = down ? i / CHUNK_LINES : i % RENDER_TILE;
        if (begin + line >= end || output >= pass.outputs)
            continue;
        int first = pass.first[output];
        const int32_t *weight = pass.first + output + 2 * pass.pitch;
        uint32_t place =
            down ? place_of(&in, begin + line, first, 0) : place_of(&in, first, begin + line, 0);
        int32_t sums[3] = {0, 0, 0};
        for (int taps = weight[-pass.pitch]; taps > 0; taps--, weight += pass.pitch) {
            UNROLL_LOOP
            for (int c = 0; c < 3; c++)
                sums[c] += memory[place + c * in.plane] * *weight;
            place += down ? in.stride : in.step;
        }
        shared->lines[line][output] =
            level_of_sum(sums[0]) | level_of_sum(sums[1]) << 8 | level_of_sum(sums[2]) << 16;
    }
}

ANYWHERE void add_lines(const struct rendering *shared, struct pass pass, int output, int place,
                        int begin, int end, int32_t sums[3])
{
    int first = pass.first[output], stop = jpeg_min(pass_end(pass, output), end);
    for (int line = jpeg_max(first, begin); line < stop; line++) {
        int32_t weight = pass.first[output + (2 + line - first) * pass.pitch];
        uint32_t levels = shared->lines[line - begin][place];
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            sums[c] += (int32_t)(levels >> 8 * c & 255) * weight;
    }
}

ANYWHERE void put_pixel(uint8_t *memory, uint8_t *slot, const struct gpu_render *job, int x, int y,
                        const int32_t sums[3])
{
    if (!job->output.store) {
        uint32_t place = place_of(&job->out, x, y, 0), plane = job->out.plane;
        UNROLL_LOOP
        for (int c = 0; c < 3; c++)
            memory[place + c * plane] = level_of_sum(sums[c]);
        return;
    }
    const struct gpu_store *store = AT(const struct gpu_store, memory, job->output.store);
    struct tensor tensor =
        open_tensor(slot + job->output.offset, store, job->across.axis.count, job->down.axis.count);
    UNROLL_LOOP
    for (int c = 0; c < 3; c++)
        if (c < store->channels)
            put_element(&tensor, x, y, c, store->bits[c][level_of_sum(sums[c])]);
}

KERNEL(render, 3)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    SHARED(struct rendering, shared);
    struct part part = find_part(memory, tasks, count);
    const struct gpu_render *job = AT(const struct gpu_render, memory, part.command);
    int tiles = jpeg_divide_up(job->across.axis.count, RENDER_TILE);
    int left = part.number % tiles * RENDER_TILE, top = part.number / tiles * RENDER_TILE;
    bool down = job->down_first;
    struct pass first = open_pass(memory, down ? &job->down : &job->across, down ? top : left);
    struct pass second = open_pass(memory, down ? &job->across : &job->down, down ? left : top);
    int x = (int)threadIdx.x % RENDER_TILE, first_y = (int)threadIdx.x / RENDER_TILE;
    int height = x < (down ? second : first).outputs ? (down ? first : second).outputs : 0;

    int32_t sums[PIXELS_EACH][3] = {{0}};
    int last = second.outputs - 1, end = jpeg_max(pass_end(second, 0), pass_end(second, last));
    int begin = jpeg_min(second.first[0], second.first[last]);
    for (int chunk = begin; chunk < end; chunk += CHUNK_LINES) {
        int stop = jpeg_min(chunk + CHUNK_LINES, end);
        fill_lines(memory, job, first, chunk, stop, shared);
        __syncthreads();
        UNROLL_LOOP
        for (int i = 0, y = first_y; i < PIXELS_EACH; i++, y += TILE_ROWS_AT_ONCE)
            if (y < height)
                add_lines(shared, second, down ? x : y, down ? y : x, chunk, stop, sums[i]);
        if (stop < end)
            __syncthreads();
    }
    UNROLL_LOOP
    for (int i = 0, y = first_y; i < PIXELS_EACH; i++, y += TILE_ROWS_AT_ONCE)
        if (y < height)
            put_pixel(memory, slot, job, left + x, top + y, sums[i]);
}
