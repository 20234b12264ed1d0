/* The policy against a simulated trainer and workers, a tick at a time. */
#include "daemon/pipeline/depth.h"

#include "proto/base.h"
#include "tests/unit/daemon/suite.h"

#define LEAST 4
#define MOST 34

/* Times are in ticks. Every `period`-th batch takes `hiccup` more to make, and every `period`-th
 * step `pause` more. */
struct pace {
    unsigned make, step, period, hiccup, pause;
};

struct world {
    struct depth depth;
    bool fixed;
    unsigned ready, making, stepping, made, taken, deepest;
};

static struct world begin(unsigned usual, unsigned most)
{
    struct world world = {0};
    depth_bound(&world.depth, (struct depth_bounds){LEAST, usual, most});
    depth_restart(&world.depth);
    return world;
}

static void work(struct world *world, struct pace pace)
{
    if (world->making == 0 && world->ready + 1 < world->depth.slots)
        world->making = pace.make + (++world->made % pace.period ? 0 : pace.hiccup);
    if (world->making == 0) {
        depth_note_rest(&world->depth);
    } else if (--world->making == 0) {
        if (!world->fixed)
            depth_note_offer(&world->depth, world->ready);
        world->ready++;
    }
    world->deepest = MAX(world->deepest, world->depth.slots);
}

/* Returns for how many ticks the trainer waited. */
static unsigned train(struct world *world, struct pace pace, unsigned steps)
{
    unsigned waited = 0;
    for (unsigned end = world->taken + steps; world->taken < end;) {
        work(world, pace);
        if (world->stepping == 0 && world->ready > 0) {
            world->ready--;
            world->stepping = pace.step + (++world->taken % pace.period ? 0 : pace.pause);
        }
        if (world->stepping > 0)
            world->stepping--;
        else
            waited++;
    }
    return waited;
}

static const struct pace easy = {.make = 2, .step = 10, .period = 1};
static const struct pace uneven = {.make = 2, .step = 10, .period = 50, .hiccup = 100};
static const struct pace behind = {.make = 10, .step = 2, .period = 1};

START_TEST(a_trainer_that_never_waits_ends_with_the_least)
{
    struct world world = begin(MOST, MOST);
    train(&world, easy, 1);
    ck_assert_uint_eq(world.depth.slots, MOST);
    ck_assert_uint_eq(train(&world, easy, 400), 0);
    ck_assert_uint_eq(world.depth.slots, LEAST);
    depth_restart(
        &world.depth); /* an epoch begins with an empty ring, which is no reason to grow */
    world.ready = 0;
    train(&world, easy, 10);
    ck_assert_uint_eq(world.depth.slots, LEAST);
    train(&world, behind, 10);
    ck_assert_uint_eq(world.depth.slots, MOST);
}
END_TEST

START_TEST(uneven_batches_deepen_the_ring_until_the_trainer_stops_waiting)
{
    struct world fixed = begin(LEAST, MOST), world = fixed;
    fixed.fixed = true;
    train(&world, uneven, 500);
    ck_assert_uint_gt(train(&fixed, uneven, 5000), 7000);
    ck_assert_uint_eq(train(&world, uneven, 5000), 0);
    ck_assert_uint_lt(world.deepest, 20);
    train(&world, easy, 2000);
    ck_assert_uint_eq(world.depth.slots, LEAST);
}
END_TEST

START_TEST(growth_ends_at_the_bound)
{
    struct world world = begin(LEAST, 7);
    train(&world, uneven, 1000);
    ck_assert_uint_eq(world.deepest, 7);
}
END_TEST

START_TEST(workers_that_cannot_keep_up_gain_no_slots)
{
    struct world world = begin(6, MOST);
    train(&world, behind, 1000);
    ck_assert_uint_eq(world.deepest, 6);
    struct pace checkpoints = {.make = 10, .step = 2, .period = 20000, .pause = 1000};
    train(&world, checkpoints, 210000);
    ck_assert_uint_eq(world.deepest, 9); /* each is worth one try, which is taken back */
    ck_assert_uint_eq(world.depth.slots, 6);
}
END_TEST

TCase *depth_case(void)
{
    return CASE("depth", a_trainer_that_never_waits_ends_with_the_least,
                uneven_batches_deepen_the_ring_until_the_trainer_stops_waiting,
                growth_ends_at_the_bound, workers_that_cannot_keep_up_gain_no_slots);
}
