/* Netpbm's PBM, PGM and PPM, in binary or as text. */
#include <math.h>

#include "daemon/codec/formats.h"
#include "daemon/codec/raster.h"

#define MAX_TOKEN 10

struct pnm {
    struct packing packing;
    struct bytes data;
    struct rect whole;
    const char *name;
    bool text, bilevel;
    int channels;
    uint64_t top; /* the value of white */
};

static bool is_space(int byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* A comment vanishes with the end of its line, even inside a number. */
static int next_byte(struct bytes *data)
{
    int byte;
    while ((byte = bytes_next(data)) == '#')
        do
            byte = bytes_next(data);
        while (byte >= 0 && byte != '\n' && byte != '\r');
    return byte;
}

static int next_visible(struct bytes *data)
{
    int byte;
    while (is_space(byte = next_byte(data)))
        continue;
    return byte;
}

/* Returns 1, or 0 at the end of the data. Takes the one space that follows too. */
static int read_number(struct pnm *pnm, uint64_t *number, struct error *err)
{
    int byte = next_visible(&pnm->data), length = 0, digits = 0;
    for (*number = 0; byte >= 0 && !is_space(byte); byte = next_byte(&pnm->data)) {
        bool digit = byte >= '0' && byte <= '9';
        if (++length > MAX_TOKEN || !(digit || (byte == '+' && length == 1)))
            return error_set(err, ERROR_SAMPLE, "the %s has other text where a number belongs",
                             pnm->name);
        *number = digit ? *number * 10 + (byte - '0') : 0;
        digits += digit;
    }
    if (length > 0 && digits == 0)
        return error_set(err, ERROR_SAMPLE, "the %s has a sign without a number", pnm->name);
    return length > 0;
}

static int read_header(struct decoder *decoder, struct pnm *pnm, struct error *err)
{
    uint64_t numbers[3] = {0, 0, 1};
    int separator = bytes_next(&pnm->data);
    if (separator >= 0 && !is_space(separator))
        return error_set(err, ERROR_SAMPLE, "not an image, although it starts like a %s",
                         pnm->name);
    for (int i = 0; i < (pnm->bilevel ? 2 : 3); i++) {
        int found = read_number(pnm, &numbers[i], err);
        if (found <= 0)
            return found < 0 ? -1 : ends_in_header(pnm->name, err);
    }
    if ((pnm->top = numbers[2]) == 0 || pnm->top > 65535)
        return error_set(err, ERROR_SAMPLE, "the %s's maximum value is not from 1 to 65535",
                         pnm->name);
    return decoder_set_size(decoder, numbers[0], numbers[1], err);
}

/* Whether the rows can be unpacked as they lie in the file. */
static bool is_direct(const struct pnm *pnm)
{
    return !pnm->text &&
           (pnm->bilevel || pnm->top == 255 || (pnm->top == 65535 && pnm->channels == 1));
}

static int open_pnm(struct decoder *decoder, struct error *err)
{
    static const char *const names[] = {"PBM", "PGM", "PPM"};
    struct pnm *pnm = decoder_new_state(decoder, sizeof(*pnm), err);
    if (!pnm)
        return -1;
    int kind = decoder->data[1] - '1';
    pnm->data = bytes_from(decoder_bytes(decoder), 2);
    pnm->name = names[kind % 3];
    pnm->text = kind < 3;
    pnm->bilevel = kind % 3 == 0;
    decoder->packing = &pnm->packing;
    pnm->channels = kind % 3 == 2 ? 3 : 1;
    if (read_header(decoder, pnm, err) < 0)
        return -1;
    pnm->whole = (struct rect){0, 0, decoder->width, decoder->height};
    decoder->narrowed = pnm->channels == 1 && pnm->top > 255;

    int stored_bits = pnm->bilevel ? 1 : pnm->channels * (pnm->top > 255 ? 16 : 8);
    pnm->packing = (struct packing){.model = pnm->channels == 3 ? MODEL_RGB : MODEL_INDEXED,
                                    .bits = is_direct(pnm) ? stored_bits : 8 * pnm->channels,
                                    .at = {0, 1, 2}};
    packing_set_ramp(&pnm->packing, pnm->bilevel ? 1 : 8, pnm->bilevel);
    uint64_t rows = pnm->data.size / packed_size(decoder->width, stored_bits);
    bool forgiven = decoder->options.accept_truncated && is_direct(pnm);
    if (!pnm->text && rows < (uint64_t)decoder->height && !forgiven)
        return ends_at_row(pnm->name, rows, decoder->height, err);
    return 0;
}

/* Returns 1, or 0 at the end of the data. */
static int read_value(struct pnm *pnm, uint64_t *value, struct error *err)
{
    if (!pnm->text) {
        struct bytes bytes = bytes_take(&pnm->data, pnm->top > 255 ? 2 : 1);
        *value = MIN(load_be(bytes.data, bytes.size), pnm->top);
        return 1;
    }
    int found;
    if (pnm->bilevel) {
        int byte = next_visible(&pnm->data);
        *value = (uint64_t)byte - '0';
        found = byte >= 0;
    } else {
        found = read_number(pnm, value, err);
    }
    if (found > 0 && *value > pnm->top)
        return error_set(err, ERROR_SAMPLE, "the %s has a value outside 0 to %d", pnm->name,
                         (int)pnm->top);
    return found;
}

static uint8_t scale(const struct pnm *pnm, uint64_t value)
{
    double fraction = (double)value / (double)pnm->top;
    if (pnm->bilevel)
        return (uint8_t)value;
    if (pnm->channels == 1 && pnm->top > 255)
        return (uint8_t)(lrint(fraction * 65535) >> 8);
    return (uint8_t)lrint(fraction * 255);
}

static int read_values(struct pnm *pnm, struct raster *raster, struct arena *arena,
                       struct error *err)
{
    int count = pnm->whole.width * pnm->channels;
    uint8_t *row = arena_alloc(arena, count, err);
    if (!row)
        return -1;
    for (int y = 0; y < pnm->whole.height; y++) {
        for (int i = 0; i < count; i++) {
            uint64_t value;
            int found = read_value(pnm, &value, err);
            if (found <= 0)
                return found < 0 ? -1 : ends_at_row(pnm->name, y, pnm->whole.height, err);
            row[i] = scale(pnm, value);
        }
        raster_put(raster, row, 0, y, pnm->whole.width, 1);
    }
    /* Pillow reads a PBM on past its last pixel, so a stray character there spoils it. */
    uint64_t spare;
    int found = pnm->bilevel;
    while (found > 0)
        found = read_value(pnm, &spare, err);
    return found;
}

static int paint_pnm(struct decoder *decoder, struct raster *raster, struct error *err)
{
    struct pnm *pnm = decoder->state;
    if (!is_direct(pnm))
        return read_values(pnm, raster, decoder->arena, err);
    raster_put_rows(raster, pnm->data, packed_size(pnm->whole.width, pnm->packing.bits), pnm->whole,
                    false);
    return 0;
}

const struct codec pnm_codec = {.open = open_pnm, .paint = paint_pnm};
