/* compute="auto" with simulated trainers. A batch goes through the CPUs, the GPU if that has it,
 * and the trainer's step, each in turn with the others, and there are only so many slots. */
#include "daemon/pipeline/offload/balance.h"

#include <math.h>

#include "kernels/random.h"
#include "proto/base.h"
#include "tests/unit/daemon/suite.h"

#define SLOTS 6
#define MOST_RANKS 8
#define SEEDS 20

/* Milliseconds for a batch. */
struct machine {
    double cpu, feeding; /* the CPUs' time if they make it, and if the GPU does */
    double kernels;
    double step;
    double slowdown;   /* what the kernels add to a step */
    double checkpoint; /* a pause of the trainer's, every 500 steps */
};

struct rank {
    struct balance balance;
    double taken[SLOTS]; /* the latest batches */
    double gpu_free, offered;
    unsigned credit;
};

/* Its ranks share the CPUs, and step together. */
struct run {
    struct rank ranks[MOST_RANKS];
    unsigned more_ranks; /* than one */
    struct draws draws;
    double released[SLOTS], cpus_free, trainer_free;
    unsigned batches;
};

struct stretch {
    double rate;      /* steps a second */
    unsigned share;   /* the commonest */
    double elsewhere; /* the part of the batches that had another */
    unsigned moves;   /* of the share that trials start from */
};

static double noisy(struct run *run, double time)
{
    return time * draw_uniform(&run->draws, 0.9, 1.1);
}

/* Returns whether the GPU made it. */
static bool make_batch(struct run *run, struct rank *rank, const struct machine *machine,
                       int fixed_share)
{
    unsigned slot = run->batches % SLOTS, waiting = 0;
    rank->credit += fixed_share < 0 ? balance_share(&rank->balance) : (unsigned)fixed_share;
    bool on_gpu = rank->credit >= WHOLE_SHARE;
    rank->credit %= WHOLE_SHARE;

    double work = noisy(run, on_gpu ? machine->feeding : machine->cpu) / (1 + run->more_ranks);
    double ready = run->cpus_free = fmax(run->cpus_free, run->released[slot]) + work;
    if (on_gpu)
        ready = rank->gpu_free = fmax(rank->gpu_free, ready) + noisy(run, machine->kernels);
    rank->offered = fmax(rank->offered, ready);
    for (unsigned i = 0; i < SLOTS; i++)
        waiting += rank->taken[i] > rank->offered;
    if (run->batches < 40 * (rank - run->ranks)) /* so that their windows do not line up */
        balance_pause(&rank->balance);
    if (balance_observe(&rank->balance, (int64_t)(rank->offered * 1e6), waiting, SLOTS))
        for (unsigned i = 0; i <= run->more_ranks; i++)
            balance_join(&run->ranks[i].balance, &rank->balance);
    rank->taken[slot] = fmax(run->trainer_free, rank->offered);
    return on_gpu;
}

static void take_step(struct run *run, const struct machine *machine, int fixed_share)
{
    double start = 0;
    bool slowed = false;
    for (struct rank *rank = run->ranks; rank <= run->ranks + run->more_ranks; rank++) {
        slowed |= make_batch(run, rank, machine, fixed_share);
        start = fmax(start, rank->offered);
    }
    run->trainer_free =
        fmax(run->trainer_free, start) + noisy(run, machine->step) + slowed * machine->slowdown;
    run->released[run->batches % SLOTS] = run->trainer_free;
    if (++run->batches % 500 == 0)
        run->trainer_free += machine->checkpoint;
}

static struct stretch train(struct run *run, const struct machine *machine, unsigned batches,
                            int fixed_share)
{
    struct stretch stretch = {0};
    unsigned counts[WHOLE_SHARE + 1] = {0};
    double start = run->trainer_free;
    for (unsigned i = 0; i < batches; i++) {
        int level = run->ranks->balance.level;
        take_step(run, machine, fixed_share);
        stretch.moves += run->ranks->balance.level != level;
        unsigned share = balance_share(&run->ranks->balance);
        if (++counts[share] > counts[stretch.share])
            stretch.share = share;
    }
    stretch.rate = 1000 * batches / (run->trainer_free - start);
    stretch.elsewhere = 1 - (double)counts[stretch.share] / batches;
    return stretch;
}

static double best_rate(const struct machine *machine)
{
    double best = 0;
    for (int share = 0; share <= WHOLE_SHARE; share++)
        best = fmax(best, train(&(struct run){0}, machine, 4000, share).rate);
    return best;
}

/* Within 2,000 batches it has a share in the range, and keeps it but for ever rarer trials. */
static void expect_to_settle(struct run *run, const struct machine *machine, unsigned least,
                             unsigned most)
{
    train(run, machine, 2000, -1);
    struct stretch later = train(run, machine, 40000, -1);
    ck_assert_uint_ge(later.share, least);
    ck_assert_uint_le(later.share, most);
    ck_assert_msg(later.moves == 0, "%u moves at %g ms, with seed %d", later.moves, machine->step,
                  (int)run->draws.seed);
    ck_assert_double_le(later.elsewhere, 0.03);
    ck_assert_double_ge(later.rate, 0.96 * best_rate(machine));
}

static void expect_of_all_seeds(struct machine machine, unsigned least, unsigned most)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        expect_to_settle(&(struct run){.draws.seed = seed}, &machine, least, most);
}

static const struct machine fast = {100, 8, 3, .step = 10, .slowdown = 3};
static const struct machine slow = {100, 8, 3, .step = 130, .slowdown = 3};
static const struct machine between = {100, 8, 3, .step = 60, .slowdown = 3};

START_TEST(a_fast_trainer_gets_the_whole_gpu)
{
    expect_of_all_seeds(fast, WHOLE_SHARE, WHOLE_SHARE);
}
END_TEST

START_TEST(a_slow_trainer_never_has_a_kernel_run)
{
    ck_assert_double_eq(train(&(struct run){0}, &slow, 40000, -1).elsewhere, 0);
    expect_of_all_seeds(slow, 0, 0);
}
END_TEST

/* The CPUs are short by 7 sixteenths. */
START_TEST(the_gpu_gets_only_the_shortfall)
{
    expect_of_all_seeds(between, 7, 8);
}
END_TEST

START_TEST(a_trainer_that_the_kernels_slow_down_keeps_the_gpu)
{
    expect_of_all_seeds((struct machine){100, 8, 80, .step = 97, .slowdown = 80}, 0, 0);
    expect_of_all_seeds((struct machine){100, 8, 80, .step = 35, .slowdown = 80}, 6, 6);
}
END_TEST

/* As in a first epoch, when no file has an index yet. */
START_TEST(a_gpu_that_spares_the_cpus_nothing_is_left_alone)
{
    expect_of_all_seeds((struct machine){100, 100, 3, .step = 20, .slowdown = 3}, 0, 0);
}
END_TEST

START_TEST(checkpoints_do_not_unsettle_it)
{
    struct machine pausing = between;
    pausing.checkpoint = 5000;
    expect_of_all_seeds(pausing, 7, 8);
}
END_TEST

START_TEST(it_follows_a_trainer_that_changes_its_pace)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct run run = {.draws.seed = seed};
        expect_to_settle(&run, &fast, WHOLE_SHARE, WHOLE_SHARE);
        expect_to_settle(&run, &between, 7, 8);
        expect_to_settle(&run, &slow, 0, 0);
        expect_to_settle(&run, &between, 7, 8);
    }
}
END_TEST

/* Wherever the best share lies between two that it can choose, it does not swing between them. */
START_TEST(no_pace_makes_it_swing)
{
    for (struct machine machine = fast; machine.step < 120; machine.step++) {
        struct run run = {.draws.seed = (uint64_t)machine.step};
        train(&run, &machine, 2000, -1);
        struct stretch later = train(&run, &machine, 40000, -1);
        ck_assert_msg(later.moves <= 4, "%u moves at %g ms", later.moves, machine.step);
        ck_assert_double_ge(later.rate, 0.93 * best_rate(&machine));
    }
}
END_TEST

START_TEST(ranks_in_lockstep_find_their_shares_together)
{
    const struct machine machines[] = {fast, between, {200, 16, 3, .step = 80, .slowdown = 3}};
    for (uint64_t seed = 0; seed < 18; seed++) {
        const struct machine *machine = &machines[seed % 3];
        struct run run = {.more_ranks = (2 << seed / 3 % 3) - 1, .draws.seed = seed};
        train(&run, machine, 2000, -1);
        struct stretch later = train(&run, machine, 20000, -1);
        ck_assert_msg(later.moves <= 4, "%u moves with seed %d", later.moves, (int)seed);
        ck_assert_msg(later.rate >= 0.93 * best_rate(machine), "%g of %g with seed %d", later.rate,
                      best_rate(machine), (int)seed);
    }
}
END_TEST

TCase *balance_case(void)
{
    return CASE("balance", a_fast_trainer_gets_the_whole_gpu, a_slow_trainer_never_has_a_kernel_run,
                the_gpu_gets_only_the_shortfall, a_trainer_that_the_kernels_slow_down_keeps_the_gpu,
                a_gpu_that_spares_the_cpus_nothing_is_left_alone, checkpoints_do_not_unsettle_it,
                it_follows_a_trainer_that_changes_its_pace, no_pace_makes_it_swing,
                ranks_in_lockstep_find_their_shares_together);
}
