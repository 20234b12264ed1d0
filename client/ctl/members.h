/* The daemon's status, and the members of it and of other reports. Any member may be absent, since
 * the daemon may be older or the stream another user's, and then reads as "", 0 or an empty list.
 */
#pragma once

#include <string.h>

#include "client/lib/json_text.h"

/* The caller puts it. NULL after a failure. */
json_object *status_fetch(const char *socket, int timeout_ms, struct error *err);

/* `path` is a name, or several with dots between: "memory.limit". NULL if it is absent. */
json_object *member(json_object *object, const char *path);

static inline const char *member_text(json_object *object, const char *path)
{
    return json_object_get_string(member(object, path)) ?: "";
}

static inline int64_t member_count(json_object *object, const char *path)
{
    return json_object_get_int64(member(object, path));
}

static inline double member_number(json_object *object, const char *path)
{
    return json_object_get_double(member(object, path));
}

size_t stream_count(json_object *status);
json_object *stream_at(json_object *status, size_t index);

/* A stream's `limited_by` as a sentence, such as "Limited by the disk.", or "". */
const char *stream_verdict(json_object *stream);
