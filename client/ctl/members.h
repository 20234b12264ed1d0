/* Members of the daemon's status. One that an older daemon lacks reads as "" or 0. */
#pragma once

#include "client/lib/transform.h"

static inline const char *member_text(json_object *object, const char *name)
{
    return json_object_get_string(json_object_object_get(object, name)) ?: "";
}

static inline int64_t member_count(json_object *object, const char *name)
{
    return json_object_get_int64(json_object_object_get(object, name));
}
