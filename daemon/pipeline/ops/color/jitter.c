/* ColorJitter draws an order of brightness, contrast, saturation and hue, then a factor for each of
 * those four in turn, used or not.
 *
 * RandomPhotometricDistort draws a chance and a factor for each of the four, then a chance of 1/2
 * that contrast comes early, then a chance and an order of the channels.
 *
 * RandomChannelPermutation draws an order of the channels. */
#include "daemon/pipeline/ops/color/adjust.h"
#include "proto/ops/color.pb-c.h"

enum property {
    BRIGHTNESS,
    CONTRAST,
    SATURATION,
    HUE,
    PROPERTIES
};

static const struct {
    const char *name;
    double least, most;
    int (*adjust)(const struct adjuster *, struct canvas *, double, struct error *);
} properties[PROPERTIES] = {
    {"brightness", 0, MAX_FACTOR, adjust_brightness},
    {"contrast", 0, MAX_FACTOR, adjust_contrast},
    {"saturation", 0, MAX_FACTOR, adjust_saturation},
    {"hue", -0.5, 0.5, adjust_hue},
};

struct jitter {
    struct adjuster adjuster;
    double ranges[PROPERTIES][2], p;
    bool given[PROPERTIES];
};

static int read_range(struct jitter *jitter, enum property which, const double *values,
                      size_t count, struct error *err)
{
    jitter->given[which] = count > 0;
    return op_range(jitter->ranges[which], properties[which].name, values, count,
                    properties[which].least, properties[which].most, err);
}

/* For either message. True if it has failed. */
#define BAD_RANGES(jitter, given, err)                                                  \
    (read_range(jitter, BRIGHTNESS, (given)->brightness, (given)->n_brightness, err) || \
     read_range(jitter, CONTRAST, (given)->contrast, (given)->n_contrast, err) ||       \
     read_range(jitter, SATURATION, (given)->saturation, (given)->n_saturation, err) || \
     read_range(jitter, HUE, (given)->hue, (given)->n_hue, err))

static int adjust_in_order(const struct jitter *jitter, struct canvas *canvas,
                           const int order[PROPERTIES], const bool wanted[PROPERTIES],
                           const double factors[PROPERTIES], struct error *err)
{
    for (int i = 0; i < PROPERTIES; i++)
        if (wanted[order[i]] &&
            properties[order[i]].adjust(&jitter->adjuster, canvas, factors[order[i]], err) < 0)
            return -1;
    return 0;
}

static int prepare_jitter(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct jitter *jitter = op;
    const Pb__ColorJitter *given = message;
    adjuster_init(&jitter->adjuster, outlook, given->tensor);
    return BAD_RANGES(jitter, given, err) ? -1 : 0;
}

static int apply_jitter(const void *op, struct canvas *canvas, struct draws *draws,
                        struct error *err)
{
    const struct jitter *jitter = op;
    int order[PROPERTIES];
    double factors[PROPERTIES];
    draw_permutation(draws, order, PROPERTIES);
    for (int i = 0; i < PROPERTIES; i++)
        factors[i] = draw_within(draws, jitter->ranges[i]);
    return adjust_in_order(jitter, canvas, order, jitter->given, factors, err);
}

static int prepare_permutation(void *op, const void *message, struct outlook *outlook,
                               struct error *err)
{
    (void)message, (void)err;
    adjuster_init(op, outlook, false);
    return 0;
}

static int apply_permutation(const void *op, struct canvas *canvas, struct draws *draws,
                             struct error *err)
{
    int order[3];
    draw_permutation(draws, order, 3);
    return adjust_channels(op, canvas, order, err);
}

static int prepare_distort(void *op, const void *message, struct outlook *outlook,
                           struct error *err)
{
    struct jitter *jitter = op;
    const Pb__RandomPhotometricDistort *given = message;
    *jitter = (struct jitter){.ranges = {{0.875, 1.125}, {0.5, 1.5}, {0.5, 1.5}, {-0.05, 0.05}}};
    adjuster_init(&jitter->adjuster, outlook, given->tensor);
    return BAD_RANGES(jitter, given, err) ? -1 : OP_PROBABILITY(&jitter->p, given, 0.5, err);
}

static int apply_distort(const void *op, struct canvas *canvas, struct draws *draws,
                         struct error *err)
{
    static const int early[] = {BRIGHTNESS, CONTRAST, SATURATION, HUE};
    static const int late[] = {BRIGHTNESS, SATURATION, HUE, CONTRAST};
    const struct jitter *jitter = op;
    bool wanted[PROPERTIES];
    double factors[PROPERTIES];
    for (int i = 0; i < PROPERTIES; i++) {
        wanted[i] = draw_chance(draws, jitter->p);
        factors[i] = draw_within(draws, jitter->ranges[i]);
    }
    const int *order = draw_chance(draws, 0.5) ? early : late;
    if (adjust_in_order(jitter, canvas, order, wanted, factors, err) < 0)
        return -1;
    return draw_chance(draws, jitter->p) ? apply_permutation(&jitter->adjuster, canvas, draws, err)
                                         : 0;
}

OPERATION(pb__color_jitter, .size = sizeof(struct jitter), .random = true, .on_gpu = true,
          .prepare = prepare_jitter, .apply = apply_jitter);
OPERATION(pb__random_photometric_distort, .size = sizeof(struct jitter), .random = true,
          .on_gpu = true, .prepare = prepare_distort, .apply = apply_distort);
OPERATION(pb__random_channel_permutation, .size = sizeof(struct adjuster), .random = true,
          .on_gpu = true, .prepare = prepare_permutation, .apply = apply_permutation);
