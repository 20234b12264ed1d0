#include "kernels/jpeg/output.h"

#include "kernels/jpeg/index.h"
#include "kernels/jpeg/syntax.h"

#define STRIP_ROWS 17 /* the last row of an MCU row may have to wait for the next one's chroma */
#define MARGIN 64     /* before the first row, for the sample to the left of it */

/* Room for a block too many and for the next row's left neighbour. It is an odd number of cache
 * lines, so that a column's samples do not fight over a few cache sets. */
static ptrdiff_t row_stride(int mcus, int blocks)
{
    return 64 * (jpeg_divide_up(8 * blocks * mcus + 9, 64) | 1);
}

/* Gives each buffer its place, or only measures them if `memory` is NULL. */
static size_t lay_out(struct jpeg_output *output, uint8_t *memory)
{
    const struct jpeg_header *header = output->header;
    ptrdiff_t luma = output->stride[0] = row_stride(output->mcus.width, header->luma_across);
    ptrdiff_t chroma = output->stride[1] = output->stride[2] = row_stride(output->mcus.width, 1);
    const struct {
        uint8_t **start;
        ptrdiff_t size;
    } buffers[] = {
        {&output->ring[0], luma * JPEG_RING_ROWS * 8 * header->luma_down},
        {&output->ring[1], chroma * JPEG_RING_ROWS * 8},
        {&output->ring[2], chroma * JPEG_RING_ROWS * 8},
        {&output->upsampled[0], luma},
        {&output->upsampled[1], luma},
        {&output->rgb[0], luma * STRIP_ROWS},
        {&output->rgb[1], luma * STRIP_ROWS},
        {&output->rgb[2], luma * STRIP_ROWS},
    };
    size_t count = header->channels == 1 ? 1 : sizeof(buffers) / sizeof(buffers[0]), size = 0;
    for (size_t i = 0; i < count; i++) {
        if (memory)
            *buffers[i].start = memory + size + MARGIN;
        size += MARGIN + buffers[i].size + ROW_SLACK;
    }
    return size;
}

size_t jpeg_output_size(const struct jpeg_header *header, struct rect crop)
{
    struct jpeg_output output = {.header = header, .mcus = jpeg_crop_mcus(header, crop)};
    return lay_out(&output, NULL);
}

static int halve(int length, int halvings)
{
    return jpeg_divide_up(length, 1 << halvings);
}

/* From now on the output sees the reduced image. */
static void reduce(struct jpeg_output *output, int halvings)
{
    struct jpeg_header *shape = &output->reduced;
    struct rect crop = output->crop;
    *shape = *output->header;
    shape->width = halve(shape->width, halvings);
    shape->height = halve(shape->height, halvings);
    output->header = shape;
    output->crop = (struct rect){crop.x >> halvings, crop.y >> halvings,
                                 halve(crop.width, halvings), halve(crop.height, halvings)};
    output->next_y = output->crop.y;
    output->repeat = halvings == 3;
    if (shape->luma_across == 2 && shape->luma_down == 2) {
        /* Chroma is halved once less and needs no upsampling, so four luma blocks count as one. */
        shape->luma_across = shape->luma_down = 1;
        halvings--;
    }
    output->side = 8 >> halvings;
    output->halvings[1] = halvings;
}

void jpeg_output_init(struct jpeg_output *output, const struct jpeg_dsp *dsp,
                      const struct jpeg_header *header, struct jpeg_request request,
                      uint8_t *memory)
{
    *output = (struct jpeg_output){
        .dsp = dsp,
        .coded = header,
        .header = header,
        .halvings = {request.halvings},
        .sink = request.sink,
        .crop = request.crop,
        .mcus = jpeg_crop_mcus(header, request.crop),
        .side = 8,
        .next_y = request.crop.y,
    };
    lay_out(output, memory);
    if (request.halvings)
        reduce(output, request.halvings);
}

/* Transforms blocks into the ring, from the given row and column of a channel's blocks. */
static void transform(const struct jpeg_output *output, int channel, struct jpeg_blocks blocks,
                      int row, int column)
{
    int halvings = output->halvings[channel > 0], side = 8 >> halvings;
    (halvings ? output->dsp->reduced_idct[halvings - 1] : output->dsp->idct)(
        jpeg_ring_row(output, channel, side * row) + side * column, output->stride[channel], blocks,
        output->coded->components[channel].quantisers);
}

void jpeg_output_mcus(struct jpeg_output *output, int16_t *blocks, int row, int column, int count)
{
    const struct jpeg_header *header = output->coded;
    int step = 64 * header->mcu_blocks, across = header->luma_across;
    struct jpeg_blocks one_each = {blocks, step, 2 * step, count};
    struct jpeg_blocks luma =
        across == 1 ? one_each : (struct jpeg_blocks){blocks, 64, step, 2 * count};
    column -= output->mcus.x;
    for (int down = 0; down < header->luma_down; down++, luma.first += 64 * across)
        transform(output, 0, luma, row * header->luma_down + down, across * column);
    for (int channel = 1; channel < header->channels; channel++) {
        one_each.first = luma.first + 64 * (channel - 1);
        transform(output, channel, one_each, row, column);
    }
}

/* The crop's left edge, from the ring's. */
static int crop_offset(const struct jpeg_output *output)
{
    return output->crop.x - output->side * output->header->luma_across * output->mcus.x;
}

/* Repeats the outermost chroma samples of an MCU row. Only those at the image's edges matter. */
static void extend_chroma(struct jpeg_output *output, int mcu_row)
{
    int width = jpeg_divide_up(output->header->width, 2) - output->side * output->mcus.x;
    width = jpeg_min(width, output->side * output->mcus.width);
    for (int channel = 1; channel < 3; channel++) {
        uint8_t *row = jpeg_ring_row(output, channel, output->side * mcu_row);
        for (int i = 0; i < output->side; i++, row += output->stride[channel]) {
            row[-1] = row[0];
            row[width] = row[width - 1];
        }
    }
}

/* One chroma sample for each pixel of the crop in row `y` of the image. */
static const uint8_t *chroma_row(struct jpeg_output *output, int channel, int y)
{
    const struct jpeg_header *header = output->header;
    int x = crop_offset(output), width = output->crop.width;
    bool tall = header->luma_down == 2;
    const uint8_t *near = jpeg_ring_row(output, channel, y >> tall), *far = near;
    if (tall && !output->repeat) {
        int other = y % 2 ? jpeg_min(y + 1, header->height - 1) : jpeg_max(y - 1, 0);
        far = jpeg_ring_row(output, channel, other / 2);
    }

    uint8_t *out = output->upsampled[channel - 1];
    if (header->luma_across == 1) {
        if (!tall)
            return near + x;
        output->dsp->upsample_down(out, near + x, far + x, width, 1 + y % 2);
        return out;
    }
    if (output->repeat || header->width <= 2 * JPEG_NARROW_CHROMA) {
        for (int i = 0; i < width; i++)
            out[i] = near[(x + i) / 2];
        return out;
    }
    output->dsp->upsample_across(out, near + x / 2, far + x / 2, (x % 2 + width + 1) / 2,
                                 tall ? 8 : 4, tall ? 7 : 8);
    return out + x % 2;
}

static void convert_strip(struct jpeg_output *output, struct planes *strip)
{
    for (int row = 0; row < strip->height; row++) {
        int y = output->next_y + row;
        ptrdiff_t offset = row * strip->stride;
        const uint8_t *ycc[3] = {jpeg_ring_row(output, 0, y) + crop_offset(output),
                                 chroma_row(output, 1, y), chroma_row(output, 2, y)};
        uint8_t *rgb[3] = {output->rgb[0] + offset, output->rgb[1] + offset,
                           output->rgb[2] + offset};
        output->dsp->to_rgb(rgb, ycc, strip->width);
    }
    for (int channel = 0; channel < 3; channel++)
        strip->data[channel] = output->rgb[channel];
}

void jpeg_output_row(struct jpeg_output *output, int mcu_row)
{
    const struct jpeg_header *header = output->header;
    if (header->luma_across == 2)
        extend_chroma(output, mcu_row);

    bool last = mcu_row == output->mcus.y + output->mcus.height - 1;
    int end = last ? output->crop.y + output->crop.height
                   : output->side * header->luma_down * (mcu_row + 1) - (header->luma_down - 1);
    struct planes strip = {
        .stride = output->stride[0],
        .width = output->crop.width,
        .height = end - output->next_y,
        .channels = header->channels,
    };
    if (strip.height <= 0)
        return;
    if (header->channels == 1)
        strip.data[0] = jpeg_ring_row(output, 0, output->next_y) + crop_offset(output);
    else
        convert_strip(output, &strip);
    output->next_y = end;
    output->sink.take(output->sink.context, &strip);
}
