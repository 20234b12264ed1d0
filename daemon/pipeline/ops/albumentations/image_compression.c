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
    return read_whole_range(step->qualities, "quality_range", given->quality_range,
                            given->n_quality_range, 1, 100, err);
}

/* Returns false if libwebp fails. `packed` has room for the pixels. */
static bool code_as_webp(const struct planes *pixels, uint8_t *packed, int quality)
{
    size_t area = area_of(pixels);
    int stride = 3 * pixels->width;
    uint8_t *planes[3] = {pixels->data[0], pixels->data[1], pixels->data[2]}, *file = NULL;
    for (size_t i = 0; i < area; i++)
        for (int c = 0; c < 3; c++)
            packed[3 * i + c] = planes[c][i];
    size_t size =
        WebPEncodeBGR(packed, pixels->width, pixels->height, stride, (float)quality, &file);
    bool done = size > 0 && WebPDecodeBGRInto(file, size, packed, 3 * area, stride);
    WebPFree(file);
    for (size_t i = 0; i < area; i++)
        for (int c = 0; c < 3; c++)
            planes[c][i] = packed[3 * i + c];
    return done;
}

static int through_webp(const struct image_compression *step, struct canvas *canvas, int quality,
                        struct error *err)
{
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    if (MAX(pixels.width, pixels.height) > WEBP_MAX_DIMENSION)
        return error_set(err, ERROR_SAMPLE,
                         "the image has %d x %d pixels, and a side of a WebP is at most %d",
                         pixels.width, pixels.height, WEBP_MAX_DIMENSION);
    size_t area = area_of(&pixels);
    struct arena_mark mark = canvas->arena->top;
    uint8_t *packed = arena_alloc(canvas->arena, 3 * area, err);
    if (!packed || arena_charge(canvas->arena, WEBP_BYTES_PER_PIXEL * area, err) < 0)
        return -1;
    if (!code_as_webp(&pixels, packed, quality))
        return error_set(err, ERROR_SYSTEM, "libwebp cannot code %d x %d pixels", pixels.width,
                         pixels.height);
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
