/* The GPU's decoder against libjpeg-turbo, and against the CPU's verdicts on damage. */
#include <stdlib.h>

#include "kernels/jpeg/index.h"
#include "tests/unit/cases.h"
#include "tests/unit/jpeg/on_gpu.h"
#include "tests/unit/jpeg/suite.h"

struct sample {
    struct jpeg_dsp dsp;
    struct file file;
    struct indexed indexed;
    struct picture expected;
};

static void sample_init(struct sample *sample, uint64_t *seed, int longest_side)
{
    jpeg_dsp_init(&sample->dsp, 0);
    sample->file = encode(random_recipe(seed, longest_side));
    ck_assert_int_eq(index_file(&sample->dsp, sample->file, &sample->indexed), JPEG_OK);
    sample->expected = oracle_decode(sample->file);
}

static void sample_clear(struct sample *sample)
{
    free(sample->expected.levels);
    free(sample->indexed.index);
    free(sample->file.data);
}

START_TEST(crops_of_every_kind_of_file)
{
    uint64_t seed = 1;
    for (int round = 0; round < 150; round++) {
        struct sample sample;
        sample_init(&sample, &seed, round % 10 ? 70 : 500);
        int width = sample.expected.width, height = sample.expected.height;
        for (int i = 0; i < 3; i++) {
            struct rect crop =
                i ? random_crop(&seed, width, height) : (struct rect){0, 0, width, height};
            bool same;
            decode_on_gpu(sample.file, &sample.indexed, crop, sample.expected, &same);
            ck_assert_msg(same, "round %d, crop %d", round, i);
        }
        sample_clear(&sample);
    }
}
END_TEST

/* Whatever the kernels do not hand back, the CPU would have taken too. */
START_TEST(damage_is_handed_back)
{
    uint64_t seed = 2;
    int verdicts[2] = {0};
    for (int round = 0; round < 400; round++) {
        struct sample sample;
        sample_init(&sample, &seed, 90);
        size_t scan = sample.indexed.header.scan_offset;
        uint8_t *bytes = round % 3 ? sample.file.data + scan : sample.indexed.index;
        int size = (int)(round % 3 ? sample.file.size - scan : sample.indexed.index_size);
        bytes[random_between(&seed, 0, size - 1)] =
            round % 4 ? random_between(&seed, 0, 255) : 0xff;
        struct rect crop = {0, 0, sample.expected.width, sample.expected.height};
        bool same[2];
        bool taken =
            decode_on_gpu(sample.file, &sample.indexed, crop, sample.expected, same) == JPEG_OK;
        verdicts[taken]++;
        if (taken) {
            EXPECT(decode_and_compare(&sample.dsp, sample.file, &sample.indexed, crop,
                                      sample.expected, same + 1) == JPEG_OK);
            EXPECT(same[0] == same[1]);
        }
        sample_clear(&sample);
    }
    ck_assert_int_gt(verdicts[0], 200);
    ck_assert_int_gt(verdicts[1], 0);
}
END_TEST

/* The host checks only the first and the last entry. A read out there is a crash. */
START_TEST(a_span_beyond_the_data_is_not_read)
{
    struct jpeg_dsp dsp;
    struct indexed indexed;
    jpeg_dsp_init(&dsp, 0);
    struct file file = encode((struct recipe){128, 128, YCC_444, NOISE, .quality = 90});
    ck_assert_int_eq(index_file(&dsp, file, &indexed), JPEG_OK);
    ck_assert_uint_gt(indexed.index_size, JPEG_INDEX_HEAD + 3 * JPEG_ENTRY_SIZE);
    struct picture expected = oracle_decode(file);
    for (uint32_t byte = file.size; byte < JPEG_MAX_SCAN_BYTES / 2; byte *= 2) {
        jpeg_write_entry(indexed.index, 1, (struct jpeg_entry){.position = 8 * byte});
        jpeg_write_entry(indexed.index, 2, (struct jpeg_entry){.position = 8 * byte + 800});
        bool same;
        EXPECT(decode_on_gpu(file, &indexed, (struct rect){0, 0, 128, 128}, expected, &same) ==
               JPEG_STALE_INDEX);
    }
    free(expected.levels);
    free(indexed.index);
    free(file.data);
}
END_TEST

TCase *gpu_case(void)
{
    return CASE("gpu", crops_of_every_kind_of_file, damage_is_handed_back,
                a_span_beyond_the_data_is_not_read);
}
