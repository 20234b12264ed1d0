#include "daemon/codec/libjpeg.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

#include "kernels/cmyk.h"

#define STRIP_ROWS 16
#define MAX_SCANS 1000 /* each is a pass over the image, however few its bytes */

struct jpeg {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct decoder *decoder;
    struct error *err;
    struct rect area;
    struct row_sink sink;
    JSAMPROW lines[STRIP_ROWS];
    size_t line_size;
    struct planes strip;
    int rows_given; /* to the sink */
    bool ended;     /* an end-of-image marker has been made up */
};

static _Noreturn void on_error(j_common_ptr info)
{
    struct jpeg *jpeg = (struct jpeg *)info;
    char text[JMSG_LENGTH_MAX];
    info->err->format_message(info, text);
    bool memory = info->err->msg_code == JERR_OUT_OF_MEMORY;
    error_format(jpeg->err, memory ? ERROR_MEMORY : ERROR_SAMPLE, 0, "cannot decode the JPEG: %s",
                 text);
    longjmp(jpeg->escape, 1);
}

static void on_message(j_common_ptr info, int level)
{
    info->err->num_warnings += level < 0;
}

static void on_progress(j_common_ptr info)
{
    struct jpeg *jpeg = (struct jpeg *)info;
    if (jpeg->info.input_scan_number <= MAX_SCANS)
        return;
    error_format(jpeg->err, ERROR_SAMPLE, 0, "the JPEG has more than %d scans", MAX_SCANS);
    longjmp(jpeg->escape, 1);
}

static void do_nothing(j_decompress_ptr info)
{
    (void)info;
}

/* At the end of the data libjpeg is made to pause, as under Pillow, and not to invent grey rows. */
static boolean no_more_data(j_decompress_ptr info)
{
    (void)info;
    return FALSE;
}

/* When truncated files are accepted it does invent them, once the header is past. */
static boolean make_up_end(j_decompress_ptr info)
{
    static const JOCTET end[] = {0xff, JPEG_EOI};
    struct jpeg *jpeg = (struct jpeg *)info;
    if (jpeg->ended)
        return FALSE;
    jpeg->ended = true;
    jpeg->source.next_input_byte = end;
    jpeg->source.bytes_in_buffer = sizeof(end);
    return TRUE;
}

static void skip_data(j_decompress_ptr info, long count)
{
    size_t skipped = MIN((size_t)MAX(count, 0), info->src->bytes_in_buffer);
    info->src->next_input_byte += skipped;
    info->src->bytes_in_buffer -= skipped;
}

/* libjpeg's errors land here. Nothing that `step` calls may own anything. */
static int guarded(int (*step)(struct jpeg *), struct jpeg *jpeg, struct error *err)
{
    jpeg->err = err;
    if (setjmp(jpeg->escape))
        return -1;
    return step(jpeg);
}

static bool has_usual_sampling(const struct jpeg_decompress_struct *info)
{
    for (int c = 0; c < info->num_components; c++) {
        const jpeg_component_info *component = &info->comp_info[c];
        int most = c == 0 && info->num_components > 1 ? 2 : 1;
        if (component->h_samp_factor > most || component->v_samp_factor > most)
            return false;
    }
    return true;
}

static int read_header(struct jpeg *jpeg)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    jpeg_create_decompress(info);
    info->src = &jpeg->source;
    info->progress = &jpeg->progress;
    if (jpeg_read_header(info, TRUE) != JPEG_HEADER_OK)
        return error_set(jpeg->err, ERROR_SAMPLE, "JPEG data ends early (in the header)");
    if (info->num_components == 2 || info->num_components > 4 || info->data_precision != 8)
        return error_set(jpeg->err, ERROR_SAMPLE,
                         "cannot decode a JPEG with %d components of %d bits", info->num_components,
                         info->data_precision);
    if (info->num_components == 3)
        info->out_color_space = JCS_EXT_RGBX;
    jpeg->decoder->width = (int)info->image_width;
    jpeg->decoder->height = (int)info->image_height;
    jpeg->decoder->channels = info->num_components == 1 ? 1 : 3;
    /* With other samplings, whether libjpeg refuses a file can depend on the scale. */
    jpeg->decoder->most_halvings =
        info->num_components == 1 || has_usual_sampling(info) ? JPEG_MAX_HALVINGS : 0;
    return 0;
}

static int open_jpeg(struct decoder *decoder, struct error *err)
{
    struct jpeg *jpeg = decoder->state = arena_alloc(decoder->arena, sizeof(*jpeg), err);
    if (!jpeg)
        return -1;
    *jpeg = (struct jpeg){
        .source = {decoder->data, decoder->size, do_nothing, no_more_data, skip_data,
                   jpeg_resync_to_restart, do_nothing},
        .progress.progress_monitor = on_progress,
        .decoder = decoder,
    };
    jpeg->info.err = jpeg_std_error(&jpeg->errors);
    jpeg->errors.error_exit = on_error;
    jpeg->errors.emit_message = on_message;
    return guarded(read_header, jpeg, err);
}

/* Whether the scan runs to an end-of-image marker with only restart markers on the way. Then no row
 * can fail, however damaged, so those that the crop does not need may be left out. */
static bool scan_is_whole(const struct jpeg_source_mgr *source)
{
    const uint8_t *at = source->next_input_byte, *end = at + source->bytes_in_buffer;
    while ((at = memchr(at, 0xff, end - at)) && ++at < end)
        if (*at != 0 && *at != 0xff && (*at & 0xf8) != JPEG_RST0)
            return *at == JPEG_EOI;
    return false;
}

/* Skipping and cropping equal a full decode for the usual samplings, unless libjpeg smooths the
 * blocks of an unfinished progressive file, which looks at their neighbours. */
static bool can_leave_out(const struct jpeg_decompress_struct *info)
{
    for (int c = 0; info->coef_bits && c < info->num_components; c++)
        for (int k = 0; k < DCTSIZE2; k++)
            if (info->coef_bits[c][k] != 0)
                return false;
    return has_usual_sampling(info) && info->err->num_warnings == 0;
}

/* Returns the first column that libjpeg will give. It treats the edges of a crop as the image's
 * when it upsamples chroma, and a very narrow one differently again, so the crop is widened. */
static int crop_columns(struct jpeg *jpeg)
{
    int margin = jpeg->info.max_h_samp_factor > 1 ? 4 : 0;
    JDIMENSION left = MAX(jpeg->area.x - margin, 0);
    JDIMENSION width =
        MIN(jpeg->area.x + jpeg->area.width + margin, (int)jpeg->info.output_width) - left;
    jpeg_crop_scanline(&jpeg->info, &left, &width);
    return (int)left;
}

static int read_lines(struct jpeg *jpeg, JSAMPROW *lines, int count)
{
    for (int done = 0; done < count;) {
        int got = (int)jpeg_read_scanlines(&jpeg->info, lines + done, count - done);
        if (got == 0)
            return error_set(jpeg->err, ERROR_SAMPLE, "JPEG data ends early (row %u of %u)",
                             jpeg->info.output_scanline, jpeg->info.output_height);
        done += got;
    }
    return 0;
}

static int discard_lines_until(struct jpeg *jpeg, JSAMPROW *lines, int row)
{
    for (int left; (left = row - (int)jpeg->info.output_scanline) > 0;)
        if (read_lines(jpeg, lines, MIN(left, STRIP_ROWS)) < 0)
            return -1;
    return 0;
}

static int line_pixel_size(const struct jpeg *jpeg)
{
    return jpeg->info.num_components == 1 ? 1 : 4;
}

static void split_lines(const struct jpeg *jpeg, JSAMPROW *lines, int skip,
                        const struct planes *strip)
{
    for (int y = 0; y < strip->height; y++) {
        const uint8_t *in = lines[y] + skip * line_pixel_size(jpeg);
        ptrdiff_t row = y * strip->stride;
        uint8_t *const out[3] = {strip->data[0] + row, strip->data[1] + row, strip->data[2] + row};
        if (jpeg->info.num_components == 1)
            memcpy(out[0], in, strip->width);
        else if (jpeg->info.num_components == 3)
            jpeg->decoder->dsp->split_rgbx(in, strip->width, out[0], out[1], out[2]);
        else
            split_inverted_cmyk(in, strip->width, out);
    }
}

static int make_buffers(struct jpeg *jpeg, struct error *err)
{
    struct arena *arena = jpeg->decoder->arena;
    struct planes *strip = &jpeg->strip;
    *strip = (struct planes){.stride = (ptrdiff_t)round_up(jpeg->area.width + ROW_SLACK, 64),
                             .width = jpeg->area.width,
                             .channels = jpeg->decoder->stored_channels};
    for (int c = 0; c < 3; c++)
        if (!(strip->data[c] = arena_alloc(arena, STRIP_ROWS * strip->stride, err)))
            return -1;
    jpeg->line_size = round_up((uint64_t)jpeg->info.image_width * line_pixel_size(jpeg), 64);
    uint8_t *buffer = arena_alloc(arena, STRIP_ROWS * jpeg->line_size, err);
    if (!buffer)
        return -1;
    for (int y = 0; y < STRIP_ROWS; y++)
        jpeg->lines[y] = buffer + y * jpeg->line_size;
    return 0;
}

static int next_strip_height(const struct jpeg *jpeg)
{
    return MIN(jpeg->area.height - jpeg->rows_given, STRIP_ROWS);
}

static void give_strip(struct jpeg *jpeg, int first_column)
{
    jpeg->strip.height = next_strip_height(jpeg);
    split_lines(jpeg, jpeg->lines, jpeg->area.x - first_column, &jpeg->strip);
    jpeg->sink.take(jpeg->sink.context, &jpeg->strip);
    jpeg->rows_given += jpeg->strip.height;
}

static int deliver_area(struct jpeg *jpeg, int first_column)
{
    while (next_strip_height(jpeg) > 0) {
        if (read_lines(jpeg, jpeg->lines, next_strip_height(jpeg)) < 0)
            return -1;
        give_strip(jpeg, first_column);
    }
    return 0;
}

/* After a failure, the rows that libjpeg did not reach have no light, or in CMYK no ink. */
static void deliver_blank_rest(struct jpeg *jpeg)
{
    int blank = jpeg->info.num_components == 4 ? 255 : 0;
    while (next_strip_height(jpeg) > 0) {
        int reached = (int)jpeg->info.output_scanline - jpeg->area.y - jpeg->rows_given;
        for (int y = MAX(reached, 0); y < STRIP_ROWS; y++)
            memset(jpeg->lines[y], blank, jpeg->line_size);
        give_strip(jpeg, 0);
    }
}

/* A file of several scans is read whole here, into coefficients that libjpeg allocates. */
static int start(struct jpeg *jpeg, bool several_scans)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    uint64_t blocks = 0;
    for (int c = 0; several_scans && c < info->num_components; c++)
        blocks +=
            (uint64_t)info->comp_info[c].width_in_blocks * info->comp_info[c].height_in_blocks;
    if (arena_charge(jpeg->decoder->arena, blocks * sizeof(JBLOCK), jpeg->err) < 0)
        return -1;
    if (!jpeg_start_decompress(info))
        return error_set(jpeg->err, ERROR_SAMPLE, "JPEG data ends early (in scan %d)",
                         info->input_scan_number);
    return 0;
}

static int read_area(struct jpeg *jpeg)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    bool several_scans = jpeg_has_multiple_scans(info);
    if (start(jpeg, several_scans) < 0)
        return -1;
    bool partial = can_leave_out(info) && (several_scans || scan_is_whole(&jpeg->source));
    int first_column = partial ? crop_columns(jpeg) : 0;
    JSAMPROW *lines = jpeg->lines;
    if (partial && jpeg->area.y > 0)
        jpeg_skip_scanlines(info, jpeg->area.y);
    if (discard_lines_until(jpeg, lines, jpeg->area.y) < 0 || deliver_area(jpeg, first_column) < 0)
        return -1;
    if (partial)
        return 0;
    if (discard_lines_until(jpeg, lines, (int)info->output_height) < 0)
        return -1;
    jpeg_finish_decompress(info); /* like Pillow, mind a bad marker here but not a missing end */
    return 0;
}

static int read_jpeg(struct decoder *decoder, int halvings, struct rect area, struct row_sink sink,
                     struct error *err)
{
    struct jpeg *jpeg = decoder->state;
    jpeg->info.scale_denom = 1U << halvings;
    jpeg->area = area;
    jpeg->sink = sink;
    bool lenient = decoder->options.accept_truncated;
    if (lenient)
        jpeg->source.fill_input_buffer = make_up_end;
    if (make_buffers(jpeg, err) < 0)
        return -1;
    if (guarded(read_area, jpeg, err) == 0)
        return 0;
    /* What fails before the first scan has given a row is more than a truncation. */
    if (!lenient || err->code != ERROR_SAMPLE || !(jpeg->ended || jpeg->info.output_scanline > 0))
        return -1;
    err->code = ERROR_NONE;
    deliver_blank_rest(jpeg);
    return 0;
}

static void close_jpeg(struct decoder *decoder)
{
    struct jpeg *jpeg = decoder->state;
    if (jpeg)
        jpeg_destroy_decompress(&jpeg->info);
}

const struct codec libjpeg_codec = {.open = open_jpeg, .read = read_jpeg, .close = close_jpeg};
