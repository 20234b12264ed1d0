/* The pace of filling, over simulated epochs. */
#include "daemon/pipeline/reuse/thrift.h"

#include "tests/unit/daemon/suite.h"

#define SAMPLES 20000
#define SAMPLE_BYTES (512 * KIB)
#define ORDINARY_NS ((int64_t)500000)
#define HIT_NS 200000

struct world {
    struct thrift thrift;
    int64_t fill_ns, idle_ns; /* for each sample */
    bool kept[SAMPLES];
    unsigned kept_count, epoch;
};

static int64_t make(struct world *world, unsigned index)
{
    struct thrift *thrift = &world->thrift;
    bool found = world->kept[index], fills = !found && thrift_allows(thrift);
    int64_t ns = found ? HIT_NS : fills ? world->fill_ns : ORDINARY_NS;
    if (thrift_is_timing(thrift, found))
        (found || fills ? thrift_note_cached : thrift_note_ordinary)(thrift, ns);
    thrift_note_idle(thrift, world->idle_ns);
    thrift->kept_bytes += fills * SAMPLE_BYTES;
    world->kept[index] |= fills;
    world->kept_count += fills;
    return ns;
}

/* Returns its CPU time, against that of one with no cache. */
static double run_epoch(struct world *world)
{
    static const unsigned strides[] = {7919, 3571, 12347, 9973, 15101};
    unsigned stride = strides[world->epoch++ % COUNT_OF(strides)];
    int64_t total = 0;
    for (unsigned k = 0; k < SAMPLES; k++)
        total += make(world, k * stride % SAMPLES);
    return (double)total / (SAMPLES * ORDINARY_NS);
}

START_TEST(dear_filling_is_spread_over_the_epochs)
{
    struct world world = {.fill_ns = 6 * ORDINARY_NS};
    while (world.kept_count < SAMPLES && world.epoch < 20)
        ck_assert_double_lt(run_epoch(&world), 1.3);
    ck_assert_uint_eq(world.kept_count, SAMPLES);
    ck_assert_uint_gt(world.epoch, 5);
}
END_TEST

START_TEST(cheap_filling_is_not_held_up)
{
    struct world world = {.fill_ns = ORDINARY_NS * 6 / 5};
    run_epoch(&world);
    ck_assert_uint_gt(world.kept_count, SAMPLES - 20);
}
END_TEST

START_TEST(a_slow_trainer_leaves_time_to_fill_at_once)
{
    struct world world = {.fill_ns = 6 * ORDINARY_NS, .idle_ns = 14 * ORDINARY_NS};
    run_epoch(&world);
    ck_assert_uint_eq(world.kept_count, SAMPLES);
    ck_assert(!thrift_is_timing(&world.thrift, true));
}
END_TEST

TCase *thrift_case(void)
{
    return CASE("thrift", dear_filling_is_spread_over_the_epochs, cheap_filling_is_not_held_up,
                a_slow_trainer_leaves_time_to_fill_at_once);
}
