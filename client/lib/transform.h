/* JSON into the messages of stoker.proto. It goes by their descriptors, so a new operation needs no
 * code here. Values are checked for their type only; the daemon checks their meaning. */
#pragma once

#include "proto/error.h"
#include "proto/wire.h"

/* Fills the transform of `open`, which transform_clear() frees whether or not this succeeds. */
int transform_parse(Pb__OpenStream *open, const char *json, struct error *err);
void transform_clear(Pb__OpenStream *open);
