#include "daemon/pipeline/offload/recording.h"

#include <assert.h>

#include "daemon/codec/indexed.h"

/* One block does an image's steps, while the rest of the batch and other streams' uploads wait. */
#define MOST_WORK (1 << 27)

_Static_assert((int)GPU_BGR == COLOR_BGR && (int)GPU_GRAY == COLOR_GRAY, "they are cast");

static int no_room(struct recording *recording, struct error *err)
{
    recording->script->full = true;
    return error_set(err, ERROR_MEMORY, "there is no room for it on the GPU");
}

/* With room for its patches. */
static int attach(struct canvas *canvas, struct recording from, struct error *err)
{
    size_t patches = from.script->program->needs.patches * sizeof(struct gpu_patch);
    struct recording *recording = arena_alloc(canvas->arena, sizeof(from) + patches, err);
    if (!recording)
        return -1;
    *recording = from;
    recording->patches = (struct gpu_patch *)(recording + 1);
    for (unsigned i = 0; i < from.patch_count; i++)
        recording->patches[i] = from.patches[i];
    canvas->recording = recording;
    return 0;
}

int recording_begin(struct canvas *canvas, struct script *script, struct error *err)
{
    canvas->on_gpu = script->route != ROUTE_NO_ROOM;
    struct canvas *undecoded = arena_alloc(canvas->arena, sizeof(*undecoded), err);
    if (!undecoded)
        return -1;
    return attach(canvas, (struct recording){.script = script, .undecoded = undecoded}, err);
}

int recording_fork(struct canvas *fork, struct error *err)
{
    struct recording copy = *fork->recording;
    copy.own = copy.spare = (struct gpu_sheet){0};
    copy.last_step = 0;
    return attach(fork, copy, err);
}

static int store_levels(struct canvas *canvas, uint32_t place, struct error *err)
{
    struct store levels;
    store_init(&levels, PIXEL_UINT8, LAYOUT_NCHW, NULL, false);
    return canvas_store(canvas, &levels, program_at(canvas->recording->script->program, place),
                        err);
}

int recording_end(struct canvas *canvas, struct error *err)
{
    const struct recording *recording = canvas->recording;
    if (recording->script->route != ROUTE_JOINED)
        return 0;
    return store_levels(recording->undecoded, recording->undecoded_place, err);
}

void recording_follow(struct recording *recording, const struct motion *motion)
{
    for (unsigned i = 0; i < recording->patch_count; i++) {
        struct gpu_patch *patch = &recording->patches[i];
        if (motion->kind == MOTION_FLIP_ACROSS) {
            patch->x = motion->from.width - 1 - patch->x;
            patch->right = -patch->right;
        } else if (motion->kind == MOTION_FLIP_DOWN) {
            patch->y = motion->from.height - 1 - patch->y;
            patch->down = -patch->down;
        } else if (motion->kind == MOTION_CROP) {
            patch->x -= motion->area.x;
            patch->y -= motion->area.y;
        }
    }
}

void record_patch(struct canvas *canvas, struct gpu_patch patch)
{
    struct recording *recording = canvas->recording;
    assert(recording->patch_count < recording->script->program->needs.patches);
    recording->patches[recording->patch_count++] = patch;
}

uint32_t record_data(struct canvas *canvas, const void *data, size_t size)
{
    return script_copy(canvas->recording->script, data, size);
}

static uint32_t find_spare(struct recording *recording, uint64_t size)
{
    if (recording->spare.size < size)
        recording->spare = (struct gpu_sheet){script_scratch(recording->script, size), size};
    return recording->spare.place;
}

/* An image in the spare sheet, which becomes the own one. Its origin is 0 if there is no room. */
static struct gpu_image new_image(struct recording *recording, int width, int height)
{
    uint32_t place = find_spare(recording, (uint64_t)3 * width * height);
    struct gpu_sheet old = recording->own;
    recording->own = recording->spare;
    recording->spare = old;
    return place ? gpu_image_packed(place, width, height, 3) : (struct gpu_image){0};
}

/* The first of its kind after the stage that has made the image. */
static bool enter_stage(struct recording *recording, enum stage stage)
{
    while (stage <= recording->stage)
        stage += 2;
    recording->stage = stage;
    recording->last_step = 0;
    return stage < STAGE_FINISH;
}

static bool gpu_can_decode(const struct canvas *canvas)
{
    const struct decoder *decoder = canvas->decoder;
    return decoder->path == PATH_INDEXED && decoder->orientation <= 1 && !canvas_halvings(canvas);
}

static int decode_on_cpu(struct canvas *canvas, struct error *err)
{
    struct recording *recording = canvas->recording;
    struct size size = canvas_size(canvas);
    uint64_t bytes = (uint64_t)3 * size.width * size.height;
    uint32_t place = recording->undecoded_place = script_upload_decoded(recording->script, bytes);
    if (!place)
        return no_room(recording, err);
    recording->script->route = ROUTE_JOINED;
    *recording->undecoded = *canvas;
    recording->image = gpu_image_packed(place, size.width, size.height, 3);
    recording->own = (struct gpu_sheet){place, bytes};
    canvas->decoder = NULL;
    canvas_reset(canvas, size.width, size.height);
    return 0;
}

static int decode_on_gpu(struct canvas *canvas, struct rect area, struct error *err)
{
    struct recording *recording = canvas->recording;
    struct decoder *decoder = TAKE(canvas->decoder);
    struct jpeg_source source;
    if (indexed_source(decoder, area, &source, err) < 0)
        return -1;
    if (!script_decode(recording->script, &source, area, (enum gpu_color)decoder->options.color,
                       &recording->image))
        return no_room(recording, err);
    if (recording->image.plane)
        recording->own = (struct gpu_sheet){recording->image.origin, 3ULL * recording->image.plane};
    recording->stage = STAGE_CONVERT;
    return 0;
}

/* Leaves as the image just what the description's window depends on. */
static int take_footprint(struct canvas *canvas, struct error *err)
{
    if (canvas->decoder && !gpu_can_decode(canvas))
        return decode_on_cpu(canvas, err);
    struct rect area = geometry_footprint(&canvas->geometry);
    area.x += canvas->left;
    area.y += canvas->top;
    if (canvas->decoder)
        return decode_on_gpu(canvas, area, err);
    canvas->recording->image = gpu_image_part(canvas->recording->image, area);
    return 0;
}

static struct gpu_axis place_axis(struct script *script, struct axis axis)
{
    int most = axis_most_taps(&axis);
    return (struct gpu_axis){
        .axis = axis,
        .origin = axis_footprint(&axis).start,
        .bits = axis_weight_bits(&axis),
        .table = script_scratch(script, (2 + (uint64_t)most) * axis.count * sizeof(int32_t)),
    };
}

/* Into the batch if the output has a store. */
static int resize(struct canvas *canvas, struct gpu_output output, struct error *err)
{
    struct recording *recording = canvas->recording;
    const struct geometry *geometry = &canvas->geometry;
    struct size size = canvas_size(canvas);
    struct gpu_render job = {.across = place_axis(recording->script, geometry_across(geometry)),
                             .down = place_axis(recording->script, geometry_down(geometry)),
                             .down_first = geometry_down_first(geometry),
                             .in = recording->image,
                             .output = output};
    job.down.axis.reverse = geometry->flip_y;
    if (!output.store)
        recording->image = job.out = new_image(recording, size.width, size.height);
    uint32_t command = script_copy(recording->script, &job, sizeof(job));
    if (!command || !enter_stage(recording, STAGE_RENDER))
        return no_room(recording, err);
    script_add_task(recording->script, STAGE_WEIGH, command,
                    divide_up(size.width + size.height, THREADS_weigh));
    script_add_task(recording->script, recording->stage, command,
                    divide_up(size.width, RENDER_TILE) * divide_up(size.height, RENDER_TILE));
    return 0;
}

static struct gpu_image flipped(struct gpu_image image, const struct geometry *geometry)
{
    image = gpu_image_part(image, (struct rect){geometry->flip_x ? image.width - 1 : 0,
                                                geometry->flip_y ? image.height - 1 : 0,
                                                image.width, image.height});
    image.step = geometry->flip_x ? -image.step : image.step;
    image.stride = geometry->flip_y ? -image.stride : image.stride;
    return image;
}

/* Returns 1 if it could write to the output, which may be none, on the way. */
static int flatten(struct canvas *canvas, struct gpu_output output, struct error *err)
{
    if (take_footprint(canvas, err) < 0)
        return -1;
    bool resizes = geometry_resizes(&canvas->geometry);
    if (resizes && resize(canvas, output, err) < 0)
        return -1;
    if (!resizes)
        canvas->recording->image = flipped(canvas->recording->image, &canvas->geometry);
    canvas_reset(canvas, canvas_size(canvas).width, canvas_size(canvas).height);
    return resizes && output.store;
}

int recording_flatten(struct canvas *canvas, struct error *err)
{
    return flatten(canvas, (struct gpu_output){0}, err);
}

/* Roughly, the pixels that it reads. */
static uint64_t work_of(const struct gpu_step *step)
{
    uint64_t each = step->kind == STEP_WARP ? 16 : step->kind == STEP_SHARPNESS ? 9 : 2;
    if (step->kind == STEP_BOX_BLUR)
        each = 2ULL * BOX_PASSES * (2 * step->box.radius + 3);
    if (step->kind == STEP_GAUSSIAN_BLUR)
        each = 2ULL * (step->gaussian[0].radius + step->gaussian[1].radius + 1);
    return each * step->out.width * step->out.height;
}

static int append(struct canvas *canvas, const struct gpu_step *step, struct error *err)
{
    struct recording *recording = canvas->recording;
    struct script *script = recording->script;
    uint32_t place = script_copy(script, step, sizeof(*step));
    if (!place || (recording->work += work_of(step)) > MOST_WORK ||
        (int64_t)step->in.width * step->in.height > ADJUST_MOST_PIXELS)
        return no_room(recording, err);
    if (recording->last_step)
        ((struct gpu_step *)program_at(script->program, recording->last_step))->next = place;
    else if (enter_stage(recording, STAGE_ADJUST))
        script_add_task(script, recording->stage, place, 1);
    else
        return no_room(recording, err);
    recording->last_step = place;
    recording->image = step->out;
    canvas_reset(canvas, step->out.width, step->out.height);
    return 0;
}

int record_step(struct canvas *canvas, struct gpu_step step, struct error *err)
{
    struct recording *recording = canvas->recording;
    if (recording_flatten(canvas, err) < 0)
        return -1;
    struct gpu_image in = step.in = recording->image;
    step.out = recording->own.place ? in : new_image(recording, in.width, in.height);
    uint64_t depth = step.kind == STEP_BOX_BLUR ? 3 : step.kind == STEP_GAUSSIAN_BLUR ? 4 : 0;
    step.spare = find_spare(recording, depth * in.width * in.height);
    return append(canvas, &step, err);
}

int record_new_image(struct canvas *canvas, struct gpu_step step, int64_t width, int64_t height,
                     struct error *err)
{
    if (canvas_check_size(width, height, err) < 0 || recording_flatten(canvas, err) < 0)
        return -1;
    step.in = canvas->recording->image;
    step.out = new_image(canvas->recording, (int)width, (int)height);
    return append(canvas, &step, err);
}

int record_border(struct canvas *canvas, const struct border *border, struct error *err)
{
    struct size size = canvas_size(canvas);
    struct gpu_step step = {STEP_PAD, .pad = {border->left, border->top, border->mode}};
    memcpy(step.fill, border->fill, sizeof(step.fill));
    return record_new_image(canvas, step, (int64_t)size.width + border->left + border->right,
                            (int64_t)size.height + border->top + border->bottom, err);
}

static int upload_levels(struct canvas *canvas, struct error *err)
{
    struct size size = canvas_size(canvas);
    uint32_t place = script_upload(canvas->recording->script, 3ULL * size.width * size.height);
    canvas->recording->image = gpu_image_packed(place, size.width, size.height, 3);
    return store_levels(canvas, place, err);
}

int record_store(struct canvas *canvas, struct gpu_output output, const struct mix *mix,
                 struct error *err)
{
    struct recording *recording = canvas->recording;
    struct script *script = recording->script;
    struct gpu_output direct = mix || recording->patch_count ? (struct gpu_output){0} : output;
    int stored = canvas->on_gpu ? flatten(canvas, direct, err) : upload_levels(canvas, err);
    if (stored)
        return MIN(stored, 0);
    struct gpu_finish job = {
        .in = recording->image,
        .output = output,
        .patches = script_copy(script, recording->patches,
                               recording->patch_count * sizeof(struct gpu_patch)),
        .patch_count = recording->patch_count,
        .mix = mix ? *mix : (struct mix){.kind = MIX_NONE},
    };
    if (!(script->finish = script_copy(script, &job, sizeof(job))))
        return no_room(recording, err);
    script_add_task(script, STAGE_FINISH, script->finish, divide_up(job.in.height, FINISH_ROWS));
    return 0;
}
