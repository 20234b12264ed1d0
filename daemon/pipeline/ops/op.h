/* What an operation is to the plan. Each lives in a file of its own in this folder, which declares,
 * checks and runs it. The comment at the top of a random one's file gives the order of its draws.
 */
#pragma once

#include "daemon/pipeline/canvas.h"
#include "kernels/random.h"

#define OP_ALIGNMENT 64
#define CPU_REASON_SIZE 160

/* What all the steps of a plan share while it is made. */
struct planning {
    unsigned cpu; /* for a family's table of kernels */
    struct outputs *outputs;
    unsigned steps, random_steps, resizes; /* so far */
    unsigned mixing_steps, sample_steps;   /* of those that hold no others */
    unsigned transposes;                   /* steps that may, which takes levels */
    unsigned listed_ops;                   /* in the lists of timm's policies */
    struct mixer *mixer;
    unsigned patches; /* the most boxes that erasing has put on values */
    char *cpu_reason; /* see keep_on_cpu() */
};

/* What is known of every sample after the steps so far. */
struct outlook {
    struct planning *planning;
    struct size size; /* 0 x 0 if it depends on the sample; see outlook_resize() */
    bool gray;        /* it has one channel, not three */
    bool normalized;
    bool has_values;     /* perhaps, in place of levels: see values.h */
    bool mixed;          /* perhaps, with another of its batch */
    float table[3][256]; /* the value of each level */

    unsigned depth; /* how many steps hold this one, itself included */
    bool by_chance; /* one of them may leave it out */
    bool in_view;   /* the step that makes views has been met */
    unsigned view;  /* the one that is being planned */
};

struct fan {
    unsigned views;
    bool same_draws; /* the random steps that follow draw the same for each view */
};

struct op_type {
    const ProtobufCMessageDescriptor *message;
    size_t size;          /* of the checked parameters */
    bool random;          /* it has an ordinal among the random steps */
    bool after_normalize; /* it may follow Normalize */
    bool on_gpu;          /* it asks for no pixels while the canvas is recorded: see recording.h */

    /* Checks `message`, which does not outlive the call, and fills the zeroed `op`. */
    int (*prepare)(void *op, const void *message, struct outlook *outlook, struct error *err);
    /* On any worker. May be NULL. */
    int (*apply)(const void *op, struct canvas *canvas, struct draws *draws, struct error *err);
    /* Frees what `op` holds, also after a failed prepare(). May be NULL. */
    void (*clear)(void *op);
    /* Only for a step that makes several views. It is prepared once for each. */
    struct fan (*fan_out)(const void *message);
};

/* OPERATION(pb__resize, .prepare = ...) defines the operation of the message pb.Resize. The linker
 * gathers them all in one section. */
#define OPERATION(name, ...)                                                                       \
    static const struct op_type name##_type = {.message = &name##__descriptor, __VA_ARGS__};       \
    __attribute__((used, section("stoker_ops"))) static const struct op_type *const name##_entry = \
        &name##_type

/* NULL if there is none. */
const struct op_type *op_find(const ProtobufCMessageDescriptor *message);

/* Every step that can change the size calls this, with 0 x 0 if the result depends on the sample.
 */
static inline void outlook_resize(struct outlook *outlook, struct size size)
{
    outlook->size = size;
    outlook->planning->resizes++;
}

/* The same for a size that is worked out, and may be one that no image can have. */
int outlook_try_resize(struct outlook *outlook, int64_t width, int64_t height, struct error *err);

/* Keeps the whole transform off the GPU. Status shows the first reason: the two texts, joined. */
void keep_on_cpu(struct planning *planning, const char *subject, const char *why);

/* Leaves in `outlook` what holds whichever of two ways a sample has come. */
int outlook_merge(struct outlook *outlook, const struct outlook *other, struct error *err);

/* Checks of parameters that several operations share. */

int op_size(const int32_t *values, size_t count, struct size *size, struct error *err);
struct resampling op_resampling(Pb__Interpolation interpolation, Pb__Resizer resizer);
int op_channel_count(const char *name, size_t count, const struct outlook *outlook,
                     struct error *err);

/* Refuses a value outside [least, most], and a NaN. */
int op_within(const char *name, double value, double least, double most, struct error *err);

/* (min, max) within those bounds. With no values, `range` keeps the default that it holds. */
int op_range(double range[2], const char *name, const double *values, size_t count, double least,
             double most, struct error *err);

/* The same from a message's field, which gives the name. */
#define OP_RANGE(range, given, field, least, most, err) \
    op_range(range, #field, (given)->field, (given)->n_##field, least, most, err)

int op_whole_range(int range[2], const char *name, const int32_t *values, size_t count, int least,
                   int most, struct error *err);

/* Two whole numbers within bounds, in any order. With no values, `pair` keeps its default. */
int op_pair(int pair[2], const char *name, const int32_t *values, size_t count, int least, int most,
            struct error *err);

/* One level or one per channel. With no values, `fill` keeps the default that it holds. */
int op_fill(uint8_t fill[3], const int32_t *values, size_t count, const struct outlook *outlook,
            struct error *err);

/* Reads a message's `oneof probability { double p }` into *out. */
#define OP_PROBABILITY(out, given, fallback, err) \
    op_within("p", *(out) = (given)->probability_case ? (given)->p : (fallback), 0, 1, err)

/* For apply(). */

static inline double draw_within(struct draws *draws, const double range[2])
{
    return draw_uniform(draws, range[0], range[1]);
}

static inline size_t planes_area(const struct planes *pixels)
{
    return (size_t)pixels->width * pixels->height;
}

/* Copies the first of three packed planes to those that were not worked on. */
static inline void repeat_first_plane(const struct planes *pixels, int planes_done)
{
    for (int c = planes_done; c < 3; c++)
        memcpy(pixels->data[c], pixels->data[0], planes_area(pixels));
}
