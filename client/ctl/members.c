#include "client/ctl/members.h"

#include <stdio.h>

#include "client/ctl/verbs.h"
#include "client/stoker.h"

json_object *status_fetch(const char *socket, int timeout_ms, struct error *err)
{
    AUTO_FREE char *json = NULL;
    stoker_status result = stoker_daemon_status(socket, timeout_ms, &json);
    if (result < 0) {
        error_from_library(err, result);
        return NULL;
    }
    json_object *status = parse_json(json, err);
    if (!status)
        error_prepend(err, "the daemon's status");
    return status;
}

json_object *member(json_object *object, const char *path)
{
    for (const char *dot; (dot = strchr(path, '.')); path = dot + 1) {
        char name[64];
        snprintf(name, sizeof(name), "%.*s", (int)(dot - path), path);
        object = json_object_object_get(object, name);
    }
    return json_object_object_get(object, path);
}

size_t stream_count(json_object *status)
{
    json_object *streams = member(status, "streams");
    return json_object_is_type(streams, json_type_array) ? json_object_array_length(streams) : 0;
}

json_object *stream_at(json_object *status, size_t index)
{
    return json_object_array_get_idx(member(status, "streams"), index);
}

const char *stream_verdict(json_object *stream)
{
    static const char *const sentences[][2] = {
        {"trainer", "Limited by the trainer."},
        {"cpus", "Limited by the CPUs."},
        {"disk", "Limited by the disk."},
        {"gpu", "Limited by the GPU."},
        {"idle", "Idle."},
    };
    for (size_t i = 0; i < COUNT_OF(sentences); i++)
        if (strcmp(member_text(stream, "limited_by"), sentences[i][0]) == 0)
            return sentences[i][1];
    return "";
}
