#include "daemon/pipeline/offload/trial_plans.h"

#include "proto/operation.h"
#include "proto/ops/color.pb-c.h"
#include "proto/ops/geometry.pb-c.h"
#include "proto/ops/policies.pb-c.h"
#include "proto/ops/values.pb-c.h"
#include "proto/ops/warps.pb-c.h"

#define MOST_STEPS 8
#define MOST_BYTES 128 /* of a step's message */

struct steps {
    Pb__OpenStream open;
    Pb__Operation of[MOST_STEPS], *pointers[MOST_STEPS];
    uint8_t bytes[MOST_STEPS][MOST_BYTES];
};

static void add(struct steps *steps, const void *message)
{
    size_t i = steps->open.n_transform++;
    Pb__Operation *step = steps->pointers[i] = &steps->of[i];
    pb__operation__init(step);
    step->name = (char *)operation_title(((const ProtobufCMessage *)message)->descriptor);
    step->parameters =
        (ProtobufCBinaryData){protobuf_c_message_pack(message, steps->bytes[i]), steps->bytes[i]};
}

/* Every default is a zero. */
#define ADD(steps, Type, name, ...) \
    add(steps, &(Type){.base = PROTOBUF_C_MESSAGE_INIT(&name##__descriptor), __VA_ARGS__})
#define LIST(field, type, ...)                                        \
    .n_##field = COUNT_OF(((type[]){__VA_ARGS__})), .field = (type[]) \
    {                                                                 \
        __VA_ARGS__                                                   \
    }

static void add_crop(struct steps *steps, Pb__Interpolation interpolation)
{
    ADD(steps, Pb__RandomResizedCrop, pb__random_resized_crop, LIST(size, int32_t, 35, 41),
        .interpolation = interpolation);
    ADD(steps, Pb__RandomHorizontalFlip, pb__random_horizontal_flip);
}

static void add_normalize(struct steps *steps)
{
    ADD(steps, Pb__Normalize, pb__normalize, LIST(mean, double, 0.5, 0.4, 0.3),
        LIST(std, double, 0.23));
}

static const char *add_plain(struct steps *steps)
{
    add_crop(steps, PB__INTERPOLATION__BILINEAR);
    add_normalize(steps);
    return "decoding and resizing";
}

static const char *add_policies(struct steps *steps)
{
    steps->open.dtype = PB__DTYPE__UINT8;
    add_crop(steps, PB__INTERPOLATION__BICUBIC);
    ADD(steps, Pb__RandomRotation, pb__random_rotation, LIST(degrees, double, -30, 30),
        .filter_case = PB__RANDOM_ROTATION__FILTER_INTERPOLATION,
        .interpolation = PB__INTERPOLATION__BICUBIC);
    ADD(steps, Pb__RandomPerspective, pb__random_perspective);
    ADD(steps, Pb__RandAugment, pb__rand_augment, .count_case = PB__RAND_AUGMENT__COUNT_NUM_OPS,
        .num_ops = 5);
    return "warps and RandAugment";
}

static const char *add_colours(struct steps *steps, bool tensor)
{
    ADD(steps, Pb__ColorJitter, pb__color_jitter, LIST(brightness, double, 0.6, 1.4),
        LIST(contrast, double, 0.6, 1.4), LIST(saturation, double, 0.6, 1.4),
        LIST(hue, double, -0.3, 0.3), .tensor = tensor);
    ADD(steps, Pb__RandomGrayscale, pb__random_grayscale, .tensor = tensor);
    return "colours, blurs, erasing and mixing";
}

static const char *add_pillow_colours(struct steps *steps)
{
    steps->open.layout = PB__LAYOUT__NCHW;
    add_crop(steps, PB__INTERPOLATION__LANCZOS);
    ADD(steps, Pb__PillowBlur, pb__pillow_blur);
    const char *name = add_colours(steps, false);
    add_normalize(steps);
    ADD(steps, Pb__CutMix, pb__cut_mix);
    return name;
}

static const char *add_tensor_colours(struct steps *steps)
{
    steps->open.dtype = PB__DTYPE__FLOAT32;
    add_crop(steps, PB__INTERPOLATION__NEAREST);
    ADD(steps, Pb__GaussianBlur, pb__gaussian_blur, LIST(kernel_size, int32_t, 7));
    const char *name = add_colours(steps, true);
    add_normalize(steps);
    ADD(steps, Pb__RandomErasing, pb__random_erasing, .random = true);
    ADD(steps, Pb__MixUp, pb__mix_up);
    return name;
}

const char *trial_plan_init(struct plan *plan, unsigned number, unsigned cpu, struct error *err)
{
    static const char *(*const makers[TRIAL_PLANS])(struct steps *) = {
        add_plain, add_policies, add_pillow_colours, add_tensor_colours};
    struct steps steps = {.open = PB__OPEN_STREAM__INIT};
    steps.open.transform = steps.pointers;
    const char *name = makers[number](&steps);
    return plan_init(plan, &steps.open, &(struct annotations){0}, cpu, err) < 0 ? NULL : name;
}
