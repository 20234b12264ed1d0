/* ImageCompression: the image saved and loaded again, at a quality that is its one draw.
 *
 * Albumentations hands its RGB to OpenCV as if it were BGR, so the codec has red and blue swapped.
 */
#include <webp/decode.h>
#include <webp/encode.h>

#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "daemon/pipeline/ops/color/jpeg.h"

/* libwebp's own memory, most of which is for the tokens of a noisy image at a high quality. */
#define WEBP_BYTES_PER_PIXEL 32

struct image_compression {
    struct jpeg_trip jpeg;
    struct spaces_dsp dsp;
    int qualities[2];
    bool webp;
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct image_compression *step = op;
    const Albumentations__ImageCompression *given = message;
    *step = (struct image_compression){.qualities = {99, 100},
                                       .webp = given->compression_type ==
                                               ALBUMENTATIONS__IMAGE_COMPRESSION__TYPE__WEBP};
    jpeg_trip_init(&step->jpeg, outlook, true);
    spaces_dsp_init(&step->dsp, outlook->planning->cpu);
    return op_whole_range(step->qualities, "quality_range", given->quality_range,
                          given->n_quality_range, 1, 100, err);
}

/* Takes interleaved RGB, and leaves RGBX in its place. Returns false if libwebp fails. */
static bool code_as_webp(uint8_t *packed, struct size size, int quality)
{
    uint8_t *file = NULL;
    size_t room = 4 * (size_t)size.width * size.height;
    size_t length =
        WebPEncodeBGR(packed, size.width, size.height, 3 * size.width, (float)quality, &file);
    bool done = length > 0 && WebPDecodeBGRAInto(file, length, packed, room, 4 * size.width);
    WebPFree(file);
    return done;
}

/* The kernel may write past a run's end, which in packed planes is the next plane's start. */
static void split_exactly(const struct dsp *dsp, const uint8_t *rgbx, const struct planes *pixels)
{
    size_t area = planes_area(pixels), bulk = area - MIN(area, ROW_SLACK);
    if (bulk)
        dsp->split_rgbx(rgbx, (int)bulk, pixels->data[0], pixels->data[1], pixels->data[2]);
    for (size_t i = bulk; i < area; i++)
        for (int c = 0; c < 3; c++)
            pixels->data[c][i] = rgbx[4 * i + c];
}

static int through_webp(const struct image_compression *step, struct canvas *canvas, int quality,
                        struct error *err)
{
    struct planes pixels;
    struct size size = canvas_size(canvas);
    if (MAX(size.width, size.height) > WEBP_MAX_DIMENSION)
        return error_set(err, ERROR_SAMPLE,
                         "the image has %d x %d pixels, and a side of a WebP is at most %d",
                         size.width, size.height, WEBP_MAX_DIMENSION);
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    size_t area = planes_area(&pixels);
    struct store interleaved;
    store_init(&interleaved, PIXEL_UINT8, LAYOUT_NHWC, NULL, false);
    struct arena_mark mark = canvas->arena->top;
    uint8_t *packed = arena_alloc(canvas->arena, 4 * area, err);
    if (!packed || arena_charge(canvas->arena, WEBP_BYTES_PER_PIXEL * area, err) < 0)
        return -1;
    const uint8_t *planes[3] = {pixels.data[0], pixels.data[1], pixels.data[2]};
    canvas->dsp->store_row(&interleaved, planes, (int)area, packed, 0);
    if (!code_as_webp(packed, size, quality))
        return error_set(err, ERROR_SYSTEM, "libwebp cannot code %d x %d pixels", size.width,
                         size.height);
    split_exactly(canvas->dsp, packed, &pixels);
    arena_rewind(canvas->arena, mark);
    if (step->jpeg.gray) {
        step->dsp.gray((uint8_t *[3]){pixels.data[2], pixels.data[1], pixels.data[0]},
                       pixels.data[0], area);
        repeat_first_plane(&pixels, 1);
    }
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct image_compression *step = op;
    int quality = (int)draw_between(draws, step->qualities[0], step->qualities[1]);
    return step->webp ? through_webp(step, canvas, quality, err)
                      : jpeg_trip_apply(&step->jpeg, canvas, quality, err);
}

OPERATION(albumentations__image_compression, .size = sizeof(struct image_compression),
          .random = true, .prepare = prepare, .apply = apply);
