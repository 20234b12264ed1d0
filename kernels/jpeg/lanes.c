#include "kernels/jpeg/lanes.h"

/* A channel's tables, in the form of jpeg_lanes.table. */
struct tables {
    uint16_t dc, singles, pairs;
};

static uint16_t claim_table(int *used, int width)
{
    int table = *used + ((-width - *used) & 63);
    *used = table + (1 << width);
    return table;
}

static struct tables build_tables(struct jpeg_lanes *lanes, int channel, size_t bytes, int *used)
{
    bool paired = bytes >= 3000;
    int width = !paired ? 8 : bytes < 8000 ? 9 : bytes < 20000 ? 10 : JPEG_MAX_TABLE_BITS;
    int dc_width = width - (JPEG_MAX_TABLE_BITS - JPEG_MAX_DC_BITS);

    struct tables tables;
    tables.dc = claim_table(used, dc_width);
    tables.singles = claim_table(used, width);
    tables.pairs = paired ? claim_table(used, width) : tables.singles;
    jpeg_fill_steps(lanes->steps + tables.dc, NULL, dc_width, &lanes->books[channel][0]);
    jpeg_fill_steps(lanes->steps + tables.singles, paired ? lanes->steps + tables.pairs : NULL,
                    width, &lanes->books[channel][1]);
    return tables;
}

static bool same_codes(const struct jpeg_component *a, const struct jpeg_component *b)
{
    return memcmp(&a->dc, &b->dc, sizeof(a->dc)) == 0 && memcmp(&a->ac, &b->ac, sizeof(a->ac)) == 0;
}

/* Two symbols may be taken only where the first cannot be the block's last. */
static void choose_tables(uint16_t *slots, struct tables tables)
{
    for (int i = 0; i < 64; i++)
        slots[i] = tables.pairs;
    for (int i = 63 - JPEG_FIRSTS; i < 63; i++)
        slots[i] = tables.singles;
    slots[-1] = tables.dc;
}

void jpeg_lanes_init(struct jpeg_lanes *lanes, int count, const struct jpeg_header *header,
                     size_t bytes)
{
    memset(lanes->slot, 0, sizeof(lanes->slot));
    memset(lanes->coefficients, 0, count * sizeof(lanes->coefficients[0]));
    int used = 0;
    uint16_t stop = claim_table(&used, 1);
    lanes->steps[stop] = lanes->steps[stop + 1] = (struct jpeg_step){0};

    struct tables tables[3] = {0};
    for (int c = 0; c < header->channels; c++) {
        const struct jpeg_component *component = &header->components[c];
        jpeg_codebook_init(&lanes->books[c][0], &component->dc, false);
        jpeg_codebook_init(&lanes->books[c][1], &component->ac, true);
        bool shared = c > 0 && same_codes(component, component - 1);
        tables[c] = shared ? tables[c - 1] : build_tables(lanes, c, bytes, &used);
    }

    for (int block = 0; block <= JPEG_CHUNK_BLOCKS; block++) {
        int channel = lanes->channel[block] =
            jpeg_block_channel(header, block % header->mcu_blocks);
        choose_tables(&lanes->table[64 * (block + 1)], tables[channel]);
    }
    for (int slot = JPEG_LAST_SLOT; slot < JPEG_SLOTS; slot++)
        lanes->table[slot] = stop;
}

/* Takes a symbol that the tables lack. Bits that are no code end the block. */
static void take_symbol(struct jpeg_lanes *lanes, int lane, bool marking)
{
    uint32_t slot = lanes->slot[lane], next = slot + 1;
    const struct jpeg_codebook *book = &lanes->books[lanes->channel[next / 64 - 1]][next % 64 != 0];
    struct jpeg_symbol symbol =
        jpeg_read_symbol(book, jpeg_peek(lanes->bytes, lanes->position[lane]));
    slot = lanes->slot[lane] = symbol.advance ? slot + symbol.advance : next | 63;
    lanes->position[lane] += symbol.bits ? symbol.bits : 1;
    lanes->coefficients[lane][slot] = (int16_t)symbol.value;
    if (marking && symbol.bits)
        lanes->marks[lane][slot] = lanes->position[lane];
}

int jpeg_lanes_run(const struct jpeg_dsp *dsp, struct jpeg_lanes *lanes, int count, bool marking)
{
    for (;;) {
        int lane = (marking ? dsp->mark_steps : dsp->take_steps)(lanes, count);
        if (lanes->slot[lane] >= JPEG_LAST_SLOT)
            return lane;
        take_symbol(lanes, lane, marking);
    }
}

void jpeg_lanes_move(struct jpeg_lanes *lanes, int to, int from, bool marking)
{
    if (to == from)
        return;
    lanes->position[to] = lanes->position[from];
    lanes->slot[to] = lanes->slot[from];
    size_t used = sizeof(int16_t) * (lanes->slot[from] + 1);
    memcpy(lanes->coefficients[to], lanes->coefficients[from], used);
    memset(lanes->coefficients[from], 0, used);
    for (int slot = 63; marking && slot < JPEG_SLOTS; slot += 64)
        lanes->marks[to][slot] = lanes->marks[from][slot];
}
