#include "daemon/targets/trail.h"

/* What a motion does to one side of the image. */
struct stretch {
    int from, to;
    int start; /* of the area */
    bool flipped;
};

static int count_up(struct block *line, int count, int32_t step, struct error *err)
{
    block_free(line);
    if (block_alloc(line, count * sizeof(int32_t), err) < 0)
        return -1;
    for (int i = 0; i < count; i++)
        ((int32_t *)line->data)[i] = i * step;
    return 0;
}

static int check_area(struct size size, struct error *err)
{
    if ((int64_t)size.width * size.height > INT32_MAX)
        return error_set(err, ERROR_SAMPLE, "a mask of %d x %d pixels is too large", size.width,
                         size.height);
    return 0;
}

static int straighten(struct trail *trail, struct size size, struct error *err)
{
    trail->size = size;
    if (count_up(&trail->columns, size.width, 1, err) < 0)
        return -1;
    return count_up(&trail->rows, size.height, size.width, err);
}

int trail_init(struct trail *trail, struct size size, int64_t ignore, struct budget *budget,
               struct error *err)
{
    struct block empty = {.budget = budget};
    *trail = (struct trail){.columns = empty, .rows = empty, .table = empty, .ignore = ignore};
    return straighten(trail, size, err);
}

void trail_clear(struct trail *trail)
{
    block_free(&trail->columns);
    block_free(&trail->rows);
    block_free(&trail->table);
}

void trail_row(const struct trail *trail, int y, int32_t *restrict sources)
{
    const int32_t *columns = trail->columns.data, *table = trail->table.data;
    int32_t row = ((const int32_t *)trail->rows.data)[y];
    int width = trail->size.width;
    for (int x = 0; x < width; x++)
        sources[x] = (row | columns[x]) < 0 ? MIN(row, columns[x]) : row + columns[x];
    for (int x = 0; table && x < width; x++)
        sources[x] = sources[x] < 0 ? sources[x] : table[sources[x]];
}

static int find_fill(struct trail *trail, const struct motion *motion, int32_t *source,
                     struct error *err)
{
    int64_t value = motion->fills_masks ? motion->mask_fill : trail->ignore;
    if (trail->fill_count == 0 || trail->fills[trail->fill_count - 1] != value) {
        if (trail->fill_count == MAX_FILLS)
            return error_set(err, ERROR_ARGUMENT, "the fill of masks changes more than %d times",
                             MAX_FILLS);
        trail->fills[trail->fill_count++] = value;
    }
    *source = -trail->fill_count;
    return 0;
}

/* PyTorch and OpenCV both round down, after a division of their own. */
static int nearest(enum library library, int at, struct stretch side)
{
    int source = library == LIBRARY_ALBUMENTATIONS
                     ? (int)(at * (1 / ((double)side.to / side.from)))
                     : (int)((float)at * ((float)side.from / (float)side.to));
    return MIN(source, side.from - 1);
}

/* Negative for the fill. */
static int place_before(const struct motion *motion, int at, struct stretch side)
{
    switch (motion->kind) {
    case MOTION_CROP:
        return pad_source(at + side.start, side.from, PAD_CONSTANT);
    case MOTION_PAD:
        return pad_source(at - side.start, side.from, motion->pad_mode);
    case MOTION_RESIZE:
        return nearest(motion->library, at, side);
    default:
        return side.flipped ? side.from - 1 - at : at;
    }
}

static int move_line(struct block *line, const struct motion *motion, struct stretch side,
                     int32_t fill, struct error *err)
{
    struct block moved = {.budget = line->budget};
    if (block_alloc(&moved, side.to * sizeof(int32_t), err) < 0)
        return -1;
    for (int at = 0; at < side.to; at++) {
        int before = place_before(motion, at, side);
        ((int32_t *)moved.data)[at] = before < 0 ? fill : ((const int32_t *)line->data)[before];
    }
    block_move(line, &moved);
    return 0;
}

static int move_lines(struct trail *trail, const struct motion *motion, int32_t fill,
                      struct error *err)
{
    struct stretch across = {motion->from.width, motion->to.width, motion->area.x,
                             motion->kind == MOTION_FLIP_ACROSS};
    struct stretch down = {motion->from.height, motion->to.height, motion->area.y,
                           motion->kind == MOTION_FLIP_DOWN};
    trail->size = motion->to;
    if (move_line(&trail->columns, motion, across, fill, err) < 0)
        return -1;
    return move_line(&trail->rows, motion, down, fill, err);
}

static bool counts_up(const struct block *line, int count, int32_t step)
{
    for (int i = 0; i < count; i++)
        if (((const int32_t *)line->data)[i] != (int64_t)i * step)
            return false;
    return true;
}

static bool is_straight(const struct trail *trail)
{
    return counts_up(&trail->columns, trail->size.width, 1) &&
           counts_up(&trail->rows, trail->size.height, trail->size.width);
}

static int new_table(struct block *table, struct size size, struct error *err)
{
    return check_area(size, err)
               ?: block_alloc(table, sizeof(int32_t) * size.width * size.height, err);
}

/* Afterwards the table has the source of every pixel, in order. */
static int tabulate(struct trail *trail, struct error *err)
{
    struct block table = {.budget = trail->table.budget};
    if (trail->table.data && is_straight(trail))
        return 0;
    if (new_table(&table, trail->size, err) < 0)
        return -1;
    for (int y = 0; y < trail->size.height; y++)
        trail_row(trail, y, (int32_t *)table.data + (ptrdiff_t)y * trail->size.width);
    block_move(&trail->table, &table);
    return straighten(trail, trail->size, err);
}

static int warp(struct trail *trail, const struct motion *motion, int32_t fill, struct error *err)
{
    struct block table = {.budget = trail->table.budget};
    if ((!is_straight(trail) && tabulate(trail, err) < 0) || new_table(&table, motion->to, err) < 0)
        return -1;
    const int32_t *before = trail->table.data;
    int width = motion->to.width;
    for (int y = 0; y < motion->to.height; y++) {
        int32_t *row = (int32_t *)table.data + (ptrdiff_t)y * width;
        motion->warp.find_sources(motion->warp.context, y, row);
        for (int x = 0; x < width; x++)
            row[x] = row[x] < 0 ? fill : before ? before[row[x]] : row[x];
    }
    block_move(&trail->table, &table);
    return straighten(trail, motion->to, err);
}

static int blank(struct trail *trail, struct rect area, int32_t fill, struct error *err)
{
    if (tabulate(trail, err) < 0)
        return -1;
    for (ptrdiff_t y = area.y; y < area.y + area.height; y++)
        for (int x = area.x; x < area.x + area.width; x++)
            ((int32_t *)trail->table.data)[y * trail->size.width + x] = fill;
    return 0;
}

static void transpose(struct trail *trail)
{
    struct block columns = trail->columns;
    trail->columns = trail->rows;
    trail->rows = columns;
    trail->size = (struct size){trail->size.height, trail->size.width};
}

int trail_follow(struct trail *trail, const struct motion *motion, struct error *err)
{
    int32_t fill;
    if (motion->kind == MOTION_HOLE && !motion->fills_masks)
        return 0;
    if (find_fill(trail, motion, &fill, err) < 0)
        return -1;
    switch (motion->kind) {
    case MOTION_TRANSPOSE:
        transpose(trail);
        return 0;
    case MOTION_WARP:
        return warp(trail, motion, fill, err);
    case MOTION_HOLE:
        return blank(trail, motion->area, fill, err);
    default:
        return move_lines(trail, motion, fill, err);
    }
}
