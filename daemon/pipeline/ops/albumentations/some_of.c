/* SomeOf and RandomOrder: the first n steps of one draw_permutation(), or with `replace` those of n
 * draws. A step that comes up again runs under a seed that is drawn when it is about to. */
#include "daemon/pipeline/sequence.h"
#include "proto/ops/albumentations.pb-c.h"

struct some_of {
    struct sequence steps;
    int count;
    bool replace, sorted;
};

static int prepare_picks(struct some_of *some, Pb__Operation *const *transforms, size_t count,
                         struct outlook *outlook, struct error *err)
{
    struct planning *planning = outlook->planning;
    unsigned before = planning->steps;
    if (op_within("n", some->count, 0, some->replace && count ? MAX_STEPS : count, err) < 0 ||
        sequence_prepare_unordered(&some->steps, transforms, count, outlook, err) < 0)
        return -1;
    /* Repeats count as steps, or nesting them would make work without end. */
    if (some->replace && some->count > 1)
        planning->steps += (planning->steps - before) * (some->count - 1);
    if (planning->steps > MAX_STEPS)
        return error_set(err, ERROR_ARGUMENT, "a transform has at most %d steps", MAX_STEPS);
    return 0;
}

#define PREPARE_PICKS(op, given, in_order, outlook, err)                     \
    (*(op) = (struct some_of){.count = (given)->count_case ? (given)->n : 1, \
                              .replace = (given)->replace,                   \
                              .sorted = (in_order)},                         \
     prepare_picks(op, (given)->transforms, (given)->n_transforms, outlook, err))

static int prepare_some(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Albumentations__SomeOf *given = message;
    return PREPARE_PICKS((struct some_of *)op, given, true, outlook, err);
}

static int prepare_order(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    const Albumentations__RandomOrder *given = message;
    return PREPARE_PICKS((struct some_of *)op, given, false, outlook, err);
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static bool came_before(const int *picks, int at)
{
    for (int i = 0; i < at; i++)
        if (picks[i] == picks[at])
            return true;
    return false;
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct some_of *some = op;
    int *picks = arena_alloc(canvas->arena, (some->steps.count + some->count) * sizeof(int), err);
    if (!picks)
        return -1;
    if (!some->replace)
        draw_permutation(draws, picks, (int)some->steps.count);
    for (int i = 0; some->replace && i < some->count; i++)
        picks[i] = (int)draw_below(draws, some->steps.count);
    if (some->sorted)
        qsort(picks, some->count, sizeof(int), ascending);
    for (int i = 0; i < some->count; i++) {
        struct draws own = *draws;
        if (came_before(picks, i))
            own.seed = draw_bits(draws);
        if (step_apply(&some->steps.steps[picks[i]], canvas, &own, err) < 0)
            return -1;
    }
    return 0;
}

static void clear(void *op)
{
    sequence_clear(&((struct some_of *)op)->steps);
}

OPERATION(albumentations__some_of, .size = sizeof(struct some_of), .random = true,
          .after_normalize = true, .prepare = prepare_some, .apply = apply, .clear = clear);
OPERATION(albumentations__random_order, .size = sizeof(struct some_of), .random = true,
          .after_normalize = true, .prepare = prepare_order, .apply = apply, .clear = clear);
