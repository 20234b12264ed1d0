#include "client/lib/transform.h"

#include <strings.h>

#include "client/lib/json_text.h"
#include "proto/operation.h"

static int fill_message(ProtobufCMessage *message, json_object *object, struct error *err);

static int wrong_type(const char *expected, json_object *value, struct error *err)
{
    return error_set(err, ERROR_ARGUMENT, "expected %s, not %s", expected,
                     json_object_to_json_string(value));
}

static int fill_enum(int *out, const ProtobufCEnumDescriptor *type, json_object *value,
                     struct error *err)
{
    if (!json_object_is_type(value, json_type_string))
        return wrong_type("a name", value, err);
    for (unsigned i = 0; i < type->n_values; i++) {
        if (strcasecmp(type->values[i].name, json_object_get_string(value)) == 0) {
            *out = type->values[i].value;
            return 0;
        }
    }
    return error_set(err, ERROR_ARGUMENT, "%s is not a known %s", json_object_to_json_string(value),
                     type->short_name);
}

static int new_message(ProtobufCMessage **out, const ProtobufCMessageDescriptor *type,
                       json_object *value, struct error *err)
{
    if (!(*out = malloc(type->sizeof_message)))
        return error_no_memory(err);
    protobuf_c_message_init(type, *out);
    return fill_message(*out, value, err);
}

static int fill_value(void *out, const ProtobufCFieldDescriptor *field, json_object *value,
                      struct error *err)
{
    bool whole = json_object_is_type(value, json_type_int);
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        *(int32_t *)out = json_object_get_int(value);
        if (!whole || *(int32_t *)out != json_object_get_int64(value))
            return wrong_type("a whole number of 32 bits", value, err);
        return 0;
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)out = json_object_get_double(value);
        return whole || json_object_is_type(value, json_type_double)
                   ? 0
                   : wrong_type("a number", value, err);
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)out = json_object_get_boolean(value);
        return json_object_is_type(value, json_type_boolean)
                   ? 0
                   : wrong_type("true or false", value, err);
    case PROTOBUF_C_TYPE_ENUM:
        return fill_enum(out, field->descriptor, value, err);
    case PROTOBUF_C_TYPE_MESSAGE:
        return new_message(out, field->descriptor, value, err);
    default:
        return error_set(err, ERROR_ARGUMENT, "cannot be given in JSON");
    }
}

/* One value stands for a list of one. */
static int fill_list(void **items, size_t *count, const ProtobufCFieldDescriptor *field,
                     json_object *value, struct error *err)
{
    size_t item_size = field->type == PROTOBUF_C_TYPE_MESSAGE  ? sizeof(void *)
                       : field->type == PROTOBUF_C_TYPE_DOUBLE ? sizeof(double)
                                                               : sizeof(int32_t);
    bool listed = json_object_is_type(value, json_type_array);
    size_t length = listed ? json_object_array_length(value) : 1;
    if (!(*items = calloc(length + 1, item_size)))
        return error_no_memory(err);
    *count = length;
    for (size_t i = 0; i < length; i++)
        if (fill_value((char *)*items + i * item_size, field,
                       listed ? json_object_array_get_idx(value, i) : value, err) < 0)
            return -1;
    return 0;
}

static int fill_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                      json_object *value, struct error *err)
{
    void *out = (char *)message + field->offset;
    void *quantifier = (char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return fill_list(out, quantifier, field, value, err);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        if (*(uint32_t *)quantifier)
            return error_set(err, ERROR_ARGUMENT, "cannot be given together with the one before");
        *(uint32_t *)quantifier = field->id;
    }
    return fill_value(out, field, value, err);
}

static int pack_parameters(Pb__Operation *operation, const ProtobufCMessageDescriptor *type,
                           json_object *value, struct error *err)
{
    ProtobufCMessage *message;
    int result = new_message(&message, type, value, err);
    if (result == 0) {
        uint8_t *data = malloc(protobuf_c_message_get_packed_size(message) + 1);
        if (data)
            operation->parameters =
                (ProtobufCBinaryData){protobuf_c_message_pack(message, data), data};
        else
            result = error_no_memory(err);
    }
    protobuf_c_message_free_unpacked(message, NULL);
    return result;
}

static int fill_operation(Pb__Operation *operation, json_object *object, struct error *err)
{
    if (json_object_object_length(object) != 1)
        return error_set(err, ERROR_ARGUMENT, "an operation is written {\"name\": {parameters}}");
    struct json_object_iterator only = json_object_iter_begin(object);
    const char *name = json_object_iter_peek_name(&only);
    const ProtobufCMessageDescriptor *type = operation_find(name);
    if (!type)
        return error_set(err, ERROR_UNSUPPORTED, "unknown operation \"%s\"", name);
    if (!(operation->name = strdup(name)))
        return error_no_memory(err);
    if (pack_parameters(operation, type, json_object_iter_peek_value(&only), err) < 0)
        return error_context(err, "%s", name);
    return 0;
}

static int fill_message(ProtobufCMessage *message, json_object *object, struct error *err)
{
    if (!json_object_is_type(object, json_type_object))
        return wrong_type("an object", object, err);
    if (message->descriptor == &pb__operation__descriptor)
        return fill_operation((Pb__Operation *)message, object, err);
    json_object_object_foreach (object, name, value) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
        if (!field)
            return error_set(err, ERROR_ARGUMENT, "unknown parameter \"%s\"", name);
        if (value && fill_field(message, field, value, err) < 0)
            return error_context(err, "%s", name);
    }
    return 0;
}

int transform_parse(Pb__OpenStream *open, const char *json, struct error *err)
{
    AUTO_JSON json_object *steps = parse_json(json, err);
    if (!steps)
        return error_context(err, "the transform");
    return fill_field(
        &open->base,
        protobuf_c_message_descriptor_get_field_by_name(&pb__open_stream__descriptor, "transform"),
        steps, err);
}

void transform_clear(Pb__OpenStream *open)
{
    for (size_t i = 0; i < open->n_transform; i++)
        if (open->transform[i])
            pb__operation__free_unpacked(open->transform[i], NULL);
    free(TAKE(open->transform));
    open->n_transform = 0;
}
