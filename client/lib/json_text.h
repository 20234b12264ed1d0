/* Reading JSON with json-c, which does not report a lack of memory by itself. */
#pragma once

#include <json.h>

#include "proto/error.h"

/* One whole JSON text. JSON's null gives NULL too, with an error. */
json_object *parse_json(const char *text, struct error *err);

static inline void put_json(json_object **object)
{
    json_object_put(*object);
}

#define AUTO_JSON __attribute__((cleanup(put_json)))
