/* Builds the JSON that the daemon reports. */
#pragma once

#include <errno.h>
#include <json.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "proto/text.h"

/* Without memory a member is left out. */
static inline json_object *add(json_object *object, const char *name, json_object *value)
{
    if (object && json_object_object_add(object, name, value) == 0)
        return value;
    json_object_put(value);
    return NULL;
}

static inline void add_count(json_object *object, const char *name, uint64_t count)
{
    add(object, name, json_object_new_int64((int64_t)count));
}

static inline void add_seconds(json_object *object, const char *name, double seconds)
{
    char text[32];
    snprintf(text, sizeof(text), "%.3f", seconds);
    add(object, name, json_object_new_double_s(seconds, text));
}

static inline void add_text(json_object *object, const char *name, const char *text)
{
    char safe[PATH_MAX];
    add(object, name, json_object_new_string(printable(safe, sizeof(safe), text)));
}

static inline void append(json_object *array, json_object *value)
{
    if (!array || json_object_array_add(array, value) != 0)
        json_object_put(value);
}

/* Frees the object. NULL without memory. */
static inline char *into_text(json_object *object)
{
    const int flags =
        JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    errno = 0; /* json-c leaves out what it has no memory for */
    const char *text = object ? json_object_to_json_string_ext(object, flags) : NULL;
    char *copy = text && errno != ENOMEM ? strdup(text) : NULL;
    json_object_put(object);
    return copy;
}
