#include "daemon/pipeline/sweeps/census.h"

_Static_assert(MAX_SIDE * 255ULL * 255 <= UINT32_MAX, "a row's squares must fit in 32 bits");

static void add_rows(void *context, const struct planes *strip)
{
    struct census *census = context;
    for (int c = 0; c < strip->channels; c++)
        for (int y = 0; y < strip->height; y++) {
            const uint8_t *row = strip->data[c] + y * strip->stride;
            uint32_t sum = 0, squares = 0;
            for (int x = 0; x < strip->width; x++) {
                sum += row[x];
                squares += row[x] * row[x];
            }
            census->sums[c] += sum;
            census->squares[c] += squares;
        }
}

int census_take(struct census *census, struct decoder *decoder, struct error *err)
{
    *census = (struct census){
        .format = decoder->format, .width = decoder->width, .height = decoder->height};
    struct rect whole = {0, 0, decoder->width, decoder->height};
    if (decoder_read(decoder, 0, whole, (struct row_sink){add_rows, census}, err) < 0)
        return -1;
    for (int c = decoder->channels; c < 3; c++) {
        census->sums[c] = census->sums[0];
        census->squares[c] = census->squares[0];
    }
    return 0;
}
