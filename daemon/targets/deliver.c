#include "daemon/targets/deliver.h"

#include "daemon/targets/masks.h"

struct delivery {
    const struct targets *targets;
    const struct target_outputs *numbers;
    const struct pieces *pieces;
    int64_t count; /* of objects */
};

static int write_places(const struct delivery *delivery, struct error *err)
{
    int64_t *count =
        pieces_claim(delivery->pieces, delivery->numbers->counts, (struct shape){1, {1}}, err);
    int64_t *places = pieces_claim(delivery->pieces, delivery->numbers->objects,
                                   (struct shape){1, {delivery->count}}, err);
    if (!count || !places)
        return -1;
    *count = delivery->count;
    EACH_OBJECT (object, &delivery->targets->objects)
        *places++ = object->place;
    return 0;
}

static void write_box(const struct targets *targets, struct box box, float *out)
{
    double values[] = {box.left, box.top, box.right, box.bottom};
    const int sides[] = {targets->size.width, targets->size.height};
    for (int i = 0; i < 2 && targets->format != BOX_CORNERS; i++) {
        values[i + 2] -= values[i];
        values[i] += targets->format == BOX_MIDDLE_AND_SIZE ? values[i + 2] / 2 : 0;
    }
    for (int i = 0; i < 4; i++)
        out[i] = (float)(targets->relative ? values[i] / sides[i % 2] : values[i]);
}

static int write_boxes(const struct delivery *delivery, struct error *err)
{
    float *boxes = pieces_claim(delivery->pieces, delivery->numbers->boxes,
                                (struct shape){2, {delivery->count, 4}}, err);
    float *scales = pieces_claim(delivery->pieces, delivery->numbers->area_scales,
                                 (struct shape){1, {delivery->count}}, err);
    if (!boxes || !scales)
        return -1;
    EACH_OBJECT (object, &delivery->targets->objects) {
        write_box(delivery->targets, object->box, boxes);
        boxes += 4;
        *scales++ = (float)object->area_scale;
    }
    return 0;
}

static int write_keypoints(const struct delivery *delivery, struct error *err)
{
    const struct objects *objects = &delivery->targets->objects;
    struct shape shape = {3, {delivery->count, (int64_t)objects->points, 3}};
    float *out = pieces_claim(delivery->pieces, delivery->numbers->keypoints, shape, err);
    if (!out)
        return -1;
    EACH_OBJECT (object, objects) {
        for (size_t k = 0; k < objects->points; k++) {
            *out++ = (float)object->points[k].x;
            *out++ = (float)object->points[k].y;
            *out++ = object->points[k].visibility;
        }
    }
    return 0;
}

static int write_masks(const struct delivery *delivery, struct arena *arena, struct error *err)
{
    struct size size = delivery->targets->size;
    struct shape shape = {3, {delivery->count, size.height, size.width}};
    uint8_t *out = pieces_claim(delivery->pieces, delivery->numbers->masks, shape, err);
    return out ? masks_of_objects(delivery->targets, arena, out, err) : -1;
}

static int write_mask(const struct delivery *delivery, const struct source *source,
                      struct worker *worker, struct error *err)
{
    struct size size = delivery->targets->size;
    struct shape shape = {2, {size.height, size.width}};
    int64_t *out = pieces_claim(delivery->pieces, delivery->numbers->mask, shape, err);
    return out ? mask_of_classes(delivery->targets, source, worker, out, err) : -1;
}

static int write_all(const struct targets *targets, const struct source *source,
                     struct worker *worker, const struct pieces *pieces, struct error *err)
{
    struct delivery delivery = {targets, &source->plan.targets, pieces,
                                (int64_t)targets->objects.count};
    if ((targets_have(targets, TARGETS_OF_OBJECTS) && write_places(&delivery, err) < 0) ||
        (targets_have(targets, TARGET_BOXES) && write_boxes(&delivery, err) < 0) ||
        (targets_have(targets, TARGET_KEYPOINTS) && write_keypoints(&delivery, err) < 0) ||
        (targets_have(targets, TARGET_MASKS) && write_masks(&delivery, &worker->arena, err) < 0))
        return -1;
    return targets_have(targets, TARGET_MASK) ? write_mask(&delivery, source, worker, err) : 0;
}

int deliver_with_targets(const struct source *source, struct worker *worker,
                         const struct sample *sample, struct canvas *canvas, struct error *err)
{
    __attribute__((cleanup(targets_clear))) struct targets targets;
    const struct pieces *pieces = canvas->pieces;
    struct decoder *decoder = canvas->decoder;
    canvas->follower = &targets.follower;
    struct arena_mark mark = worker->arena.top;
    if (targets_begin(&targets, &source->annotations, sample->index, canvas->original,
                      pieces->allowance->budget, err) < 0 ||
        plan_run(&source->plan, canvas, 0, &sample->draws, err) < 0 ||
        targets_end(&targets, err) < 0)
        return -1;
    if (decoder)
        decoder_close(decoder);
    arena_rewind(&worker->arena, mark); /* the masks can have the image's memory */
    return write_all(&targets, source, worker, pieces, err);
}
