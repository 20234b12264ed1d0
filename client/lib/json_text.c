#include "client/lib/json_text.h"

#include <string.h>

#include "proto/operation.h"

static json_object *parse_once(const char *text, struct error *err)
{
    json_tokener *tokener = json_tokener_new_ex(4 * MAX_NESTING); /* a step in a step takes 3 */
    if (!tokener) {
        error_format(err, ERROR_MEMORY, 0, "out of memory");
        return NULL;
    }
    json_object *value = json_tokener_parse_ex(tokener, text, -1);
    size_t end = json_tokener_get_parse_end(tokener);
    if (value && end < strlen(text))
        json_object_put(TAKE(value));
    if (!value)
        error_format(err, ERROR_ARGUMENT, 0, "not the JSON that was expected (at byte %zu)", end);
    json_tokener_free(tokener);
    return value;
}

static bool same_json(json_object *first, json_object *second)
{
    const char *a = json_object_to_json_string(first), *b = json_object_to_json_string(second);
    return a && b && strcmp(a, b) == 0;
}

/* Twice, because json-c leaves out a member that it has no memory for, without a word. */
json_object *parse_json(const char *text, struct error *err)
{
    AUTO_JSON json_object *first = parse_once(text, err);
    AUTO_JSON json_object *second = parse_once(text, err);
    if (same_json(first, second))
        return TAKE(first);
    error_format(err, ERROR_MEMORY, 0, "out of memory");
    return NULL;
}
