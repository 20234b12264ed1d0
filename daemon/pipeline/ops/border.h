/* What the steps that pad have in common. */
#pragma once

#include "daemon/pipeline/ops/op.h"

enum pad_mode border_mode(Pb__PaddingMode mode);

/* 0, 1, 2 or 4 numbers, none below `least`, as torchvision reads `padding`. */
int border_read_sides(struct border *border, const int32_t *values, size_t count, int least,
                      struct error *err);

/* Cuts off the sides that are negative, and then pads the others. */
int border_apply(struct border border, struct canvas *canvas, struct error *err);
