#include "daemon/targets/masks.h"

#include "daemon/targets/mask_file.h"

#define AT_ONCE 8 /* objects, each a bit of the stencil */

struct gathering {
    const struct trail *trail;
    struct pen pen;
    int32_t *sources; /* of one row */
};

static size_t area_of(struct size size)
{
    return (size_t)size.width * size.height;
}

static int begin(struct gathering *gathering, const struct targets *targets, struct arena *arena,
                 struct error *err)
{
    *gathering = (struct gathering){
        .trail = &targets->trail,
        .pen = {.annotations = targets->annotations,
                .arena = arena,
                .stencil.size = targets->original},
    };
    gathering->pen.stencil.values =
        arena_alloc(arena, area_of(targets->original) * sizeof(uint16_t), err);
    if (!gathering->pen.stencil.values)
        return -1;
    gathering->sources = arena_alloc(arena, targets->size.width * sizeof(int32_t), err);
    return gathering->sources ? 0 : -1;
}

static void wipe(const struct stencil *stencil)
{
    memset(stencil->values, 0, area_of(stencil->size) * sizeof(uint16_t));
}

static int draw(struct pen *pen, const struct targets *targets, uint32_t place, struct error *err)
{
    const struct annotated_object *object =
        &targets->annotations->objects[targets->sample->first_object + place];
    if (pen->paints) {
        if (annotations_range(object->paint, 0, MAX_CLASS, err) < 0)
            return -1;
        pen->ink = object->paint;
    }
    return pen_draw(pen, object, err) < 0 ? error_context(err, "the mask of object %u", place) : 0;
}

static void gather_bits(const struct gathering *gathering, int y, uint8_t *restrict bits)
{
    const uint16_t *values = gathering->pen.stencil.values;
    const int32_t *sources = gathering->sources;
    trail_row(gathering->trail, y, gathering->sources);
    for (int x = 0, width = gathering->trail->size.width; x < width; x++)
        bits[x] = sources[x] < 0 ? 0 : (uint8_t)values[sources[x]];
}

static void pick_bit(const uint8_t *bits, int width, uint8_t bit, uint8_t *restrict out)
{
    for (int x = 0; x < width; x++)
        out[x] = (bits[x] & bit) != 0;
}

int masks_of_objects(const struct targets *targets, struct arena *arena, uint8_t *out,
                     struct error *err)
{
    struct gathering gathering;
    const struct objects *objects = &targets->objects;
    struct size size = targets->size;
    uint8_t *bits = arena_alloc(arena, size.width, err);
    if (!bits || begin(&gathering, targets, arena, err) < 0)
        return -1;
    for (size_t first = 0; first < objects->count; first += AT_ONCE) {
        size_t count = MIN(objects->count - first, AT_ONCE);
        wipe(&gathering.pen.stencil);
        for (size_t i = 0; i < count; i++) {
            gathering.pen.ink = 1 << i;
            if (draw(&gathering.pen, targets, object_at(objects, first + i)->place, err) < 0)
                return -1;
        }
        for (int y = 0; y < size.height; y++) {
            if (!trail_row_repeats(gathering.trail, y))
                gather_bits(&gathering, y, bits);
            for (size_t i = 0; i < count; i++)
                pick_bit(bits, size.width, 1 << i,
                         out + ((first + i) * size.height + y) * size.width);
        }
    }
    return 0;
}

static int paint(struct pen *pen, const struct targets *targets, struct error *err)
{
    pen->paints = true;
    wipe(&pen->stencil);
    for (uint32_t place = 0; place < targets->sample->objects; place++)
        if (draw(pen, targets, place, err) < 0)
            return -1;
    return 0;
}

static void gather_classes(const struct gathering *gathering, int y, int64_t *restrict out)
{
    const struct trail *trail = gathering->trail;
    const uint16_t *values = gathering->pen.stencil.values;
    const int32_t *sources = gathering->sources;
    int64_t meeting = gathering->pen.paints ? trail->ignore : CLASSES_MEET;
    trail_row(trail, y, gathering->sources);
    for (int x = 0, width = trail->size.width; x < width; x++) {
        int32_t at = sources[x];
        out[x] = at < 0 ? trail->fills[-1 - at] : values[at] == CLASSES_MEET ? meeting : values[at];
    }
}

int mask_of_classes(const struct targets *targets, const struct source *source,
                    struct worker *worker, int64_t *out, struct error *err)
{
    struct gathering gathering;
    const struct annotations *all = targets->annotations;
    uint64_t file = targets->sample->mask_file;
    if (begin(&gathering, targets, &worker->arena, err) < 0)
        return -1;
    if (file == PAINTED
            ? paint(&gathering.pen, targets, err) < 0
            : annotations_range(file, 1, all->header.text_size, err) < 0 ||
                  mask_file_read(source, worker, all->text + file, &gathering.pen.stencil, err) < 0)
        return -1;
    int width = targets->size.width;
    for (int y = 0; y < targets->size.height; y++, out += width) {
        if (trail_row_repeats(gathering.trail, y))
            memcpy(out, out - width, width * sizeof(*out));
        else
            gather_classes(&gathering, y, out);
    }
    return 0;
}
