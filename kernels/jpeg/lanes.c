#include "kernels/jpeg/lanes.h"

/* The first steps are empty, and stop the lane that meets them. */
#define STOP_TABLE 63
#define STOP_STEPS 8

const uint8_t jpeg_zigzag[64] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

/* A channel's tables, in the form of jpeg_lanes.table. */
struct tables {
    uint32_t dc, singles, pairs;
};

static uint32_t claim_table(int *used, int width)
{
    uint32_t table = *used << 8 | (64 - width);
    *used += 1 << width;
    return table;
}

static struct tables build_tables(struct jpeg_lanes *lanes, int channel, size_t bytes, int *used)
{
    bool paired = bytes >= 3000;
    int width = !paired ? 8 : bytes < 200000 ? 10 : JPEG_MAX_TABLE_BITS;
    int dc_width = paired ? JPEG_MAX_DC_BITS : 6;

    struct tables tables;
    tables.dc = claim_table(used, dc_width);
    tables.singles = claim_table(used, width);
    tables.pairs = paired ? claim_table(used, width) : tables.singles;
    jpeg_fill_steps(lanes->steps + (tables.dc >> 8), NULL, dc_width, &lanes->books[channel][0]);
    jpeg_fill_steps(lanes->steps + (tables.singles >> 8),
                    paired ? lanes->steps + (tables.pairs >> 8) : NULL, width,
                    &lanes->books[channel][1]);
    return tables;
}

static bool same_codes(const struct jpeg_component *a, const struct jpeg_component *b)
{
    return memcmp(&a->dc, &b->dc, sizeof(a->dc)) == 0 && memcmp(&a->ac, &b->ac, sizeof(a->ac)) == 0;
}

/* Two symbols may be taken only where the first cannot be the block's last. */
static void choose_tables(uint32_t *slots, struct tables tables)
{
    slots[-1] = tables.dc;
    for (int i = 0; i < 64; i++)
        slots[i] = i + JPEG_FIRST_ADVANCE < 63 ? tables.pairs : tables.singles;
}

static void find_weights(uint16_t weights[64], const uint16_t quantisers[64])
{
    weights[0] = 0;
    for (int i = 1; i < 64; i++)
        weights[i] = jpeg_max(weights[i - 1], quantisers[i]);
}

void jpeg_lanes_init(struct jpeg_lanes *lanes, const struct jpeg_header *header, size_t bytes)
{
    struct tables tables[3];
    uint16_t weights[3][64], positions[64];
    int used = STOP_STEPS;
    memset(lanes->steps, 0, STOP_STEPS * sizeof(lanes->steps[0]));
    for (int c = 0; c < header->channels; c++) {
        const struct jpeg_component *component = &header->components[c];
        jpeg_codebook_init(&lanes->books[c][0], &component->dc, false);
        jpeg_codebook_init(&lanes->books[c][1], &component->ac, true);
        bool shared = c > 0 && same_codes(component, component - 1);
        tables[c] = shared ? tables[c - 1] : build_tables(lanes, c, bytes, &used);
        find_weights(weights[c], component->quantisers);
    }

    for (int i = 0; i < 64; i++)
        positions[i] = jpeg_block_position(jpeg_zigzag[i]);
    for (int block = 0; block <= JPEG_CHUNK_BLOCKS; block++) {
        int channel = jpeg_block_channel(header, block % header->mcu_blocks);
        int slot = 64 * (block + 1);
        lanes->channel[block] = channel;
        choose_tables(lanes->table + slot, tables[channel]);
        memcpy(lanes->weight + slot, weights[channel], sizeof(weights[channel]));
        for (int i = 0; i < 64; i++)
            lanes->destination[slot + i] = 64 * block + positions[i];
    }
    for (int slot = JPEG_LAST_SLOT; slot < JPEG_SLOTS; slot++)
        lanes->table[slot] = STOP_TABLE;
}
