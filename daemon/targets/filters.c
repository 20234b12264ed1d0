#include "daemon/targets/filters.h"

#include <math.h>
#include <string.h>

#define SLIGHT 1e-7

static bool passes(struct box whole, struct box part, const struct box_rules *rules)
{
    double width = part.right - part.left, height = part.bottom - part.top, area = width * height;
    double ratio = MAX(width / (height + SLIGHT), height / (width + SLIGHT));
    /* The library's float32 absorbs its own margin, so a box that is all there passes any share. */
    return area >= MAX(rules->min_area - SLIGHT, SLIGHT) &&
           area >= rules->min_visibility * box_area(whole) && width >= rules->min_width - SLIGHT &&
           height >= rules->min_height - SLIGHT &&
           (rules->max_ratio == 0 || ratio <= rules->max_ratio);
}

void filter_boxes(struct objects *objects, struct size size, const struct box_rules *rules)
{
    EACH_OBJECT (object, objects) {
        struct box part = box_clip(object->box, box_of_size(size));
        object->dropped = !passes(object->box, part, rules);
        object_shrink(object, part);
    }
    objects_sweep(objects);
}

int holes_add(struct holes *holes, struct size size, struct rect area, struct error *err)
{
    if (!holes->map.data) {
        if (block_alloc(&holes->map, (uint64_t)size.width * size.height, err) < 0)
            return -1;
        memset(holes->map.data, 0, holes->map.size);
        holes->size = size;
    }
    for (ptrdiff_t y = area.y; y < area.y + area.height; y++)
        memset((uint8_t *)holes->map.data + y * size.width + area.x, 1, area.width);
    return 0;
}

/* Counts the pixels of `box` that show, and finds the box around them. */
static double find_showing(const struct holes *holes, struct box box, struct box *around)
{
    int64_t count = 0;
    *around = (struct box){box.right, box.bottom, box.left, box.top};
    for (int y = (int)box.top; y < (int)box.bottom; y++) {
        const uint8_t *row = (const uint8_t *)holes->map.data + (ptrdiff_t)y * holes->size.width;
        int left = (int)box.left, right = (int)box.right;
        while (left < right && row[left])
            left++;
        while (left < right && row[right - 1])
            right--;
        for (int x = left; x < right; x++)
            count += !row[x];
        if (left < right)
            *around = (struct box){MIN(around->left, left), MIN(around->top, y),
                                   MAX(around->right, right), y + 1};
    }
    return (double)count;
}

void holes_filter_boxes(const struct holes *holes, struct objects *objects,
                        const struct box_rules *rules)
{
    EACH_OBJECT (object, objects) {
        struct box box = box_clip(object->box, box_of_size(holes->size)), around;
        box = (struct box){floor(box.left), floor(box.top), floor(box.right), floor(box.bottom)};
        double showing = find_showing(holes, box, &around);
        object->dropped = showing == 0 || showing < rules->min_area ||
                          showing / box_area(box) < rules->min_visibility;
        object_shrink(object, around);
    }
    objects_sweep(objects);
}

void holes_hide_keypoints(const struct holes *holes, struct objects *objects)
{
    const uint8_t *map = holes->map.data;
    objects_hide_outside(objects, holes->size);
    EACH_OBJECT (object, objects)
        for (struct keypoint *at = object->points; at < object->points + objects->points; at++)
            if (at->visibility != 0 && map[(ptrdiff_t)at->y * holes->size.width + (ptrdiff_t)at->x])
                at->visibility = 0;
}
