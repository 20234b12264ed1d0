/* JSON into the messages of stoker.proto. It goes by their descriptors, so a new operation needs no
 * code here. Values are checked for their type only; the daemon checks their meaning. */
#pragma once

#include <json.h>

#include "proto/error.h"
#include "proto/wire.h"

/* Fills the transform of `open`, which transform_clear() frees whether or not this succeeds. */
int transform_parse(Pb__OpenStream *open, const char *json, struct error *err);
void transform_clear(Pb__OpenStream *open);

/* One whole JSON text. JSON's null gives NULL too, with an error. */
json_object *parse_json(const char *text, struct error *err);

static inline void put_json(json_object **object)
{
    json_object_put(*object);
}

#define AUTO_JSON __attribute__((cleanup(put_json)))
