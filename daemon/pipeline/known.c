#include "daemon/pipeline/known.h"

static int check_values(const ProtobufCFieldDescriptor *field, const void *values, size_t count,
                        struct error *err)
{
    for (size_t i = 0; i < count && field->type == PROTOBUF_C_TYPE_MESSAGE; i++) {
        const ProtobufCMessage *inner = ((ProtobufCMessage *const *)values)[i];
        if (inner && check_known(inner, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < count && field->type == PROTOBUF_C_TYPE_ENUM; i++) {
        int value = ((const int *)values)[i];
        if (!protobuf_c_enum_descriptor_get_value(field->descriptor, value))
            return error_set(err, ERROR_UNSUPPORTED, "unknown %s %d" MAY_BE_TOO_OLD, field->name,
                             value);
    }
    return 0;
}

static int check_field(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                       struct error *err)
{
    const void *value = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return check_values(field, *(void *const *)value, *(const size_t *)quantifier, err);
    bool absent =
        (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) && *(const uint32_t *)quantifier != field->id;
    return check_values(field, value, !absent, err);
}

int check_known(const ProtobufCMessage *message, struct error *err)
{
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (message->n_unknown_fields)
        return error_set(err, ERROR_UNSUPPORTED, "unknown field %u of %s" MAY_BE_TOO_OLD,
                         message->unknown_fields[0].tag, type->short_name);
    for (unsigned i = 0; i < type->n_fields; i++)
        if (check_field(message, &type->fields[i], err) < 0)
            return -1;
    return 0;
}
