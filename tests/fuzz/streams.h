/* Reads a script as what a client sends to open a stream. It goes by the messages' descriptors, so
 * a new operation or field needs no code here, and a changed byte changes one value. */
#pragma once

#include "proto/annotations.h"
#include "proto/wire.h"
#include "tests/fuzz/script.h"

/* The first byte of an input of protocol_fuzz, modulo 8. Any other is a script. */
#define RAW_FRAMES 0

#define SCENE_BYTES 8

/* What the transform runs on. */
struct scene {
    int width, height;
    int kind;         /* of image */
    unsigned targets; /* or 0 */
    uint32_t seed;
};

/* Takes SCENE_BYTES, the first of which is the targets. Fills the options of `open`. */
struct scene take_scene(struct input *script, Pb__OpenStream *open);

/* Takes the number of steps less 1, and for each its place in `operation_messages` and its fields.
 * Returns JSON to free(). */
char *take_transform(struct input *script);

/* Of every kind, for `samples` equal images, and damaged as the rest of the script says. Returns a
 * sealed memfd. They name no file. */
int take_annotations(struct input *script, const struct scene *scene, uint64_t samples);
