#include "tests/fuzz/streams.h"

#include <json.h>
#include <math.h>

#include "proto/operation.h"

#define MOST_DEPTH 4
#define MOST_SIDE 48
#define MOST_SAMPLES 4
#define RAW 0xf8 /* from here on, a value's own bytes follow */

static json_object *take_message(struct input *script, const ProtobufCMessageDescriptor *type,
                                 int depth);

static int32_t take_integer(struct input *script)
{
    static const int32_t edges[] = {
        -1,    -2,    -33,     127,     255, 256, 257, 360, 1000,   16384,     32767,     65500,
        65535, 65536, 1 << 24, 1 << 30, 64,  99,  100, 101, -65535, INT32_MAX, INT32_MIN, -256};
    uint32_t code = take(script, 1);
    if (code >= RAW)
        return (int32_t)take(script, 4);
    return code < 192 ? (int32_t)(code % (code < 128 ? 8 : 64)) : edges[code % COUNT_OF(edges)];
}

static double take_real(struct input *script)
{
    static const double edges[] = {
        -1,    -0.0, 1e-9, 1e-300, 5e-324, 0.999999999, 2,     3,        10,        45,   89.99,
        90,    100,  180,  255,    360,    1e3,         65535, 1e6,      3e9,       1e19, 1e39,
        1e308, -90,  -180, -360,   -1e6,   -1e308,      NAN,   INFINITY, -INFINITY, -255};
    uint32_t code = take(script, 1);
    if (code < RAW)
        return code < 128   ? code % 17 / 16.0
               : code < 184 ? ((int)code - 144) / 4.0
                            : edges[code % COUNT_OF(edges)];
    uint32_t halves[] = {take(script, 4), 0};
    halves[1] = take(script, 4);
    double value;
    memcpy(&value, halves, sizeof(value));
    return value;
}

static json_object *take_value(struct input *script, const ProtobufCFieldDescriptor *field,
                               int depth)
{
    const ProtobufCEnumDescriptor *names = field->descriptor;
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return json_object_new_int(take_integer(script));
    case PROTOBUF_C_TYPE_DOUBLE:
        return json_object_new_double(take_real(script));
    case PROTOBUF_C_TYPE_BOOL:
        return json_object_new_boolean(take(script, 1) % 2);
    case PROTOBUF_C_TYPE_ENUM:
        return json_object_new_string(names->values[take(script, 1) % names->n_values].name);
    default:
        require(field->type == PROTOBUF_C_TYPE_MESSAGE, "a field has a new type");
        return take_message(script, field->descriptor, depth + 1);
    }
}

static json_object *take_list(struct input *script, const ProtobufCFieldDescriptor *field,
                              int length, int depth)
{
    json_object *list = json_object_new_array();
    while (length-- > 0)
        json_object_array_add(list, take_value(script, field, depth));
    return list;
}

static json_object *take_step(struct input *script, int depth)
{
    size_t count = 1;
    while (operation_messages[count])
        count++;
    const ProtobufCMessageDescriptor *type = operation_messages[take(script, 1) % count];
    json_object *step = json_object_new_object();
    json_object_object_add(step, operation_title(type), take_message(script, type, depth));
    return step;
}

static json_object *take_message(struct input *script, const ProtobufCMessageDescriptor *type,
                                 int depth)
{
    static const int lengths[] = {0, 2, 0, 1, 0, 2, 0, 2, 0, 2, 0, 1, 0, 3, 0, 4};
    if (type == &pb__operation__descriptor)
        return take_step(script, depth);
    json_object *message = json_object_new_object();
    for (unsigned i = 0; i < type->n_fields && depth < MOST_DEPTH; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        int length = lengths[take(script, 1) % COUNT_OF(lengths)];
        if (length > 0)
            json_object_object_add(message, field->name,
                                   field->label == PROTOBUF_C_LABEL_REPEATED
                                       ? take_list(script, field, length, depth)
                                       : take_value(script, field, depth));
    }
    return message;
}

char *take_transform(struct input *script)
{
    json_object *steps = json_object_new_array();
    for (uint32_t count = take(script, 1) % 4 + 1; count > 0; count--)
        json_object_array_add(steps, take_step(script, 0));
    char *text = strdup(json_object_to_json_string_ext(steps, JSON_C_TO_STRING_PLAIN));
    json_object_put(steps);
    return text;
}

struct scene take_scene(struct input *script, Pb__OpenStream *open)
{
    uint32_t targets = take(script, 1), options = take(script, 2);
    struct scene scene = {.targets = targets < 128 ? targets % 16 : 0};
    scene.width = (int)take(script, 1) % MOST_SIDE + 1;
    scene.height = (int)take(script, 1) % MOST_SIDE + 1;
    scene.kind = (int)take(script, 1);
    scene.seed = take(script, 2);
    open->annotated = scene.targets != 0;
    open->dtype = options % 4;
    open->layout = options >> 2 & 1;
    open->ragged = options >> 3 & 1;
    open->decode = options >> 4 & 1;
    open->color = (options >> 8) % 4 % 3;
    return scene;
}

/* As in COCO's files. */
static char *pack_run(char *text, int length)
{
    for (bool more = true; more; length /= 32) {
        more = length >= 16;
        *text++ = (char)('0' + length % 32 + 32 * more);
    }
    return text;
}

int take_annotations(struct input *script, const struct scene *scene, uint64_t samples)
{
    int32_t area = scene->width * scene->height;
    float width = (float)scene->width, height = (float)scene->height;
    struct {
        struct annotated_object objects[2];
        struct shape_part parts[3];
        float keypoints[2][2][3];
        int32_t numbers[8];
        char text[16];
    } rest = {
        {{{0, 0, width, height}, 0, 2, 1}, {{width / 4, height / 3, width / 2, height}, 2, 1, 2}},
        {{0, 6, PART_POLYGON}, {6, 2, PART_RUNS}, {0, 0, PART_PACKED_RUNS}},
        {{{0, 0, 2}, {width, height, 1}}, {{width / 2, height / 2, 2}, {0, 0, 0}}},
        {-3, 2, 5 * scene->width, 9, 12, 6 * scene->height, area / 3, area - area / 3},
        "",
    };
    rest.parts[2].length = pack_run(pack_run(rest.text, area / 2), area - area / 2) - rest.text;
    struct annotations_header header = {
        ANNOTATIONS_MAGIC, scene->targets, samples, 2, 3, 2, 8, sizeof(rest.text), 255};
    struct annotated_sample entries[MOST_SAMPLES];
    for (uint64_t i = 0; i < samples; i++)
        entries[i] = (struct annotated_sample){i % 2, 2 - i % 2, PAINTED, 0, 0};

    struct iovec parts[] = {
        {&header, sizeof(header)}, {entries, samples * sizeof(*entries)}, {&rest, sizeof(rest)}};
    for (int i = 0; i < 8 && bytes_left(script) >= 4; i++) {
        uint32_t which = take(script, 1) % 8;
        struct iovec part = parts[MIN(which, 2)];
        size_t offset = take(script, 1) % part.iov_len;
        for (uint32_t size = take(script, 1) % 4 + 1; size > 0 && offset < part.iov_len; size--)
            ((uint8_t *)part.iov_base)[offset++] = take(script, 1);
    }
    for (uint64_t i = 0; i < samples; i++)
        entries[i].mask_file = MAX(entries[i].mask_file, 1 << 16);
    struct error err;
    int fd = memfd_new_constant("annotations", parts, COUNT_OF(parts), &err);
    require(fd >= 0, err.message);
    return fd;
}
