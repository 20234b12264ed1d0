/* What the steps that warp as Pillow or torchvision does have in common. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/warp/projection.h"
#include "kernels/warp/warp.h"

#define MAX_DEGREES 1e6

struct warper {
    struct warp_style style;
    bool fills_masks; /* see struct motion */
    int mask_fill;
};

/* proto/ops/warps.proto describes the arguments. */
int warper_init(struct warper *warper, Pb__Interpolation interpolation, const int32_t *fill,
                size_t fill_count, bool tensor, const struct outlook *outlook, struct error *err);

/* The same from a message with `oneof filter { interpolation }`, `fill` and `tensor`. */
#define WARPER_READ(warper, given, fallback, outlook, err)                                     \
    warper_init(warper,                                                                        \
                (given)->filter_case ? (given)->interpolation : PB__INTERPOLATION__##fallback, \
                (given)->fill, (given)->n_fill, (given)->tensor, outlook, err)

/* Moves the pixels, but no targets. */
int warper_paint(const struct warper *warper, struct canvas *canvas, const struct warp_map *map,
                 struct size to, struct error *err);

/* Where a warp has put the targets. It is the context of the functions that move them. */
struct warped {
    const struct warper *warper;
    struct warp_map map;
    struct projection forward; /* if the map is a projection */
    struct size from, to;
};

/* Moves the targets: masks by the map, and the rest by `warp`, whose other members this fills. */
void warper_report(const struct warped *warped, struct canvas *canvas, struct warp warp);

/* Both, for an image that keeps its size. */
int warper_project(const struct warper *warper, struct canvas *canvas, struct projection back,
                   struct error *err);

/* Pillow's Image.rotate(). `center` may be NULL. */
int warper_rotate(const struct warper *warper, struct canvas *canvas, double angle,
                  const double *center, bool expand, struct error *err);

struct center {
    bool given;
    double at[2];
};

int read_center(struct center *center, const double *values, size_t count, struct error *err);
