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

static int make_note(struct decoder *decoder, const struct jpeg_header *header, struct error *err)
{
    struct arena *arena = decoder->arena;
    size_t size = NUMBER_SIZE + jpeg_index_size(header, decoder->size);
    uint8_t *data = arena_alloc(arena, size, err);
    struct arena_mark mark = arena->top;
    void *scratch = data ? arena_alloc(arena, jpeg_index_scratch_size(), err) : NULL;
    if (!scratch)
        return -1;
    enum jpeg_status status = jpeg_build_index(decoder->jpeg, header, decoder->data, decoder->size,
                                               data + NUMBER_SIZE, scratch);
    arena_rewind(arena, mark);
    uint32_t number = status == JPEG_OK ? header->scan_offset : status;
    memcpy(data, &number, NUMBER_SIZE);
    decoder->note = (struct note){data, status == JPEG_OK ? size : NUMBER_SIZE};
    decoder->note_is_new = true;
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
    if (!decoder->note.size && make_note(decoder, header, err) < 0)
        return -1;

    uint32_t number = number_of(decoder->note);
    if (!note_has_index(decoder->note) && number > JPEG_OK && number < JPEG_STATUS_COUNT)
        return hand_on(decoder, number, err);
    if (!note_has_index(decoder->note) || number != header->scan_offset)
        return report_stale(decoder, err);
    decoder->path = decoder->note_is_new ? PATH_FIRST_VISIT : PATH_INDEXED;
    decoder->width = header->width;
    decoder->height = header->height;
    decoder->channels = header->channels;
    decoder->most_halvings = JPEG_MAX_HALVINGS;
    return 0;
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
    struct jpeg_source source;
    area = jpeg_full_size(decoder->state, area, halvings);
    void *scratch =
        arena_alloc(decoder->arena, jpeg_decode_scratch_size(decoder->state, area), err);
    if (!scratch || indexed_source(decoder, area, &source, err) < 0)
        return -1;
    struct fetcher fetcher = decoder->fetcher;
    if (fetcher.fetch &&
        !(source.data = fetcher.fetch(fetcher.context, source.offset, source.size, err)))
        return -1;
    source.halvings = halvings;
    if (jpeg_decode(decoder->jpeg, &source, area, &sink, scratch) != JPEG_OK)
        return report_stale(decoder, err);
    return 0;
}

const struct codec indexed_codec = {.open = open_indexed, .read = read_indexed};
