/* JPEG: one draw, of the quality. */
#include "daemon/pipeline/ops/color/jpeg.h"

#include "proto/ops/color.pb-c.h"

void jpeg_trip_init(struct jpeg_trip *trip, const struct outlook *outlook, bool bgr)
{
    lossy_dsp_init(&trip->dsp, outlook->planning->cpu);
    trip->gray = outlook->gray;
    trip->bgr = bgr;
}

int jpeg_trip_apply(const struct jpeg_trip *trip, struct canvas *canvas, int quality,
                    struct error *err)
{
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    struct planes image = pixels;
    image.channels = trip->gray ? 1 : 3;
    if (trip->bgr && !trip->gray) {
        image.data[0] = pixels.data[2];
        image.data[2] = pixels.data[0];
    }
    struct arena_mark mark = canvas->arena->top;
    void *scratch = arena_alloc(canvas->arena, lossy_scratch_size(&image), err);
    if (!scratch)
        return -1;
    lossy_round_trip(&trip->dsp, &image, quality, scratch);
    arena_rewind(canvas->arena, mark);
    repeat_first_plane(&pixels, image.channels);
    return 0;
}

struct jpeg {
    struct jpeg_trip trip;
    int quality[2];
};

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct jpeg *jpeg = op;
    const Pb__JPEG *given = message;
    const int32_t *quality = given->quality;
    if (given->n_quality != 2 || quality[0] < 1 || quality[0] > quality[1] || quality[1] > 100)
        return error_set(err, ERROR_ARGUMENT, "quality must be (min, max), between 1 and 100");
    *jpeg = (struct jpeg){.quality = {quality[0], quality[1]}};
    jpeg_trip_init(&jpeg->trip, outlook, false);
    return 0;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct jpeg *jpeg = op;
    int quality = (int)draw_between(draws, jpeg->quality[0], jpeg->quality[1]);
    return jpeg_trip_apply(&jpeg->trip, canvas, quality, err);
}

OPERATION(pb__jpeg, .size = sizeof(struct jpeg), .random = true, .prepare = prepare,
          .apply = apply);
