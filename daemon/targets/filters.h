/* Albumentations' rules for the objects that a step leaves. */
#pragma once

#include "daemon/targets/objects.h"

/* Zeroed, these are the defaults. */
struct box_rules {
    double min_area, min_visibility, min_width, min_height;
    double max_ratio; /* of the sides; 0 for any */
    bool only_at_end;
};

struct keypoint_rules {
    bool keep_invisible, only_at_end;
};

/* Clips the boxes, and removes the objects whose boxes are empty or break a rule. */
void filter_boxes(struct objects *objects, struct size size, const struct box_rules *rules);

/* The pixels that one step has blanked out. */
struct holes {
    struct size size;
    struct block map; /* a byte per pixel, or empty */
};

int holes_add(struct holes *holes, struct size size, struct rect area, struct error *err);

/* Shrinks each box to the whole pixels of it that still show, or removes its object. */
void holes_filter_boxes(const struct holes *holes, struct objects *objects,
                        const struct box_rules *rules);

void holes_hide_keypoints(const struct holes *holes, struct objects *objects);
