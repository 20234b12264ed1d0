/* A canvas in a batch that the GPU finishes. Steps draw their parameters as always, but while
 * `on_gpu` is set they write commands in place of pixels. When a call here finds no room, it fails
 * with the script `full`, and the sample starts again with its levels made by the CPU.
 * On the worker that has the canvas. */
#pragma once

#include "daemon/gpu/program.h"
#include "daemon/pipeline/canvas.h"

struct gpu_sheet {
    uint32_t place;
    uint64_t size;
};

struct recording {
    struct script *script;
    struct gpu_image image; /* takes the place of the canvas's `pixels` */
    struct gpu_sheet own, spare;
    enum stage stage;   /* after which the image is there */
    uint32_t last_step; /* of the list that further steps can join, or 0 */
    uint64_t work;      /* of all steps so far */

    struct gpu_patch *patches; /* of values, in the order of their making */
    unsigned patch_count;

    /* A file that the GPU cannot decode is left until the rest has found room. */
    struct canvas *undecoded;
    uint32_t undecoded_place;
};

/* For a new canvas. */
int recording_begin(struct canvas *canvas, struct script *script, struct error *err);

/* On that canvas, once all of its views have been stored. */
int recording_end(struct canvas *canvas, struct error *err);

/* ---- For the canvas ---- */

/* Has the image made that the description stands for, and starts a new description on it. */
int recording_flatten(struct canvas *canvas, struct error *err);
int recording_fork(struct canvas *fork, struct error *err);
void recording_follow(struct recording *recording, const struct motion *motion);
int record_border(struct canvas *canvas, const struct border *border, struct error *err);

/* ---- For a step ---- */

/* These fill in the step's images. The second is for one whose `in` and `out` differ. */
int record_step(struct canvas *canvas, struct gpu_step step, struct error *err);
int record_new_image(struct canvas *canvas, struct gpu_step step, int64_t width, int64_t height,
                     struct error *err);

/* A place for a step's data, or 0, after which the step fails. */
uint32_t record_data(struct canvas *canvas, const void *data, size_t size);

/* Erases values. This is recorded whether or not the levels are. */
void record_patch(struct canvas *canvas, struct gpu_patch patch);

/* ---- For the plan ---- */

/* Takes the place of canvas_store(). `mix` may be NULL. */
int record_store(struct canvas *canvas, struct gpu_output output, const struct mix *mix,
                 struct error *err);
