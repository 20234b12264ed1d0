#include "daemon/pipeline/sequence.h"

#include "daemon/pipeline/known.h"
#include "daemon/pipeline/mixing.h"
#include "proto/operation.h"

#define AUTO_MESSAGE __attribute__((cleanup(free_message)))

static void free_message(ProtobufCMessage **message)
{
    protobuf_c_message_free_unpacked(*message, NULL);
}

static int unpack(const Pb__Operation *operation, const struct op_type **type,
                  ProtobufCMessage **message, struct error *err)
{
    if (!(*type = op_find(operation_find(operation->name))))
        return error_set(err, ERROR_UNSUPPORTED, "unknown operation \"%s\"" MAY_BE_TOO_OLD,
                         operation->name);
    *message = wire_unpack((*type)->message, operation->parameters.data, operation->parameters.len);
    if (!*message && errno == ENOMEM)
        return error_no_memory(err);
    if (!*message && errno == E2BIG)
        return error_set(err, ERROR_ARGUMENT,
                         "the parameters of %s have too many parts to unpack in %d MiB",
                         operation_title((*type)->message), MAX_UNPACKED_MIB);
    if (!*message)
        return error_set(err, ERROR_ARGUMENT, "the parameters of %s are malformed",
                         operation_title((*type)->message));
    if (check_known(*message, err) < 0)
        return error_context(err, "%s", operation_title((*type)->message));
    return 0;
}

int step_count_views(const Pb__Operation *operation, struct fan *fan, struct error *err)
{
    const struct op_type *type;
    AUTO_MESSAGE ProtobufCMessage *message = NULL;
    if (unpack(operation, &type, &message, err) < 0)
        return -1;
    if (!type->fan_out)
        return 0;
    *fan = type->fan_out(message);
    return 1;
}

static int check_place(const struct op_type *type, const struct outlook *outlook, struct error *err)
{
    const char *title = operation_title(type->message);
    if (outlook->mixed)
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s cannot follow a step that mixes samples, which goes last", title);
    if (outlook->normalized && !type->after_normalize)
        return error_set(err, ERROR_UNSUPPORTED, "%s cannot follow Normalize: put it before",
                         title);
    if (type->fan_out && (outlook->depth > 0 || outlook->in_view))
        return error_set(err, ERROR_UNSUPPORTED,
                         "%s makes several views, which only one step of a transform can, and "
                         "not inside another",
                         title);
    if (outlook->depth >= MAX_NESTING)
        return error_set(err, ERROR_ARGUMENT, "steps lie at most %d deep", MAX_NESTING);
    if (++outlook->planning->steps > MAX_STEPS)
        return error_set(err, ERROR_ARGUMENT, "a transform has at most %d steps", MAX_STEPS);
    return 0;
}

static bool holds_steps(const struct op_type *type)
{
    return protobuf_c_message_descriptor_get_field_by_name(type->message, "transforms");
}

/* All that a step holds runs either for each sample or for each batch. */
static int check_mixing(struct step *step, const struct planning *before, struct planning *after,
                        struct error *err)
{
    step->mixes = after->mixing_steps > before->mixing_steps;
    after->sample_steps += !step->mixes && !holds_steps(step->type);
    if (step->mixes && after->sample_steps > before->sample_steps)
        return error_set(err, ERROR_UNSUPPORTED,
                         "it holds a step that mixes samples, so move the others out of it");
    return 0;
}

static int prepare_step(struct step *step, const Pb__Operation *operation, struct outlook *outlook,
                        struct error *err)
{
    AUTO_MESSAGE ProtobufCMessage *message = NULL;
    if (unpack(operation, &step->type, &message, err) < 0 ||
        check_place(step->type, outlook, err) < 0)
        return -1;
    const struct op_type *type = step->type;
    if (!(step->op = aligned_alloc(OP_ALIGNMENT, round_up(type->size + 1, OP_ALIGNMENT))))
        return error_no_memory(err);
    memset(step->op, 0, type->size);
    step->stream = outlook->planning->random_steps;
    outlook->planning->random_steps += type->random;
    step->library = strcmp(type->message->package_name, "albumentations") == 0
                        ? LIBRARY_ALBUMENTATIONS
                        : LIBRARY_TORCHVISION;
    if (!type->on_gpu)
        keep_on_cpu(outlook->planning, operation_title(type->message), "has no GPU kernel");
    outlook->in_view |= type->fan_out != NULL;
    const struct planning before = *outlook->planning;
    bool on_levels = !outlook->normalized;
    outlook->depth++;
    int result = type->prepare(step->op, message, outlook, err);
    outlook->depth--;
    /* Normalize alone changes no level. */
    step->early = outlook->planning->random_steps == 0 && on_levels &&
                  (!outlook->normalized || holds_steps(type));
    if (result == 0)
        result = check_mixing(step, &before, outlook->planning, err);
    return result < 0 ? error_context(err, "%s", operation_title(type->message)) : 0;
}

static int make_room(struct sequence *sequence, size_t count, struct error *err)
{
    if (count > MAX_STEPS)
        return error_set(err, ERROR_ARGUMENT, "a transform has at most %d steps, not %zu",
                         MAX_STEPS, count);
    if (!(sequence->steps = calloc(count + 1, sizeof(*sequence->steps))))
        return error_no_memory(err);
    sequence->count = count;
    return 0;
}

int sequence_prepare(struct sequence *sequence, Pb__Operation *const *operations, size_t count,
                     struct outlook *outlook, struct error *err)
{
    if (make_room(sequence, count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++)
        if (prepare_step(&sequence->steps[i], operations[i], outlook, err) < 0)
            return -1;
    return 0;
}

int sequence_prepare_choices(struct sequence *sequence, Pb__Operation *const *operations,
                             size_t count, bool or_none, struct outlook *outlook, struct error *err)
{
    const struct outlook before = *outlook;
    if (make_room(sequence, count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        struct outlook after = before;
        after.by_chance = true;
        if (prepare_step(&sequence->steps[i], operations[i], &after, err) < 0)
            return -1;
        after.by_chance = before.by_chance;
        if (i == 0 && !or_none)
            *outlook = after;
        else if (outlook_merge(outlook, &after, err) < 0)
            return -1;
    }
    return 0;
}

int sequence_prepare_unordered(struct sequence *sequence, Pb__Operation *const *operations,
                               size_t count, struct outlook *outlook, struct error *err)
{
    struct size size = outlook->size;
    unsigned resizes = outlook->planning->resizes, transposes = outlook->planning->transposes;
    outlook->size = (struct size){0};
    if (sequence_prepare_choices(sequence, operations, count, true, outlook, err) < 0)
        return -1;
    if (outlook->mixed)
        return error_set(err, ERROR_UNSUPPORTED, "it cannot hold a step that mixes samples");
    if (outlook->has_values && outlook->planning->transposes > transposes)
        return error_set(err, ERROR_UNSUPPORTED,
                         "a step of it that transposes could follow erasing or noise on floats");
    if (outlook->planning->resizes == resizes)
        outlook->size = size;
    return 0;
}

void sequence_clear(struct sequence *sequence)
{
    for (struct step *step = sequence->steps; sequence->count > 0; sequence->count--, step++) {
        if (step->op && step->type->clear)
            step->type->clear(step->op);
        free(step->op);
    }
    free(TAKE(sequence->steps));
}

int step_apply(const struct step *step, struct canvas *canvas, const struct draws *draws,
               struct error *err)
{
    struct draws own = *draws;
    own.stream = step->stream;
    own.next = 0;
    if (step->mixes)
        own.position = canvas->pieces->ingredient->batch_position;
    canvas->library = step->library;
    if (step->type->apply && step->type->apply(step->op, canvas, &own, err) < 0)
        return -1;
    if (canvas->follower)
        canvas->follower->end_step(canvas->follower, step->library);
    return 0;
}

int sequence_apply(const struct sequence *sequence, struct canvas *canvas,
                   const struct draws *draws, struct error *err)
{
    for (size_t i = 0; i < sequence->count; i++)
        if (step_apply(&sequence->steps[i], canvas, draws, err) < 0)
            return -1;
    return 0;
}
