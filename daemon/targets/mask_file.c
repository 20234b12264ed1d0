#include "daemon/targets/mask_file.h"

#include "kernels/unpack.h"

struct reading {
    const struct stencil *stencil;
    int rows;
    bool wide; /* the first two planes are a value's bytes */
    bool coloured;
};

static void take_strip(void *context, const struct planes *strip)
{
    struct reading *reading = context;
    int width = strip->width;
    for (ptrdiff_t y = 0; y < strip->height; y++) {
        uint16_t *out = reading->stencil->values + (ptrdiff_t)reading->rows++ * width;
        const uint8_t *first = strip->data[0] + y * strip->stride;
        const uint8_t *second = strip->data[reading->wide] + y * strip->stride;
        for (int x = 0; x < width; x++)
            out[x] = reading->wide ? first[x] << 8 | second[x] : first[x];
        for (int c = 1; c < strip->channels && !reading->wide; c++)
            reading->coloured |= memcmp(first, strip->data[c] + y * strip->stride, width) != 0;
    }
}

/* Has the codec give the numbers that the file holds, in place of their colours. */
static int choose_packing(struct decoder *decoder, struct packing *packing, struct error *err)
{
    if (decoder->format == FORMAT_JPEG)
        return error_set(err, ERROR_SAMPLE,
                         "JPEG does not keep class indices exactly; save masks as PNG");
    *packing = *decoder->packing;
    bool indexed = packing->model == MODEL_INDEXED;
    bool netpbm_or_tiff = decoder->format == FORMAT_PNM || decoder->format == FORMAT_TIFF;
    bool inverted = netpbm_or_tiff && decoder->channels == 1 && packing->palette[0][0] == 255;
    if (decoder->narrowed && indexed && packing->bits == 16 && !inverted) {
        uint8_t high = packing->at[0], low = !high;
        *packing = (struct packing){.model = MODEL_RGB, .bits = 16, .at = {high, low, low}};
    } else if (!decoder->narrowed && indexed && packing->bits <= 16) {
        int top = (1 << MIN(packing->bits, 8)) - 1;
        for (int i = 0; i < 3 * 256; i++)
            packing->palette[i / 256][i % 256] = (uint8_t)(inverted ? top - i : i);
    } else if (decoder->narrowed || packing->model != MODEL_RGB || packing->bits > 32) {
        return error_set(err, ERROR_SAMPLE,
                         "its kind of pixel cannot be read as class indices; save it as a palette "
                         "or grey PNG");
    }
    decoder->packing = packing;
    decoder->channels = decoder->stored_channels = packing_channels(packing);
    return 0;
}

/* The decoder goes on using `packing`. */
static int decode(struct decoder *decoder, struct packing *packing, const struct stencil *stencil,
                  struct error *err)
{
    struct size size = stencil->size;
    IN_STAGE(JOB_DECODING);
    if (decoder_open(decoder, err) < 0 || choose_packing(decoder, packing, err) < 0)
        return -1;
    if (decoder->width != size.width || decoder->height != size.height)
        return error_set(err, ERROR_SAMPLE, "it has %d x %d pixels, and the image %d x %d",
                         decoder->width, decoder->height, size.width, size.height);
    struct reading reading = {.stencil = stencil, .wide = decoder->narrowed};
    if (decoder_read(decoder, 0, (struct rect){0, 0, size.width, size.height},
                     (struct row_sink){take_strip, &reading}, err) < 0)
        return -1;
    if (reading.coloured)
        return error_set(err, ERROR_SAMPLE,
                         "it has colours, not class indices; save it as a palette or grey PNG");
    return 0;
}

static int fetch(struct worker *worker, struct file *file, struct decoder *decoder,
                 struct error *err)
{
    if (file->failure)
        return file_error(file, err);
    decoder->size = file->status.st_size;
    if (decoder->size > MAX_FILE_SIZE)
        return error_set(err, ERROR_SAMPLE, "it is over the limit of %.0f MiB",
                         in_mib(MAX_FILE_SIZE));
    uint8_t *data = arena_alloc(&worker->arena, decoder->size, err);
    if (!(decoder->data = data))
        return -1;
    worker_read(worker, &(struct read){file, data, 0, decoder->size}, 1);
    tally_add(&worker->tally.bytes_read, decoder->size);
    return file->failure ? file_error(file, err) : 0;
}

int mask_file_read(const struct source *source, struct worker *worker, const char *name,
                   const struct stencil *stencil, struct error *err)
{
    struct file file = {.name = name, .fd = -1}, *files[] = {&file};
    struct packing packing;
    struct decoder decoder = {
        .arena = &worker->arena,
        .dsp = &source->engine->dsp,
        .options = {.exif_orientation = source->plan.decoding.exif_orientation},
    };
    IN_STAGE(JOB_WAITING);
    worker_open(worker, &source->root, files, 1);
    int result = fetch(worker, &file, &decoder, err);
    worker_close(worker, files, 1);
    worker_read(worker, NULL, 0); /* which takes a core again, if the mount is slow */
    result = result ?: decode(&decoder, &packing, stencil, err);
    decoder_close(&decoder);
    return result < 0 ? error_context(err, "its mask %s", name) : 0;
}
