/* Places are counted down one column after another. A shape is the places at which it changes
 * between outside and inside. */
#include "daemon/targets/shapes.h"

#define FINE 5                /* points to a pixel, on the grid that outlines are traced on */
#define MAX_OUTLINE (1 << 22) /* pixels around a polygon */
#define MAX_WORK (4 * GIB)    /* points traced and pixels drawn for one sample */

struct corner {
    int64_t x, y;
};

struct tracing {
    struct size size;
    struct corner last;
    uint32_t *changes;
    size_t count;
};

static int spend(struct pen *pen, uint64_t work, struct error *err)
{
    if ((pen->work += work) > MAX_WORK)
        return error_set(err, ERROR_SAMPLE, "its shapes are over the limit of 2^32 pixels in all");
    return 0;
}

static void draw_run(struct pen *pen, int64_t start, int64_t end)
{
    struct size size = pen->stencil.size;
    uint16_t ink = pen->ink;
    pen->work += end - start;
    while (start < end) {
        int64_t y = start % size.height, count = MIN(end - start, size.height - y);
        uint16_t *column = pen->stencil.values + y * size.width + start / size.height;
        for (int64_t i = 0; i < count; i++) {
            uint16_t *at = column + i * size.width;
            *at = !pen->paints ? *at | ink : *at == 0 || *at == ink ? ink : CLASSES_MEET;
        }
        start += count;
    }
}

static int64_t area_of(const struct pen *pen)
{
    return (int64_t)pen->stencil.size.width * pen->stencil.size.height;
}

/* Notes a change if the outline has just crossed the middle of a column of pixels. */
static void visit(struct tracing *tracing, struct corner point)
{
    struct corner last = tracing->last;
    tracing->last = point;
    int64_t left = point.x < last.x ? point.x : point.x - 1;
    if (point.x == last.x || left % FINE != FINE / 2 || left / FINE >= tracing->size.width)
        return;
    int64_t row = (MIN(point.y, last.y) + FINE / 2) / FINE, height = tracing->size.height;
    tracing->changes[tracing->count++] =
        (uint32_t)(left / FINE * height + MIN(MAX(row, 0), height));
}

static int64_t length_of(struct corner from, struct corner to)
{
    return MAX(labs(to.x - from.x), labs(to.y - from.y));
}

/* Takes a step at a time along the longer axis. The other is interpolated from the lower end,
 * whichever way the edge is walked. */
static void trace_edge(struct tracing *tracing, struct corner from, struct corner to)
{
    int64_t length = length_of(from, to);
    bool steep = labs(to.x - from.x) < length, backward = steep ? from.y > to.y : from.x > to.x;
    struct corner low = backward ? to : from, high = backward ? from : to;
    double slope = (double)(steep ? high.x - low.x : high.y - low.y) / (double)MAX(length, 1);
    for (int64_t i = 0; i <= length; i++) {
        int64_t step = backward ? length - i : i;
        int64_t other = (int64_t)((double)(steep ? low.x : low.y) + slope * (double)step + 0.5);
        visit(tracing,
              steep ? (struct corner){other, low.y + step} : (struct corner){low.x + step, other});
    }
}

static struct corner corner_of(const int32_t *numbers, size_t count, size_t i)
{
    return (struct corner){numbers[i % count * 2], numbers[i % count * 2 + 1]};
}

static int by_place(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static int draw_polygon(struct pen *pen, const int32_t *numbers, size_t count, struct error *err)
{
    uint64_t outline = 0;
    for (size_t i = 0; i < count; i++)
        outline += length_of(corner_of(numbers, count, i), corner_of(numbers, count, i + 1));
    if (outline > (uint64_t)FINE * MAX_OUTLINE)
        return error_set(err, ERROR_SAMPLE, "a polygon's outline is over the limit of %d pixels",
                         MAX_OUTLINE);
    if (count == 0 || spend(pen, outline + count, err) < 0)
        return count == 0 ? 0 : -1;
    struct arena_mark mark = pen->arena->top;
    struct tracing tracing = {pen->stencil.size, corner_of(numbers, count, 0), NULL, 0};
    if (!(tracing.changes = arena_alloc(pen->arena, (outline + count) * sizeof(uint32_t), err)))
        return -1;
    for (size_t i = 0; i < count; i++)
        trace_edge(&tracing, corner_of(numbers, count, i), corner_of(numbers, count, i + 1));
    qsort(tracing.changes, tracing.count, sizeof(uint32_t), by_place);
    for (size_t i = 0; i < tracing.count; i += 2)
        draw_run(pen, tracing.changes[i],
                 i + 1 < tracing.count ? tracing.changes[i + 1] : area_of(pen));
    arena_rewind(pen->arena, mark);
    return 0;
}

struct runs {
    int64_t end;     /* of those so far, or -1 once one has not fitted */
    int64_t last[2]; /* the latest length outside, and inside */
    uint64_t count;
};

static void add_run(struct pen *pen, struct runs *runs, int64_t length)
{
    if (runs->end < 0 || length < 0 || length > area_of(pen) - runs->end) {
        runs->end = -1;
        return;
    }
    if (runs->count % 2)
        draw_run(pen, runs->end, runs->end + length);
    runs->last[runs->count++ % 2] = length;
    runs->end += length;
}

/* A length is signed groups of 5 bits, and from the fourth on a difference. */
static int unpack_runs(struct pen *pen, struct runs *runs, const char *text, size_t size,
                       struct error *err)
{
    int64_t value = 0;
    int bits = 0;
    for (size_t i = 0; i < size; i++) {
        int64_t code = (unsigned char)text[i] - '0';
        if (code < 0 || code >= 64 || bits > 35)
            return error_set(err, ERROR_SAMPLE, "its compressed run lengths are damaged");
        value += code % 32 << bits;
        bits += 5;
        if (code >= 32)
            continue;
        value -= code / 16 << bits;
        add_run(pen, runs, value + (runs->count > 2 ? runs->last[runs->count % 2] : 0));
        value = bits = 0;
    }
    return 0;
}

static int draw_part(struct pen *pen, struct shape_part part, struct error *err)
{
    const struct annotations *all = pen->annotations;
    bool packed = part.kind == PART_PACKED_RUNS;
    if (annotations_range(part.kind, 0, PART_PACKED_RUNS, err) < 0 ||
        annotations_range(part.first, part.length,
                          packed ? all->header.text_size : all->header.numbers, err) < 0 ||
        spend(pen, (uint64_t)part.length + 1, err) < 0)
        return -1;
    if (part.kind == PART_POLYGON)
        return draw_polygon(pen, all->numbers + part.first, part.length / 2, err);
    struct runs runs = {0};
    if (packed && unpack_runs(pen, &runs, all->text + part.first, part.length, err) < 0)
        return -1;
    for (size_t i = 0; !packed && i < part.length; i++)
        add_run(pen, &runs, all->numbers[part.first + i]);
    if (runs.end != area_of(pen))
        return error_set(err, ERROR_SAMPLE,
                         "its run lengths do not cover the %d x %d pixels exactly",
                         pen->stencil.size.width, pen->stencil.size.height);
    return 0;
}

int pen_draw(struct pen *pen, const struct annotated_object *object, struct error *err)
{
    const struct annotations *all = pen->annotations;
    if (annotations_range(object->first_part, object->parts, all->header.parts, err) < 0)
        return -1;
    for (size_t i = 0; i < object->parts; i++)
        if (draw_part(pen, all->parts[object->first_part + i], err) < 0)
            return -1;
    return 0;
}
