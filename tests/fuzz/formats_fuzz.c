/* Fuzzes the codecs other than JPEG's, and the search for a JPEG's orientation. A part of an image
 * must fare as the whole does, and have its pixels.
 *
 * An input is a file, and then three bytes that choose the options and the part. */
#include <stdio.h>

#include "daemon/codec/exif.h"
#include "daemon/codec/raster.h"
#include "kernels/cpu.h"

#define CHOICE_BYTES 3
#define MOST_PIXELS (1 << 16) /* more would only be slower */

#define REQUIRE(condition)                                          \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            abort();                                                \
        }                                                           \
    } while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct arena arena;
static struct dsp plain, fastest; /* for the whole, and for a part */

struct copy {
    struct rect area;
    int rows, channels;
    uint8_t levels[3][MOST_PIXELS];
};

static void take_rows(void *context, const struct planes *strip)
{
    struct copy *copy = context;
    REQUIRE(strip->width == copy->area.width && strip->channels == copy->channels);
    REQUIRE(copy->rows + strip->height <= copy->area.height);
    for (int y = 0; y < strip->height; y++, copy->rows++)
        for (int c = 0; c < strip->channels; c++)
            memcpy(copy->levels[c] + copy->rows * strip->width, strip->data[c] + y * strip->stride,
                   strip->width);
}

/* Leaves out x columns and y rows, as far as there are any, at the start and half as many at the
 * end. */
static enum error_code decode(struct bytes file, struct decode_options options, int x, int y,
                              struct copy *copy)
{
    struct error err = {0};
    struct decoder decoder = {.data = file.data,
                              .size = file.size,
                              .arena = &arena,
                              .dsp = x || y ? &fastest : &plain,
                              .options = options};
    int result = decoder_open(&decoder, &err);
    if (result == 0 && decoder.width * decoder.height > MOST_PIXELS)
        result = error_no_memory(&err);
    if (result == 0) {
        x %= decoder.width;
        y %= decoder.height;
        copy->area = (struct rect){x, y, MAX(decoder.width - x - x / 2, 1),
                                   MAX(decoder.height - y - y / 2, 1)};
        copy->rows = 0;
        copy->channels = decoder.channels;
        result = decoder_read(&decoder, 0, copy->area, (struct row_sink){take_rows, copy}, &err);
        REQUIRE(result < 0 || copy->rows == copy->area.height);
    }
    decoder_close(&decoder);
    arena_rewind(&arena, (struct arena_mark){0});
    REQUIRE((result < 0) == (err.code != ERROR_NONE));
    return err.code;
}

static void compare(struct bytes file, const uint8_t *choices)
{
    static struct copy whole, part;
    struct decode_options options = {choices[0] % 3, choices[0] & 4, choices[0] & 8};
    enum error_code code = decode(file, options, 0, 0, &whole);
    if (code == ERROR_MEMORY)
        return;
    REQUIRE(code == ERROR_NONE || code == ERROR_SAMPLE);
    REQUIRE(decode(file, options, choices[1], choices[2], &part) == code);
    for (int c = 0; code == ERROR_NONE && c < part.channels; c++)
        for (int y = 0; y < part.area.height; y++)
            REQUIRE(memcmp(part.levels[c] + y * part.area.width,
                           whole.levels[c] + (part.area.y + y) * whole.area.width + part.area.x,
                           part.area.width) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct budget budget;
    struct error err;
    if (!arena.standing) {
        dsp_init(&plain, 0);
        dsp_init(&fastest, cpu_detect());
        budget_init(&budget, 32 * MIB);
        REQUIRE(arena_init(&arena, &budget, ARENA_STANDING, &err) == 0);
    }
    if (size <= CHOICE_BYTES)
        return 0;
    size -= CHOICE_BYTES;
    AUTO_FREE uint8_t *file = malloc(size); /* so that a byte too far is seen */
    REQUIRE(file);
    memcpy(file, data, size);
    if (data[0] == 0xff)
        REQUIRE(jpeg_orientation((struct bytes){file, size}) <= 8);
    else
        compare((struct bytes){file, size}, data + size);
    return 0;
}
