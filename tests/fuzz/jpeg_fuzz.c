/* Fuzzes the JPEG decoder. Whatever it accepts must have libjpeg-turbo's pixels on each instruction
 * set and from the GPU's kernels, and then neither a damaged index nor changed content may do harm.
 *
 * An input is a file. Its last bytes, which may well come after the picture's end, also choose the
 * crops and the damage. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu.h"
#include "tests/unit/jpeg/on_gpu.h"

#define CHOICE_BYTES 32
#define MOST_PIXELS (1 << 20) /* more would only be slower */

#define REQUIRE(condition)                                          \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            abort();                                                \
        }                                                           \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct trial {
    struct jpeg_dsp dsp[2];
    struct file file;
    struct indexed indexed;
    struct picture expected;
    const uint8_t *choices;
    uint64_t seed;
};

static bool decodes_exactly(const struct trial *t, int level, struct rect crop)
{
    bool same;
    enum jpeg_status status =
        decode_and_compare(&t->dsp[level], t->file, &t->indexed, crop, t->expected, &same);
    REQUIRE(status == JPEG_OK || status == JPEG_STALE_INDEX);
    bool gpu_same = same;
    if (t->expected.halvings == 0 &&
        decode_on_gpu(t->file, &t->indexed, crop, t->expected, &gpu_same) == JPEG_OK)
        REQUIRE(status == JPEG_OK);
    return status == JPEG_OK && same && gpu_same;
}

static bool visits_exactly(const struct trial *t, int level, struct rect crop)
{
    bool same;
    visit_and_compare(&t->dsp[level], t->file, &t->indexed, crop, t->expected, &same);
    return same;
}

static struct rect next_crop(struct trial *t)
{
    return random_crop(&t->seed, t->expected.width, t->expected.height);
}

/* Each four bytes of choices give a place and a change. */
static void damage(uint8_t *bytes, size_t size, const uint8_t *choices, int count)
{
    for (int i = 0; i < count; i++, choices += 4)
        bytes[(choices[0] | choices[1] << 8) % size] ^= choices[2];
}

static void check_reduced(struct trial *t)
{
    t->expected = oracle_decode_reduced(t->file, random_between(&t->seed, 1, JPEG_MAX_HALVINGS));
    REQUIRE(t->expected.levels);
    REQUIRE(decodes_exactly(t, 1, (struct rect){0, 0, t->expected.width, t->expected.height}));
    REQUIRE(decodes_exactly(t, 0, next_crop(t)));
    REQUIRE(visits_exactly(t, 1, next_crop(t)));
    free(t->expected.levels);
}

static void check_accepted(struct trial *t)
{
    struct indexed *indexed = &t->indexed;
    check_reduced(t);
    t->expected = oracle_decode(t->file);
    REQUIRE(t->expected.levels);
    REQUIRE(t->expected.width == indexed->header.width);
    REQUIRE(t->expected.height == indexed->header.height);
    REQUIRE(decodes_exactly(t, 1, (struct rect){0, 0, t->expected.width, t->expected.height}));
    REQUIRE(decodes_exactly(t, 1, next_crop(t)));
    REQUIRE(decodes_exactly(t, 0, next_crop(t)));
    REQUIRE(visits_exactly(t, 1, next_crop(t)));

    int level = random_between(&t->seed, 0, 1);
    damage(indexed->index, indexed->index_size, t->choices, 3);
    decodes_exactly(t, level, next_crop(t));
    damage(indexed->index, indexed->index_size, t->choices, 3); /* undoes it */

    /* The index of other content, whose headers may differ too. */
    damage(t->file.data, t->file.size, t->choices + 12, 4);
    if (jpeg_parse(&indexed->header, t->file.data, t->file.size) == JPEG_OK &&
        indexed->header.width >= t->expected.width && indexed->header.height >= t->expected.height)
        decodes_exactly(t, level, next_crop(t));
    free(t->expected.levels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct jpeg_header header;
    if (jpeg_parse(&header, data, size) != JPEG_OK || size < CHOICE_BYTES ||
        (int64_t)header.width * header.height > MOST_PIXELS)
        return 0;

    struct trial t = {.file = file_copy(data, size), .choices = data + size - CHOICE_BYTES};
    memcpy(&t.seed, data + size - sizeof(t.seed), sizeof(t.seed));
    jpeg_dsp_init(&t.dsp[0], 0);
    jpeg_dsp_init(&t.dsp[1], cpu_detect());

    struct indexed fast;
    enum jpeg_status status = index_file(&t.dsp[0], t.file, &t.indexed);
    REQUIRE(index_file(&t.dsp[1], t.file, &fast) == status);
    if (status == JPEG_OK) {
        REQUIRE(memcmp(t.indexed.index, fast.index, fast.index_size) == 0);
        check_accepted(&t);
    } else {
        bool same;
        struct rect crop = random_crop(&t.seed, header.width, header.height);
        REQUIRE(visit_and_compare(&t.dsp[1], t.file, &fast, crop, t.expected, &same) == status);
    }
    free(fast.index);
    free(t.indexed.index);
    free(t.file.data);
    return 0;
}
