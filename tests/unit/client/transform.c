#include "client/lib/transform.h"

#include "proto/ops/geometry.pb-c.h"
#include "proto/ops/values.pb-c.h"
#include "tests/unit/client/suite.h"

#define AUTO_TRANSFORM __attribute__((cleanup(transform_clear)))

static struct error err;

/* The tests write ' for ". */
static int parse(Pb__OpenStream *open, const char *text)
{
    AUTO_FREE char *json = strdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return transform_parse(open, json, &err);
}

static void free_message(void *pointer)
{
    protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer, NULL);
}

#define AUTO_MESSAGE __attribute__((cleanup(free_message)))
#define STEP(type, i)                                             \
    pb__##type##__unpack(NULL, open.transform[i]->parameters.len, \
                         open.transform[i]->parameters.data)

START_TEST(every_kind_of_value)
{
    AUTO_TRANSFORM Pb__OpenStream open = PB__OPEN_STREAM__INIT;
    ck_assert_int_eq(parse(&open, "[{'random_crop': {'size': [3, 4], 'padding': 2, 'fill': null,"
                                  "  'pad_if_needed': true, 'padding_mode': 'reflect'}},"
                                  " {'random_horizontal_flip': {'p': 0}},"
                                  " {'random_vertical_flip': {}},"
                                  " {'normalize': {'mean': [0.485, 1, 2e-3], 'std': 0.1}}] "),
                     0);
    ck_assert_uint_eq(open.n_transform, 4);
    ck_assert_str_eq(open.transform[0]->name, "random_crop");
    AUTO_MESSAGE Pb__RandomCrop *crop = STEP(random_crop, 0);
    ck_assert(crop->n_size == 2 && crop->size[0] == 3 && crop->size[1] == 4);
    ck_assert(crop->n_padding == 1 && crop->padding[0] == 2 && crop->n_fill == 0);
    ck_assert(crop->pad_if_needed && crop->padding_mode == PB__PADDING_MODE__REFLECT);
    AUTO_MESSAGE Pb__RandomHorizontalFlip *across = STEP(random_horizontal_flip, 1);
    AUTO_MESSAGE Pb__RandomVerticalFlip *down = STEP(random_vertical_flip, 2);
    ck_assert(across->probability_case && !down->probability_case);
    AUTO_MESSAGE Pb__Normalize *normalize = STEP(normalize, 3);
    ck_assert(normalize->mean[0] == 0.485 && normalize->mean[1] == 1 && normalize->mean[2] == 2e-3);
    ck_assert(normalize->n_std == 1 && normalize->std[0] == 0.1);
}
END_TEST

START_TEST(what_is_wrong_is_named)
{
    static const char *const wrong[][2] = {
        {"", "not the JSON"},
        {"null", "not the JSON"},
        {"[{'resize': {}}", "not the JSON"},
        {"[] []", "not the JSON"},
        {"[null]", "expected an object"},
        {"[{'resize': {}}, 7]", "expected an object, not 7"},
        {"[{}]", "an operation is written"},
        {"[{'resize': null}]", "resize: expected an object"},
        {"[{'compose': {'transforms': {'resize': 1}}}]", "transforms: resize: expected an object"},
        {"[{'resize': 256}]", "resize: expected an object"},
        {"[{'resize': {}, 'center_crop': {}}]", "an operation is written"},
        {"[{'resize': {'sise': 1}}]", "resize: unknown parameter \"sise\""},
        {"[{'resize': {'size': [1, 2.5]}}]", "resize: size: expected a whole number"},
        {"[{'resize': {'size': 4294967297}}]", "32 bits"},
        {"[{'resize': {'size': [null]}}]", "expected a whole number"},
        {"[{'resize': {'max_size': [1]}}]", "max_size: expected a whole number"},
        {"[{'resize': {'interpolation': 'blurry'}}]", "\"blurry\" is not a known Interpolation"},
        {"[{'resize': {'interpolation': 1}}]", "expected a name"},
        {"[{'random_crop': {'pad_if_needed': 1}}]", "true or false"},
        {"[{'normalize': {'std': '1'}}]", "std: expected a number"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        AUTO_TRANSFORM Pb__OpenStream open = PB__OPEN_STREAM__INIT;
        EXPECT_ERROR(parse(&open, wrong[i][0]), err, ERROR_ARGUMENT, wrong[i][1]);
    }
    AUTO_TRANSFORM Pb__OpenStream open = PB__OPEN_STREAM__INIT;
    EXPECT_ERROR(parse(&open, "[{'teleport': {}}]"), err, ERROR_UNSUPPORTED,
                 "unknown operation \"teleport\"");
}
END_TEST

TCase *transform_case(void)
{
    return CASE("transform", every_kind_of_value, what_is_wrong_is_named);
}
