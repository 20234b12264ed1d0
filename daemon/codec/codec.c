#include "daemon/codec/codec.h"

#include "daemon/codec/exif.h"
#include "daemon/codec/formats.h"
#include "daemon/codec/indexed.h"
#include "daemon/codec/raster.h"
#include "daemon/codec/view.h"

static const struct codec *choose_codec(struct decoder *decoder, struct error *err)
{
    if (!decoder->fetcher.fetch)
        return recognise_format(decoder, err);
    decoder->format = FORMAT_JPEG; /* only an index lets a sample be read in parts */
    return &indexed_codec;
}

/* From here on the decoder describes the image as the caller will get it. */
static void describe_view(struct decoder *decoder)
{
    if (decoder->format == FORMAT_JPEG && decoder->options.exif_orientation)
        decoder->orientation = jpeg_orientation(
            (struct bytes){decoder->data, decoder_head_size(decoder->note, decoder->size)});
    struct turn turn = turn_of(decoder->orientation);
    /* A mirror would put the part of a reduced pixel that is left over at the wrong end. */
    int mirrored = (turn.flip_x ? decoder->width : 0) | (turn.flip_y ? decoder->height : 0);
    decoder->most_halvings = __builtin_ctz(mirrored | 1 << decoder->most_halvings);
    if (turn.transposed) {
        int width = decoder->width;
        decoder->width = decoder->height;
        decoder->height = width;
    }
    decoder->stored_channels =
        decoder->packing ? packing_channels(decoder->packing) : decoder->channels;
    decoder->channels = decoder->options.color == COLOR_GRAY ? 1 : decoder->stored_channels;
}

/* When an allocation fails, libtiff and libwebp call the file damaged, or go on without a tag. Only
 * errno, which was 0 before, tells; and a good file must never be replaced. */
static int check_allocations(int result, struct error *err)
{
    return errno == ENOMEM && (result == 0 || err->code == ERROR_SAMPLE) ? error_no_memory(err)
                                                                         : result;
}

static int open_codec(struct decoder *decoder, struct error *err)
{
    errno = 0;
    int result = decoder->codec->open(decoder, err);
    return decoder->codec->paint ? check_allocations(result, err) : result;
}

int decoder_open(struct decoder *decoder, struct error *err)
{
    decoder->path = PATH_OTHER_FORMAT;
    if (!(decoder->codec = choose_codec(decoder, err)) || open_codec(decoder, err) < 0 ||
        decoder_set_size(decoder, decoder->width, decoder->height, err) < 0)
        return -1;
    describe_view(decoder);
    return 0;
}

static int read_raster(struct decoder *decoder, struct rect area, struct row_sink sink,
                       struct error *err)
{
    struct raster raster;
    if (raster_init(&raster, decoder->arena, decoder->packing, area, err) < 0)
        return -1;
    errno = 0;
    if (check_allocations(decoder->codec->paint(decoder, &raster, err), err) < 0)
        return -1;
    sink.take(sink.context, &raster.planes);
    return 0;
}

int decoder_read(struct decoder *decoder, int halvings, struct rect area, struct row_sink sink,
                 struct error *err)
{
    struct view view;
    int width = (int)divide_up(decoder->width, 1U << halvings);
    int height = (int)divide_up(decoder->height, 1U << halvings);
    if (view_init(&view, decoder, width, height, area, sink, err) < 0)
        return -1;
    if (decoder->codec->paint)
        return read_raster(decoder, view.area, view.input, err);
    return decoder->codec->read(decoder, halvings, view.area, view.input, err);
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->codec && decoder->codec->close)
        decoder->codec->close(decoder);
    decoder->codec = NULL;
}
