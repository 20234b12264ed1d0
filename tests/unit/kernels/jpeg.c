/* The JPEG decoder's kernels. tests/unit/jpeg checks the whole against libjpeg-turbo. */
#include "kernels/jpeg/dsp.h"
#include "kernels/jpeg/lanes.h"
#include "tests/unit/harness.h"

struct versions {
    struct jpeg_dsp dsp[2]; /* plain, fast */
};

static struct versions versions(unsigned cpu)
{
    struct versions both;
    jpeg_dsp_init(&both.dsp[0], 0);
    jpeg_dsp_init(&both.dsp[1], cpu);
    return both;
}

KERNEL_TEST(jpeg, unstuff)
{
    struct versions v = versions(cpu);
    for (int size = 0; size < 600; size++) {
        uint8_t *in = harness_buffer(size + JPEG_SLACK, 1), *out[2];
        int rarity = harness_between(0, 80);
        for (int i = 0; i < size; i++) {
            if (in[i] == 0xff || harness_between(0, rarity) == 0) {
                in[i++] = 0xff;
                in[i] = harness_between(0, 30) ? 0 : 0xd0;
            }
        }
        const uint8_t *at[2] = {in, in};
        size_t sizes[2];
        for (int k = 0; k < 2; k++) {
            out[k] = harness_buffer(size + JPEG_SLACK, 1);
            sizes[k] = v.dsp[k].unstuff(out[k], &at[k], in + size);
        }
        ck_assert(sizes[0] == sizes[1] && at[0] == at[1]);
        ASSERT_SAME_BYTES(out[0], out[1], sizes[0], "size %d", size);
        ck_assert_uint_eq(v.dsp[0].count_stuffed(in, size), v.dsp[1].count_stuffed(in, size));
        harness_release();
    }
}

/* A prefix code with a few codes of each length, and any symbols. */
static void random_code(struct jpeg_code *code, int largest_symbol)
{
    for (int i = 0, room = 2; i < 16; i++) {
        code->counts[i] = harness_between(0, jpeg_min(room - 1, 15));
        room = 2 * (room - code->counts[i]);
    }
    for (int i = 0; i < 256; i++)
        code->symbols[i] =
            harness_between(0, largest_symbol) & (harness_random() % 4 ? 0x17 : 0xff);
}

KERNEL_TEST(jpeg, lanes)
{
    struct versions v = versions(cpu);
    struct jpeg_lanes *lanes[2];
    for (int k = 0; k < 2; k++)
        lanes[k] = jpeg_align(harness_buffer(sizeof(*lanes[k]) + JPEG_ALIGNMENT, 1));

    for (int trial = 0; trial < 200; trial++) {
        struct jpeg_header header = {.channels = 3, .mcu_blocks = 6};
        for (int channel = 0; channel < 3; channel++) {
            random_code(&header.components[channel].dc, 15);
            random_code(&header.components[channel].ac, 255);
        }
        jpeg_lanes_init(lanes[0], JPEG_LANES, &header, harness_between(0, 30000));
        for (int lane = 0; lane < JPEG_LANES; lane++) {
            lanes[0]->position[lane] = harness_between(0, 8 * (JPEG_LANE_BYTES - JPEG_CHUNK_BYTES));
            lanes[0]->slot[lane] = jpeg_first_slot(harness_between(1, JPEG_CHUNK_BLOCKS));
        }
        *lanes[1] = *lanes[0];
        int count = harness_between(1, JPEG_LANES);
        ck_assert_int_eq(jpeg_lanes_run(&v.dsp[0], lanes[0], count, trial % 2),
                         jpeg_lanes_run(&v.dsp[1], lanes[1], count, trial % 2));
        ASSERT_SAME_BYTES(lanes[0], lanes[1], offsetof(struct jpeg_lanes, bytes), "%d", trial);
    }
}

#define BLOCKS 9

/* Blocks of any sparseness, whose absolute values add up to `sum` at most. */
static void random_blocks(int16_t *blocks, int sum)
{
    memset(blocks, 0, sizeof(*blocks) * 64 * BLOCKS);
    int last = harness_between(0, 63), count = harness_between(1, 20);
    for (int n = 0; n < BLOCKS; n++)
        for (int i = 0; i < count; i++)
            blocks[64 * n + harness_between(0, last)] =
                (int16_t)(harness_between(-sum, sum) / count);
}

KERNEL_TEST(jpeg, idct)
{
    struct versions v = versions(cpu);
    static const int16_t zeros[64 * BLOCKS];
    for (int trial = 0; trial < 4000; trial++) {
        uint16_t quantisers[64];
        for (int i = 0; i < 64; i++)
            quantisers[i] = harness_between(1, 4);
        int16_t blocks[2][64 * BLOCKS];
        random_blocks(blocks[0], 600);
        memcpy(blocks[1], blocks[0], sizeof(blocks[0]));

        int count = harness_between(1, BLOCKS), stride = 8 * (count + 1);
        int halvings = trial % 2 ? 0 : harness_between(1, JPEG_MAX_HALVINGS), side = 8 >> halvings;
        uint8_t *out[2];
        for (int k = 0; k < 2; k++) {
            out[k] = harness_buffer(8 * stride, 1);
            (halvings ? v.dsp[k].reduced_idct[halvings - 1] : v.dsp[k].idct)(
                out[k], stride, (struct jpeg_blocks){blocks[k], 64, 128, count}, quantisers);
            ASSERT_SAME_BYTES(zeros, blocks[k], sizeof(int16_t) * 64 * count, "trial %d", trial);
        }
        for (int y = 0; y < side; y++)
            ASSERT_SAME_BYTES(out[0] + y * stride, out[1] + y * stride, side * count, "%d", trial);
        harness_release();
    }
}

KERNEL_TEST(jpeg, measure)
{
    struct versions v = versions(cpu);
    for (int trial = 0; trial < 2000; trial++) {
        uint16_t quantisers[64] = {0}, reaches[2][BLOCKS];
        const uint16_t *by_block[BLOCKS];
        for (int i = 1; i < 64; i++)
            quantisers[i] = harness_between(0, trial % 4 ? 8 : INT16_MAX);
        for (int n = 0; n < BLOCKS; n++)
            by_block[n] = quantisers;
        int16_t blocks[2][64 * BLOCKS];
        random_blocks(blocks[0], INT16_MAX >> harness_between(0, 7));
        memcpy(blocks[1], blocks[0], sizeof(blocks[0]));
        for (int k = 0; k < 2; k++)
            v.dsp[k].measure(reaches[k], blocks[k], BLOCKS, by_block);
        ASSERT_SAME_BYTES(reaches[0], reaches[1], sizeof(reaches[0]), "trial %d", trial);
        ASSERT_SAME_BYTES(blocks[0], blocks[1], sizeof(blocks[0]), "trial %d", trial);
    }
}

KERNEL_TEST(jpeg, upsample)
{
    struct versions v = versions(cpu);
    for (int count = 1; count < 200; count++) {
        const uint8_t *near = (uint8_t *)harness_buffer(count + 1 + ROW_SLACK, 1) + 1;
        const uint8_t *far = (uint8_t *)harness_buffer(count + 1 + ROW_SLACK, 1) + 1;
        uint8_t *across[2], *down[2];
        for (int k = 0; k < 2; k++) {
            across[k] = harness_buffer(2 * count + ROW_SLACK, 1);
            down[k] = harness_buffer(count + ROW_SLACK, 1);
            v.dsp[k].upsample_across(across[k], near, far, count, count % 2 ? 8 : 4, 8 - count % 2);
            v.dsp[k].upsample_down(down[k], near, far, count, 1 + count % 2);
        }
        ASSERT_SAME_BYTES(across[0], across[1], 2 * count, "across %d", count);
        ASSERT_SAME_BYTES(down[0], down[1], count, "down %d", count);
        harness_release();
    }
}

KERNEL_TEST(jpeg, every_chroma)
{
    struct versions v = versions(cpu);
    for (int cr = 0; cr < 256; cr++) {
        int count = 256 + cr % 64;
        uint8_t *ycc[3], *rgb[2][3];
        for (int channel = 0; channel < 3; channel++) {
            ycc[channel] = harness_buffer(count + ROW_SLACK, 1);
            rgb[0][channel] = harness_buffer(count + ROW_SLACK, 1);
            rgb[1][channel] = harness_buffer(count + ROW_SLACK, 1);
        }
        for (int cb = 0; cb < 256; cb++) {
            ycc[1][cb] = cb;
            ycc[2][cb] = cr;
        }
        for (int k = 0; k < 2; k++)
            v.dsp[k].to_rgb(rgb[k], (const uint8_t *[]){ycc[0], ycc[1], ycc[2]}, count);
        for (int channel = 0; channel < 3; channel++)
            ASSERT_SAME_BYTES(rgb[0][channel], rgb[1][channel], count, "Cr %d", cr);
        harness_release();
    }
}
