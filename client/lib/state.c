#include "client/lib/state.h"

#include <inttypes.h>
#include <stdio.h>

#include "client/lib/json_text.h"

#define STATE_VERSION 1

void state_write(char text[STATE_SIZE], const struct cursor *cursor, const char *fingerprint)
{
    snprintf(text, STATE_SIZE,
             "{\"version\": %d, \"fingerprint\": \"%s\", \"samples\": %" PRIu64
             ", \"labels\": %" PRIu32 ", \"seed\": %" PRIu64 ", \"epoch\": %" PRIu64
             ", \"position\": %" PRIu64 "}",
             STATE_VERSION, fingerprint, cursor->size, cursor->labels, cursor->seed,
             cursor->saved.epoch, cursor->saved.position);
}

static int read_number(json_object *state, const char *name, uint64_t most, uint64_t *number,
                       struct error *err)
{
    json_object *value;
    if (!json_object_object_get_ex(state, name, &value))
        return error_set(err, ERROR_ARGUMENT, "it has no \"%s\"", name);
    *number = json_object_get_uint64(value);
    if (!json_object_is_type(value, json_type_int) || json_object_get_int64(value) < 0 ||
        *number > most)
        return error_set(err, ERROR_ARGUMENT,
                         "its \"%s\" must be a whole number from 0 to %" PRIu64 ", not %s", name,
                         most, json_object_to_json_string(value));
    return 0;
}

/* A fingerprint shows only that something differs. The state's other figures may tell what. */
static int explain_change(json_object *state, const struct cursor *cursor, struct error *err)
{
    uint64_t samples, labels;
    if (read_number(state, "samples", UINT64_MAX, &samples, err) < 0 ||
        read_number(state, "labels", UINT32_MAX, &labels, err) < 0)
        error_format(err, ERROR_ARGUMENT, 0, "files were added, removed, renamed or relabelled");
    else if (samples != cursor->size)
        error_format(err, ERROR_ARGUMENT, 0, "it had %" PRIu64 " samples, and now has %" PRIu64,
                     samples, cursor->size);
    else if (labels != cursor->labels)
        error_format(err, ERROR_ARGUMENT, 0,
                     "it still has %" PRIu64
                     " samples, but their labels differ or are in another order",
                     samples);
    else
        error_format(err, ERROR_ARGUMENT, 0,
                     "it still has %" PRIu64
                     " samples with the same labels, but some were renamed, moved or exchanged",
                     samples);
    return error_context(err, "it is of another dataset, or the dataset has changed");
}

static int check_origin(json_object *state, const struct cursor *cursor, const char *fingerprint,
                        struct error *err)
{
    uint64_t version;
    if (read_number(state, "version", UINT64_MAX, &version, err) < 0)
        return -1;
    if (version != STATE_VERSION)
        return error_set(err, ERROR_ARGUMENT,
                         "its format version is %" PRIu64 ", and Stoker %s reads version %d",
                         version, STOKER_RELEASE, STATE_VERSION);
    const char *saved = json_object_get_string(json_object_object_get(state, "fingerprint"));
    if (!saved)
        return error_set(err, ERROR_ARGUMENT, "it has no \"fingerprint\"");
    return strcmp(saved, fingerprint) == 0 ? 0 : explain_change(state, cursor, err);
}

int state_read(const char *text, struct cursor *cursor, const char *fingerprint, struct error *err)
{
    uint64_t seed;
    struct place place;
    AUTO_JSON json_object *state = parse_json(text, err);
    if (!state || check_origin(state, cursor, fingerprint, err) < 0 ||
        read_number(state, "seed", UINT64_MAX, &seed, err) < 0 ||
        read_number(state, "epoch", MAX_EPOCH, &place.epoch, err) < 0 ||
        read_number(state, "position", MAX_POSITION, &place.position, err) < 0)
        return error_context(err, "cannot load the saved state");
    cursor_restore(cursor, seed, place);
    return 0;
}
