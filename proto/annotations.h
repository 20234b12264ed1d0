/* A dataset's boxes, keypoints and masks, as they travel in a sealed memfd beside its listing.
 * Coordinates are in pixels of the decoded image, whose top left corner is (0, 0).
 *
 * The memfd holds, back to back and in the machine's byte order:
 *
 *   struct annotations_header
 *   struct annotated_sample  samples[samples]               one for each of the listing's
 *   struct annotated_object  objects[objects]
 *   struct shape_part        parts[parts]
 *   float                    keypoints[objects][keypoints][3]   x, y and visibility
 *   int32                    numbers[numbers]
 *   char                     text[text_size]                ended by a NUL
 *
 * A batch of B samples that have N objects left gets these tensors. The first five are in the
 * Ready.
 *
 *   object_counts  int64 [B]          with TARGET_BOXES, TARGET_KEYPOINTS or TARGET_MASKS
 *   objects        int64 [N]          likewise: each one's place among its sample's
 *   boxes          float32 [N, 4]     with TARGET_BOXES
 *   area_scales    float32 [N]        likewise: what each one's area was multiplied by
 *   keypoints      float32 [N, k, 3]  with TARGET_KEYPOINTS
 *   masks          uint8 [n, H, W]    with TARGET_MASKS: one tensor per sample
 *   mask           int64 [B, H, W]    with TARGET_MASK; ragged if the images are */
#pragma once

#include "proto/memfd.h"

#define ANNOTATIONS_MAGIC 0x31414b5453ULL /* "STKA1" */
#define MAX_OBJECTS 65536                 /* of one sample */
#define MAX_KEYPOINTS 4096                /* of one object */
#define MAX_CLASS 65534                   /* that an object paints */
#define PAINTED UINT64_MAX                /* as a mask file */

enum {
    TARGET_BOXES = 1,
    TARGET_KEYPOINTS = 2,
    TARGET_MASKS = 4, /* one for each object */
    TARGET_MASK = 8,  /* a class for each pixel */
    TARGETS_OF_OBJECTS = TARGET_BOXES | TARGET_KEYPOINTS | TARGET_MASKS,
};

struct annotations_header {
    uint64_t magic, targets;
    uint64_t samples, objects, parts, keypoints, numbers, text_size;
    int64_t ignore; /* the class of pixels that have none */
};

struct annotated_sample {
    uint64_t first_object, objects;
    /* Where its name is in the text: absolute, or relative to the root. Or PAINTED: the objects
     * paint their classes on 0, and `ignore` where two different ones meet. */
    uint64_t mask_file;
    uint32_t width, height; /* an image of another size is bad, unless these are 0 */
};

struct annotated_object {
    float box[4];        /* left, top, right, bottom */
    uint64_t first_part; /* its mask is their union */
    uint32_t parts, paint;
};

/* Each is drawn as pycocotools draws it. */
enum part_kind {
    PART_POLYGON, /* numbers: x, y, x, y..., each being (int)(5 * coordinate + 0.5) */
    PART_RUNS,    /* numbers: lengths, outside and inside in turn, down one column after another */
    PART_PACKED_RUNS, /* text: the same, compressed as in COCO's files */
};

struct shape_part {
    uint64_t first;
    uint32_t length, kind;
};

/* Immutable, so any thread may read it. Zeroed, it has no targets. */
struct annotations {
    struct mapping mapping;
    struct annotations_header header;
    const struct annotated_sample *samples;
    const struct annotated_object *objects;
    const struct shape_part *parts;
    const float *keypoints;
    const int32_t *numbers;
    const char *text;
};

/* Takes constant time: whoever uses an entry checks it, with annotations_range(). */
int annotations_map(struct annotations *annotations, int fd, uint64_t samples, struct error *err);
void annotations_unmap(struct annotations *annotations);

/* Fails unless `count` entries from `first` on lie among `total`. */
int annotations_range(uint64_t first, uint64_t count, uint64_t total, struct error *err);
