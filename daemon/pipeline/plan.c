#include "daemon/pipeline/plan.h"

#define TOO_OLD "; stokerd " STOKER_RELEASE " may be older than the client"

static int check_value(const ProtobufCFieldDescriptor *field, const void *value, struct error *err)
{
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessage *inner = *(ProtobufCMessage *const *)value;
        return inner ? plan_check_known(inner, err) : 0;
    }
    if (field->type == PROTOBUF_C_TYPE_ENUM &&
        !protobuf_c_enum_descriptor_get_value(field->descriptor, *(const int *)value))
        return error_set(err, ERROR_UNSUPPORTED, "unknown %s %d" TOO_OLD, field->name,
                         *(const int *)value);
    return 0;
}

/* Protobuf passes over what it does not know, which here would change pixels in silence. Lists of
 * messages are left to the caller, who can name their members. */
int plan_check_known(const ProtobufCMessage *message, struct error *err)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (message->n_unknown_fields)
        return error_set(err, ERROR_UNSUPPORTED, "unknown field %u of %s" TOO_OLD,
                         message->unknown_fields[0].tag, type->short_name);
    for (const ProtobufCFieldDescriptor *field = type->fields;
         field < type->fields + type->n_fields; field++) {
        const char *base = (const char *)message;
        bool absent = (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
                      *(const uint32_t *)(base + field->quantifier_offset) != field->id;
        if (!absent && field->label != PROTOBUF_C_LABEL_REPEATED &&
            check_value(field, base + field->offset, err) < 0)
            return -1;
    }
    return 0;
}

static const struct op_type *find_type(const Pb__Operation *operation, const void **message)
{
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field(
        &pb__operation__descriptor, operation->parameters_case);
    if (!field)
        return NULL;
    *message = *(void *const *)((const char *)operation + field->offset);
#define MATCH(operation_name)                      \
    if (strcmp(field->name, #operation_name) == 0) \
        return &operation_name##_op;
    OPERATIONS(MATCH)
#undef MATCH
    return NULL;
}

static int prepare_step(struct step *step, const Pb__Operation *operation, struct outlook *outlook,
                        struct error *err)
{
    const void *message;
    if (!(step->type = find_type(operation, &message)))
        return error_set(err, ERROR_UNSUPPORTED, "unknown operation \"%s\"" TOO_OLD,
                         operation->name);
    if (outlook->normalized && !step->type->keeps_levels)
        return error_set(err, ERROR_UNSUPPORTED, "%s cannot follow Normalize: put it before",
                         step->type->name);
    if (!(step->op = calloc(1, MAX(step->type->size, 1))))
        return error_no_memory(err);
    if (plan_check_known(&operation->base, err) < 0 ||
        step->type->prepare(step->op, message, outlook, err) < 0)
        return error_context(err, "%s", step->type->name);
    return 0;
}

static int check_options(const Pb__OpenStream *open, struct error *err)
{
    if (plan_check_known(&open->base, err) < 0)
        return -1;
    if (open->compute == PB__COMPUTE__COMPUTE_GPU)
        return error_set(err, ERROR_UNSUPPORTED,
                         "compute=\"gpu\" is not supported by this release; use \"auto\"");
    if (open->cache == PB__CACHE__CACHE_MEMORY || open->cache == PB__CACHE__CACHE_DISK)
        return error_set(err, ERROR_UNSUPPORTED,
                         "cache=\"%s\" is not supported by this release; use \"auto\"",
                         open->cache == PB__CACHE__CACHE_DISK ? "disk" : "memory");
    if (open->n_transform > MAX_STEPS)
        return error_set(err, ERROR_ARGUMENT, "a transform has at most %d steps, not %zu",
                         MAX_STEPS, open->n_transform);
    return 0;
}

static int prepare_store(struct plan *plan, const Pb__OpenStream *open,
                         const struct outlook *outlook, struct error *err)
{
    static const enum pixel_type types[] = {
        [PB__DTYPE__FLOAT16] = PIXEL_FLOAT16,
        [PB__DTYPE__BFLOAT16] = PIXEL_BFLOAT16,
        [PB__DTYPE__FLOAT32] = PIXEL_FLOAT32,
        [PB__DTYPE__UINT8] = PIXEL_UINT8,
    };
    bool levels = open->dtype == PB__DTYPE__UINT8;
    if ((size_t)open->dtype >= COUNT_OF(types))
        return error_set(err, ERROR_ARGUMENT, "images are float16, bfloat16, float32 or uint8");
    if (levels && outlook->normalized)
        return error_set(err, ERROR_ARGUMENT, "Normalize needs a floating-point dtype, not uint8");
    store_init(&plan->store, types[open->dtype],
               open->layout == PB__LAYOUT__NCHW ? LAYOUT_NCHW : LAYOUT_NHWC,
               levels ? NULL : (const float *)outlook->table, true);
    plan->store.gray = outlook->gray;
    return 0;
}

int plan_init(struct plan *plan, const Pb__OpenStream *open, struct error *err)
{
    *plan = (struct plan){.dtype = open->dtype,
                          .ragged = open->ragged,
                          .reduce = open->decode == PB__DECODE__DECODE_FAST};
    if (check_options(open, err) < 0)
        return -1;
    plan->decoding = (struct decode_options){
        .color = (enum color)open->color,
        .exif_orientation = open->exif_orientation,
        .accept_truncated = open->truncated == PB__TRUNCATED__TRUNCATED_ACCEPT,
    };
    struct outlook outlook = {.gray = plan->decoding.color == COLOR_GRAY};
    for (int c = 0; c < 3; c++)
        for (int level = 0; level < 256; level++)
            outlook.table[c][level] = (float)level / 255;

    if (!(plan->steps = calloc(open->n_transform + 1, sizeof(*plan->steps))))
        return error_no_memory(err);
    plan->step_count = open->n_transform;
    for (size_t i = 0; i < plan->step_count; i++)
        if (prepare_step(&plan->steps[i], open->transform[i], &outlook, err) < 0)
            return -1;
    plan->size = outlook.size;
    return prepare_store(plan, open, &outlook, err);
}

void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++)
        free(plan->steps[i].op);
    free(plan->steps);
    *plan = (struct plan){0};
}

int plan_apply(const struct plan *plan, struct canvas *canvas, struct draws draws,
               struct error *err)
{
    draws.stream = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        draws.next = 0;
        if (step->type->apply && step->type->apply(step->op, canvas, &draws, err) < 0)
            return -1;
        draws.stream += step->type->random;
    }
    return 0;
}
