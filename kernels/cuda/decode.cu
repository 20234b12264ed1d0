/* Huffman decoding and the inverse DCT. Each thread decodes one span of the seek index, a block at
 * a time, so that the threads of a warp meet at each transform and no coefficient leaves the chip.
 *
 * A thread does as many blocks as the header says, of at most 64 symbols each, and writes only
 * inside `mcus`. So no data and no index can make it run long or stray. */
#include "kernels/cuda/bits.h"
#include "kernels/cuda/common.h"
#include "kernels/jpeg/huffman.h"

#define LOOKUP_BITS 10
#define CODES 6 /* DC and AC of each channel */

struct decoding {
    struct jpeg_codebook books[CODES];
    uint16_t lookups[CODES][1 << LOOKUP_BITS]; /* jpeg_find_code(), or 0 if the code is longer */
    uint16_t quantisers[3][64];
    int16_t coefficients[64][THREADS_decode]; /* a column for each thread; zero between blocks */
};

ANYWHERE void open_books(struct decoding *shared, const struct jpeg_header *header)
{
    int thread = (int)threadIdx.x;
    if (thread < 2 * header->channels) {
        const struct jpeg_component *component = &header->components[thread / 2];
        jpeg_codebook_init(&shared->books[thread], thread % 2 ? &component->ac : &component->dc,
                           thread % 2);
    }
    for (int i = thread; i < 64 * header->channels; i += THREADS_decode)
        shared->quantisers[i / 64][i % 64] = header->components[i / 64].quantisers[i % 64];
    for (int i = 0; i < 64; i++)
        shared->coefficients[i][thread] = 0;
}

ANYWHERE void fill_lookups(struct decoding *shared, int codes)
{
    for (int book = 0; book < codes; book++)
        for (int i = (int)threadIdx.x; i < 1 << LOOKUP_BITS; i += THREADS_decode) {
            int code = jpeg_find_code(&shared->books[book], (uint16_t)(i << (16 - LOOKUP_BITS)));
            shared->lookups[book][i] = (uint16_t)(code >> 8 <= LOOKUP_BITS ? code : 0);
        }
}

/* With DC as a difference. False for bits that are no code, or a run past the block's end. */
ANYWHERE bool read_block(struct decoding *shared, struct bits *bits, int channel)
{
    for (int last = -1; last < 63;) {
        bool ac = last >= 0;
        if (bits->count < 32)
            bits_fill(bits);
        int code = shared->lookups[2 * channel + ac][bits->word >> (64 - LOOKUP_BITS)];
        if (!code)
            code = jpeg_find_code(&shared->books[2 * channel + ac], (uint16_t)(bits->word >> 48));
        if (!code)
            return false;
        struct jpeg_symbol symbol = jpeg_symbol_of(code, ac, bits->word);
        bits_drop(bits, symbol.bits);
        if (!symbol.advance)
            return true;
        if ((last += symbol.advance) > 63)
            return false;
        shared->coefficients[last][threadIdx.x] = (int16_t)symbol.value;
    }
    return true;
}

ANYWHERE void transform_block(const struct decoding *shared, int channel, uint8_t *out, int stride)
{
    int32_t levels[64];
    UNROLL_LOOP
    for (int i = 0; i < 64; i++)
        levels[jpeg_zigzag[i]] =
            shared->coefficients[i][threadIdx.x] * shared->quantisers[channel][i];
    jpeg_idct(levels);
    UNROLL_LOOP
    for (int y = 0; y < 8; y++, out += stride) {
        uint64_t row = 0;
        UNROLL_LOOP
        for (int x = 0; x < 8; x++)
            row |= (uint64_t)jpeg_clamp(levels[8 * y + x] + 128) << 8 * x;
        *(uint64_t *)out = row;
    }
}

/* The predictors, as an index entry holds them but with 16 bits each. */
ANYWHERE uint64_t pack_predictors(const struct jpeg_entry *entry)
{
    return (uint16_t)entry->dc[0] | (uint64_t)(uint16_t)entry->dc[1] << 16 |
           (uint64_t)(uint16_t)entry->dc[2] << 32;
}

ANYWHERE int16_t predict(uint64_t *predictors, int channel, int difference)
{
    uint16_t before = (uint16_t)(*predictors >> 16 * channel);
    uint16_t after = (uint16_t)(before + difference);
    *predictors ^= (uint64_t)(before ^ after) << 16 * channel;
    return (int16_t)after;
}

ANYWHERE bool decode_mcu(uint8_t *memory, const struct gpu_jpeg *job, struct decoding *shared,
                         struct bits *bits, uint64_t *predictors, int mcu)
{
    const struct jpeg_header *header = &job->header;
    int column = mcu % header->mcu_columns - job->mcus.x;
    int row = mcu / header->mcu_columns - job->mcus.y;
    bool wanted = column >= 0 && column < job->mcus.width && row >= 0 && row < job->mcus.height;
    for (int block = 0; block < header->mcu_blocks; block++) {
        int channel = jpeg_block_channel(header, block), across = header->luma_across;
        if (!read_block(shared, bits, channel))
            return false;
        int16_t *dc = &shared->coefficients[0][threadIdx.x];
        *dc = predict(predictors, channel, *dc);
        int x = channel ? column : column * across + (block & (across - 1));
        int y = channel ? row : row * header->luma_down + (block >> (across - 1));
        const struct gpu_image *plane = &job->stored[channel];
        if (wanted)
            transform_block(shared, channel, memory + place_of(plane, 8 * x, 8 * y, 0),
                            plane->stride);
        UNROLL_LOOP
        for (int i = 1; i < 64; i++)
            shared->coefficients[i][threadIdx.x] = 0;
    }
    return true;
}

/* False unless the span ends exactly in the state of the next entry. */
ANYWHERE bool decode_span(uint8_t *memory, const struct gpu_jpeg *job, struct decoding *shared,
                          int span)
{
    const struct jpeg_header *header = &job->header;
    int number = span / job->spans_across * job->grid.band_spans + span % job->spans_across;
    const uint64_t *entries = AT(const uint64_t, memory, job->entries) + number;
    struct jpeg_entry start = jpeg_unpack_entry(entries[0]), goal = jpeg_unpack_entry(entries[1]);
    uint32_t from = start.position / 8 - job->first_byte, to = goal.position / 8 - job->first_byte;
    if (from > to || to >= job->size)
        return false;
    struct bits bits = {memory + job->data + from, memory + job->data + to, 0, 0, 0};
    bits_fill(&bits);
    bits_drop(&bits, start.position % 8);

    uint64_t predictors = pack_predictors(&start);
    int interval = header->restart_interval, total = header->mcu_columns * header->mcu_rows;
    int end = jpeg_entry_mcu(header, job->grid, job->run.first + number + 1);
    for (int mcu = jpeg_entry_mcu(header, job->grid, job->run.first + number); mcu < end;) {
        if (!decode_mcu(memory, job, shared, &bits, &predictors, mcu++) ||
            bits.beyond - bits.count > 7)
            return false;
        if (interval && mcu % interval == 0 && mcu < total) {
            if (!bits_restart(&bits))
                return false;
            predictors = 0;
        }
    }
    goal = jpeg_unpack_entry(entries[1]); /* again, rather than keep it in registers */
    return bits_overrun(&bits) == (int)(goal.position % 8) && bits.at == bits.end &&
           predictors == pack_predictors(&goal);
}

KERNEL(decode, 4)(uint8_t *memory, uint8_t *slot, uint32_t tasks, uint32_t count)
{
    (void)slot;
    SHARED(struct decoding, shared);
    struct part part = find_part(memory, tasks, count);
    const struct gpu_jpeg *job = AT(const struct gpu_jpeg, memory, part.command);
    open_books(shared, &job->header);
    __syncthreads();
    fill_lookups(shared, 2 * job->header.channels);
    __syncthreads();
    int span = part.number * THREADS_decode + (int)threadIdx.x;
    if (span < job->spans && !decode_span(memory, job, shared, span))
        atomicOr(AT(uint32_t, memory, GPU_STALE_FLAG), 1);
}
