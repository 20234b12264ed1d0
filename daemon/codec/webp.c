/* WebP through libwebp. Of an animation, the first frame on a black canvas. */
#include <webp/decode.h>
#include <webp/demux.h>

#include "daemon/codec/exif.h"
#include "daemon/codec/formats.h"
#include "daemon/codec/raster.h"

/* The demuxer keeps a record of each chunk and frame, which can be this much larger. */
#define RECORD_BYTES 128
#define CHUNK_HEADER_SIZE 8

static const struct packing rgba = {.model = MODEL_RGB, .bits = 32, .at = {0, 1, 2}};

struct webp {
    struct bytes data; /* of the first frame */
    struct rect frame;
    bool lossless, alpha;
};

static int report(VP8StatusCode status, struct error *err)
{
    if (status == VP8_STATUS_OUT_OF_MEMORY)
        return error_no_memory(err);
    bool early = status == VP8_STATUS_NOT_ENOUGH_DATA || status == VP8_STATUS_SUSPENDED;
    return error_set(err, ERROR_SAMPLE, "WebP data %s", early ? "ends early" : "is damaged");
}

/* An upper bound: a frame's own chunks are counted too. */
static uint64_t count_chunks(struct bytes file)
{
    uint64_t count = 0;
    for (bytes_take(&file, 12); file.size >= CHUNK_HEADER_SIZE; count++) {
        uint64_t size = bytes_skip(&file, "ANMF") ? 12 : round_up(load_le(file.data + 4, 4), 2);
        bytes_take(&file, CHUNK_HEADER_SIZE + size);
    }
    return count;
}

static struct bytes find_chunk(const WebPDemuxer *demuxer, const char *name)
{
    WebPChunkIterator chunk;
    if (!WebPDemuxGetChunk(demuxer, name, 1, &chunk))
        return (struct bytes){0};
    struct bytes bytes = {chunk.chunk.bytes, chunk.chunk.size};
    WebPDemuxReleaseChunkIterator(&chunk);
    return bytes;
}

static int find_frame(struct decoder *decoder, const WebPDemuxer *demuxer, struct error *err)
{
    struct webp *webp = decoder->state;
    WebPIterator frame;
    if (!demuxer || !WebPDemuxGetFrame(demuxer, 1, &frame)) {
        bool cut = load_le(decoder->data + 4, 4) > decoder->size - CHUNK_HEADER_SIZE;
        return report(cut ? VP8_STATUS_NOT_ENOUGH_DATA : VP8_STATUS_BITSTREAM_ERROR, err);
    }
    webp->data = (struct bytes){frame.fragment.bytes, frame.fragment.size};
    webp->frame = (struct rect){frame.x_offset, frame.y_offset, frame.width, frame.height};
    webp->alpha = frame.has_alpha;
    WebPDemuxReleaseIterator(&frame);
    if (decoder->options.exif_orientation) {
        decoder->orientation = exif_orientation(find_chunk(demuxer, "EXIF"));
        if (decoder->orientation == NO_ORIENTATION)
            decoder->orientation = xmp_orientation(find_chunk(demuxer, "XMP "));
    }
    return decoder_set_size(decoder, WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_WIDTH),
                            WebPDemuxGetI(demuxer, WEBP_FF_CANVAS_HEIGHT), err);
}

static int open_webp(struct decoder *decoder, struct error *err)
{
    struct bytes file = decoder_bytes(decoder), rest = bytes_from(file, 12);
    struct webp *webp = decoder_new_state(decoder, sizeof(*webp), err);
    if (!webp || arena_charge(decoder->arena, count_chunks(file) * RECORD_BYTES, err) < 0)
        return -1;
    if (bytes_skip(&rest, "VP8X") && rest.size >= 14 &&
        decoder_set_size(decoder, load_le(rest.data + 8, 3) + 1, load_le(rest.data + 11, 3) + 1,
                         err) < 0)
        return -1;
    WebPBitstreamFeatures features;
    VP8StatusCode status = WebPGetFeatures(file.data, file.size, &features);
    if (status != VP8_STATUS_OK)
        return report(status, err);
    webp->lossless = features.format != 1; /* or an animation, which may be either */
    decoder->packing = &rgba;
    WebPDemuxer *demuxer = WebPDemux(&(WebPData){file.data, file.size});
    int result = find_frame(decoder, demuxer, err);
    WebPDemuxDelete(demuxer);
    return result;
}

/* libwebp's own memory: some rows; for a lossless picture, and for the alpha of a lossy one, a word
 * for each pixel and the sub-sampled images of its transforms. */
static uint64_t working_size(const struct webp *webp)
{
    uint64_t pixels = (uint64_t)webp->frame.width * webp->frame.height;
    return 256 * (uint64_t)webp->frame.width + (webp->lossless || webp->alpha ? 6 * pixels : 0);
}

static int paint_webp(struct decoder *decoder, struct raster *raster, struct error *err)
{
    const struct webp *webp = decoder->state;
    size_t stride = 4 * (size_t)webp->frame.width, size = stride * webp->frame.height;
    uint8_t *pixels = arena_alloc(decoder->arena, size, err);
    if (!pixels || arena_charge(decoder->arena, working_size(webp), err) < 0)
        return -1;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return error_set(err, ERROR_SYSTEM, "libwebp is not the one that stokerd was built for");
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){pixels, (int)stride, size};
    VP8StatusCode status = WebPDecode(webp->data.data, webp->data.size, &config);
    if (status != VP8_STATUS_OK)
        return report(status, err);
    raster_put_rows(raster, (struct bytes){pixels, size}, stride, webp->frame, false);
    return 0;
}

const struct codec webp_codec = {.open = open_webp, .paint = paint_webp};
