/* The verdict on made-up figures, and the meter on a made-up clock. */
#include "daemon/pipeline/verdict.h"

#include "tests/unit/daemon/suite.h"

#define MS ((int64_t)1000000)

/* Four seconds in which four threads have kept a trainer waiting, decoding all the while. */
static struct evidence behind(void)
{
    return (struct evidence){.recent = {.at = 4000 * MS,
                                        .taken = 9000,
                                        .waited = 3000 * MS,
                                        .hungry = 2900 * MS,
                                        .busy = 4000 * MS,
                                        .read = 300 * MS,
                                        .decode = 14000 * MS,
                                        .augment = 1000 * MS,
                                        .working = 15500 * MS},
                             .in_pass = true,
                             .threads = 4,
                             .cpus = 4};
}

/* The same, with workers that do little but wait for files. */
static struct evidence reading(void)
{
    struct evidence evidence = behind();
    evidence.recent.disk_wait = 100000 * MS;
    evidence.recent.decode = 2000 * MS;
    evidence.recent.augment = 0;
    evidence.recent.working = 2100 * MS;
    return evidence;
}

static void expect(const struct evidence *evidence, const char *limit, const char *words)
{
    struct verdict verdict = verdict_on(evidence);
    ck_assert_str_eq(limit_name(verdict.limit), limit);
    ck_assert_msg(strstr(verdict.advice, words), "the advice is %s", verdict.advice);
    ck_assert_int_eq(verdict.advice[strlen(verdict.advice) - 1], '.');
}

START_TEST(a_trainer_that_finds_its_batches_ready_is_the_limit)
{
    struct evidence evidence = reading();
    evidence.recent.hungry = 100 * MS;
    expect(&evidence, "trainer", "the trainer's side");
    evidence.recent.waited = 150 * MS;
    expect(&evidence, "trainer", "faster training step");
    evidence.recent = (struct reading){.at = 12000 * MS}; /* in the middle of a long step */
    evidence.since_taken = 12000 * MS;
    expect(&evidence, "trainer", "faster training step");
    evidence.since_taken = 31000 * MS;
    expect(&evidence, "idle", "stopped taking");
    evidence.in_pass = false;
    expect(&evidence, "idle", "No pass");
}
END_TEST

START_TEST(busy_cpus_get_the_advice_that_fits)
{
    struct evidence evidence = behind();
    expect(&evidence, "cpus", "Decoding takes 92% of the CPU time: pass decode=\"fast\"");
    evidence.decodes_fast = true;
    expect(&evidence, "cpus", "smaller images");
    evidence.cache = PB__CACHE__CACHE_NONE;
    expect(&evidence, "cpus", "drop cache=\"none\"");
    evidence.recent.decode = 1000 * MS;
    evidence.recent.augment = 14000 * MS;
    expect(&evidence, "cpus", "The transform takes 92%");
    evidence.recent.augment = 2875 * MS;
    expect(&evidence, "cpus", "Other programs take 75%");
    evidence.recent.working = 4000 * MS;
    evidence.others_working = 3;
    expect(&evidence, "cpus", "Other loaders");
    evidence.cpus = 16;
    expect(&evidence, "cpus", "4 of its 16 CPUs");
    evidence.kernels_barred = true;
    expect(&evidence, "cpus", "compute=\"auto\"");
}
END_TEST

START_TEST(waiting_for_files_counts_only_if_it_leaves_workers_idle)
{
    struct evidence evidence = reading();
    expect(&evidence, "disk", "cache=\"disk\"");
    evidence.stuck = true;
    expect(&evidence, "disk", "Reads are slow");
    evidence.since_taken = 6000 * MS;
    expect(&evidence, "disk", "has not returned");
    evidence.stuck = false;
    evidence.recent.working *= 3; /* on a loaded machine */
    evidence.cache = PB__CACHE__CACHE_DISK;
    expect(&evidence, "disk", "--cache-dir");
    evidence.others_working = 2;
    expect(&evidence, "cpus", "Other loaders");
    evidence = behind();
    evidence.recent.disk_wait = 100000 * MS; /* hidden behind many reads at once */
    expect(&evidence, "cpus", "Decoding");
    evidence.recent.working = evidence.recent.disk_wait = 0;
    expect(&evidence, "unknown", "No sample");
    evidence.stuck = true;
    expect(&evidence, "disk", "has not returned");
}
END_TEST

START_TEST(other_limits_are_named)
{
    struct evidence evidence = reading();
    evidence.recent.gpu = 3900 * MS;
    expect(&evidence, "gpu", "less to copy");
    evidence.kernels_forced = true;
    expect(&evidence, "gpu", "compute=\"auto\"");
    evidence.recent.at = 100 * MS;
    expect(&evidence, "unknown", "just begun");
    evidence.starved = true;
    expect(&evidence, "unknown", "--memory");
}
END_TEST

struct run {
    struct share share;
    struct gauges gauges;
    struct meter meter;
    int64_t now;
};

static void begin(struct run *run)
{
    meter_init(&run->meter, &run->share);
    run->now = run->meter.opened_at;
    meter_update(&run->meter, &run->gauges, run->now, true, true);
}

/* Steps of 100 ms and 10 samples, in each of which the trainer waits so long. */
static void train(struct run *run, int steps, int64_t wait)
{
    while (steps-- > 0) {
        gauges_set_waiting(&run->gauges, run->now += 100 * MS - wait, true);
        meter_update(&run->meter, &run->gauges, run->now += wait, true, wait > 0);
        meter_note_offer(&run->meter, 10);
        gauges_set_waiting(&run->gauges, run->now, false);
        run->gauges.taken += 10;
    }
}

START_TEST(the_meter_forgets_what_is_not_recent)
{
    struct run run = {0};
    begin(&run);
    train(&run, 1, 100 * MS);
    train(&run, 10, 0);
    ck_assert_int_eq(meter_recent(&run.meter).hungry, 0);
    train(&run, 200, 75 * MS);
    struct reading recent = meter_recent(&run.meter);
    ck_assert(recent.at > 4000 * MS && recent.at <= 5000 * MS);
    ck_assert_int_eq(recent.taken, recent.at / (10 * MS));
    ck_assert_int_eq(recent.hungry, recent.at / 4 * 3);
    ck_assert_int_eq(run.meter.now.waited, 15100 * MS);

    run.now += 60000 * MS;
    train(&run, 11, 50 * MS);
    recent = meter_recent(&run.meter);
    ck_assert_int_eq(recent.at, 1000 * MS);
    ck_assert_int_eq(recent.waited, 500 * MS);
}
END_TEST

START_TEST(the_meter_divides_cpu_time_as_the_stopwatches_do)
{
    struct run run = {0};
    begin(&run);
    run.share.cpu_ns = 1000 * MS;
    run.share.read_ns = 200 * MS;
    run.meter.stages.decode_ns = 3000 * MS;
    run.meter.stages.augment_ns = 1000 * MS;
    train(&run, 2, 0);
    ck_assert_int_eq(run.meter.now.decode, 600 * MS);
    ck_assert_int_eq(run.meter.now.augment, 200 * MS);
    ck_assert_int_eq(run.meter.now.working, 4000 * MS);
}
END_TEST

START_TEST(the_meter_believes_only_what_can_be_true)
{
    static const uint64_t lies[] = {UINT64_MAX, 0, UINT64_MAX - 1, 1, (uint64_t)INT64_MAX + 1, 2};
    struct run run = {0};
    begin(&run);
    train(&run, 3, 10 * MS);
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        struct reading before = run.meter.now;
        run.gauges.waited = run.gauges.taken = lies[i];
        meter_update(&run.meter, &run.gauges, run.now += MS, true, true);
        ck_assert_int_eq(run.meter.now.taken, 30);
        ck_assert_int_ge(run.meter.now.waited, before.waited);
        ck_assert_int_le(run.meter.now.waited, before.waited + MS);
    }
}
END_TEST

TCase *verdict_case(void)
{
    return CASE(
        "verdict", a_trainer_that_finds_its_batches_ready_is_the_limit,
        busy_cpus_get_the_advice_that_fits, waiting_for_files_counts_only_if_it_leaves_workers_idle,
        other_limits_are_named, the_meter_forgets_what_is_not_recent,
        the_meter_divides_cpu_time_as_the_stopwatches_do, the_meter_believes_only_what_can_be_true);
}
