#include "daemon/codec/indexed.h"

#include <string.h>

#include "daemon/codec/libjpeg.h"

#define NUMBER_SIZE sizeof(uint32_t)

_Static_assert(JPEG_SLACK <= ROW_SLACK, "the arena's slack must do for the decoder");

static uint32_t number_of(struct note note)
{
    uint32_t number = 0;
    if (note.size >= NUMBER_SIZE)
        memcpy(&number, note.data, NUMBER_SIZE);
    return number;
}

bool note_has_index(struct note note)
{
    return note.size > NUMBER_SIZE;
}

size_t decoder_head_size(struct note note, size_t size)
{
    return note_has_index(note) ? MIN(number_of(note), size) : size;
}

static int report_stale(struct decoder *decoder, struct error *err)
{
    decoder->stale = true;
    return error_set(err, ERROR_SYSTEM, "the file does not match its seek index");
}

static int hand_on(struct decoder *decoder, enum jpeg_status reason, struct error *err)
{
    decoder->path = PATH_LIBJPEG;
    decoder->declined = reason;
    decoder->state = NULL;
    decoder->codec = &libjpeg_codec;
    return decoder->codec->open(decoder, err);
}

/* Goes over the whole file, and fills in the note for which there is room already. */
static int make_note(struct decoder *decoder, const struct jpeg_request *request, struct error *err)
{
    const struct jpeg_header *header = decoder->state;
    struct arena_mark mark = decoder->arena->top;
    void *scratch = arena_alloc(decoder->arena, jpeg_index_scratch_size(header, request), err);
    if (!scratch)
        return -1;
    enum jpeg_status status = jpeg_build_index(decoder->jpeg, header, decoder->data, decoder->size,
                                               decoder->note.data + NUMBER_SIZE, request, scratch);
    if (!request) /* a sink may have allocated since */
        arena_rewind(decoder->arena, mark);
    uint32_t number = status == JPEG_OK ? header->scan_offset : status;
    memcpy(decoder->note.data, &number, NUMBER_SIZE);
    decoder->note.size =
        NUMBER_SIZE + (status == JPEG_OK ? jpeg_index_size(header, decoder->size) : 0);
    decoder->note_is_new = true;
    decoder->unchecked = false;
    return 0;
}

/* The same once the decoder is open, when it is too late to hand the file on. */
static int make_late_note(struct decoder *decoder, const struct jpeg_request *request,
                          struct error *err)
{
    if (make_note(decoder, request, err) < 0)
        return -1;
    return note_has_index(decoder->note) ? 0 : report_stale(decoder, err);
}

int decoder_check(struct decoder *decoder, struct error *err)
{
    return decoder->unchecked ? make_late_note(decoder, NULL, err) : 0;
}

static int take_file(struct decoder *decoder, enum decode_path path)
{
    const struct jpeg_header *header = decoder->state;
    decoder->path = path;
    decoder->width = header->width;
    decoder->height = header->height;
    decoder->channels = header->channels;
    decoder->most_halvings = JPEG_MAX_HALVINGS;
    return 0;
}

static int open_indexed(struct decoder *decoder, struct error *err)
{
    if (!decoder->jpeg)
        return hand_on(decoder, JPEG_OK, err);
    struct jpeg_header *header = decoder->state = arena_alloc(decoder->arena, sizeof(*header), err);
    if (!header)
        return -1;
    enum jpeg_status status =
        jpeg_parse(header, decoder->data, decoder_head_size(decoder->note, decoder->size));
    if (status != JPEG_OK)
        return decoder->note.size ? report_stale(decoder, err) : hand_on(decoder, status, err);
    if (!decoder->note.size) {
        size_t size = NUMBER_SIZE + jpeg_index_size(header, decoder->size);
        if (!(decoder->note.data = arena_alloc(decoder->arena, size, err)))
            return -1;
        if ((decoder->unchecked = decoder->checks_late))
            return take_file(decoder, PATH_FIRST_VISIT);
        if (make_note(decoder, NULL, err) < 0)
            return -1;
    }

    uint32_t number = number_of(decoder->note);
    if (!note_has_index(decoder->note) && number > JPEG_OK && number < JPEG_STATUS_COUNT)
        return hand_on(decoder, number, err);
    if (!note_has_index(decoder->note) || number != header->scan_offset)
        return report_stale(decoder, err);
    return take_file(decoder, decoder->note_is_new ? PATH_FIRST_VISIT : PATH_INDEXED);
}

int indexed_source(struct decoder *decoder, struct rect area, struct jpeg_source *source,
                   struct error *err)
{
    *source = (struct jpeg_source){.header = decoder->state,
                                   .index = decoder->note.data + NUMBER_SIZE,
                                   .index_size = decoder->note.size - NUMBER_SIZE,
                                   .size = decoder->size};
    if (jpeg_needed_bytes(source, area) != JPEG_OK)
        return report_stale(decoder, err);
    source->data = decoder->fetcher.fetch ? NULL : decoder->data + source->offset;
    return 0;
}

static int read_indexed(struct decoder *decoder, int halvings, struct rect area,
                        struct row_sink sink, struct error *err)
{
    area = jpeg_full_size(decoder->state, area, halvings);
    struct jpeg_request request = {area, halvings, sink};
    if (decoder->unchecked)
        return make_late_note(decoder, &request, err);

    struct jpeg_source source;
    void *scratch =
        arena_alloc(decoder->arena, jpeg_decode_scratch_size(decoder->state, area), err);
    if (!scratch || indexed_source(decoder, area, &source, err) < 0)
        return -1;
    struct fetcher fetcher = decoder->fetcher;
    if (fetcher.fetch &&
        !(source.data = fetcher.fetch(fetcher.context, source.offset, source.size, err)))
        return -1;
    if (jpeg_decode(decoder->jpeg, &source, request, scratch) != JPEG_OK)
        return report_stale(decoder, err);
    return 0;
}

const struct codec indexed_codec = {.open = open_indexed, .read = read_indexed};
