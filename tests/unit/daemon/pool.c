#include "daemon/pipeline/pool.h"

#include <semaphore.h>

#include "tests/unit/daemon/suite.h"

#define MAX_ITEMS 1000

struct chore {
    struct work work;
    int64_t cost_ns; /* of CPU time per job */
    struct chore *rival;
    int64_t rivals_time; /* when this one finished */
    uint8_t runs[MAX_ITEMS];
    _Atomic unsigned workers; /* a bit for each that took part */
    bool gated;               /* each job says that it has started, and waits to be let through */
    bool finished, delivered;
};

static struct error err;
static uv_loop_t loop;
static struct budget budget;
static struct mailbox mailbox;
static struct pool pool;
static struct share shares[2];
static sem_t started, gate;

static void resize(unsigned threads)
{
    cpu_set_t cpus;
    ck_assert_int_eq(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
    ck_assert_int_eq(pool_resize(&pool, threads, &cpus, &err), 0);
}

static void set_up(void)
{
    ck_assert(uv_loop_init(&loop) == 0 && mailbox_init(&mailbox, &loop, &err) == 0);
    budget_init(&budget, GIB);
    pool_init(&pool, &budget, &mailbox, false);
    share_init(&shares[0]);
    share_init(&shares[1]);
    sem_init(&started, 0, 0);
    sem_init(&gate, 0, 0);
}

static void tear_down(void)
{
    pool_stop(&pool);
    uv_close((uv_handle_t *)&pool.timer, NULL);
    uv_close((uv_handle_t *)&mailbox.bell, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    ck_assert_int_eq(uv_loop_close(&loop), 0);
}

static void run(struct work *work, struct worker *worker, uint32_t first, uint32_t count)
{
    struct chore *chore = CONTAINER_OF(work, struct chore, work);
    if (chore->gated) {
        sem_post(&started);
        sem_wait(&gate);
    }
    int64_t end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + chore->cost_ns;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
    for (uint32_t i = first; i < first + count; i++)
        chore->runs[i]++;
    chore->workers |= 1U << worker->number;
}

static void finish(struct work *work)
{
    struct chore *chore = CONTAINER_OF(work, struct chore, work);
    for (uint32_t i = 0; i < MAX_ITEMS; i++)
        EXPECT(chore->runs[i] == (i < work->count));
    chore->rivals_time = chore->rival ? chore->rival->work.share->cpu_ns : 0;
    chore->finished = true;
    mailbox_post(&mailbox, &work->letter);
}

static void deliver(struct letter *letter)
{
    struct chore *chore = CONTAINER_OF(letter, struct chore, work.letter);
    ck_assert(!chore->delivered);
    chore->delivered = true;
}

static void submit(struct chore *chore, int share, uint32_t count, uint32_t job_size)
{
    chore->work = (struct work){.count = count,
                                .job_size = job_size,
                                .run = run,
                                .finish = finish,
                                .letter.deliver = deliver};
    pool_submit(&pool, &shares[share], &chore->work);
}

static void await(struct chore *chore)
{
    while (!chore->delivered)
        uv_run(&loop, UV_RUN_ONCE);
}

START_TEST(each_item_runs_once)
{
    static struct chore chores[40];
    for (uint32_t i = 0; i < COUNT_OF(chores); i++) {
        resize(1 + i % 5);
        submit(&chores[i], i % 2, 1 + i * 25, 1 + i % 8);
    }
    for (size_t i = 0; i < COUNT_OF(chores); i++) {
        await(&chores[i]);
        ck_assert(chores[i].finished);
    }
}
END_TEST

START_TEST(all_active_workers_run_and_parked_ones_do_not)
{
    static struct chore together = {.gated = true}, alone = {.cost_ns = 100000};
    resize(3);
    submit(&together, 0, 3, 1);
    for (int i = 0; i < 3; i++)
        sem_wait(&started);
    for (int i = 0; i < 3; i++)
        sem_post(&gate);
    await(&together);
    resize(1);
    submit(&alone, 0, 200, 1);
    await(&alone);
    ck_assert(together.workers == 7 && alone.workers == 1);
}
END_TEST

START_TEST(cancelled_work_comes_back_after_its_running_jobs)
{
    static struct chore running = {.gated = true}, queued;
    resize(1);
    submit(&running, 0, 10, 2);
    submit(&queued, 0, 10, 2);
    sem_wait(&started);
    pool_cancel(&pool, &running.work);
    pool_cancel(&pool, &queued.work);
    await(&queued);
    ck_assert(!running.delivered);
    sem_post(&gate);
    await(&running);
    ck_assert(!running.finished && running.runs[1] == 1 && running.runs[2] == 0);
    ck_assert(!queued.finished && queued.runs[0] == 0);
}
END_TEST

/* Taking turns by jobs would give the dear ones ten times as much. */
START_TEST(shares_are_equal_in_cpu_time)
{
    static struct chore dear = {.cost_ns = 2000000}, cheap = {.cost_ns = 200000, .rival = &dear};
    submit(&dear, 0, 100, 1);
    submit(&cheap, 1, 250, 1);
    resize(1);
    await(&cheap);
    await(&dear);
    ck_assert_double_eq_tol((double)cheap.rivals_time / (double)shares[1].cpu_ns, 1, 0.3);
}
END_TEST

/* The newcomer is 200 ms behind, and may catch up on only 50 of them before it has to share. */
START_TEST(a_share_cannot_save_up_while_it_has_no_work)
{
    static struct chore past = {.cost_ns = 2000000}, blocker = {.gated = true};
    static struct chore old = {.cost_ns = 2000000}, new = {.cost_ns = 2000000, .rival = &old};
    resize(1);
    submit(&past, 0, 100, 1);
    submit(&blocker, 0, 1, 1);
    sem_wait(&started);
    int64_t before = shares[0].cpu_ns;
    submit(&old, 0, 50, 1);
    submit(&new, 1, 50, 1);
    sem_post(&gate);
    await(&new);
    await(&old);
    ck_assert_int_gt(new.rivals_time - before, 25000000);
}
END_TEST

/* Both nodes have all the CPUs, so that this runs on any machine. */
START_TEST(jobs_stay_on_their_node_until_they_pile_up)
{
    static struct chore near[2] = {{.cost_ns = 100000}, {.cost_ns = 100000}};
    static struct chore pile[3] = {{.gated = true}, {.gated = true}, {.gated = true}};
    pool.numa.nodes = 2;
    memset(pool.numa.cpus, 0xff, 2 * sizeof(*pool.numa.cpus));
    resize(2);
    for (int node = 0; node < 2; node++)
        pool_set_node(&pool, &shares[node], node);
    for (int node = 0; node < 2; node++) {
        submit(&near[node], node, 100, 1);
        await(&near[node]);
        ck_assert_uint_eq(near[node].workers, 1U << node);
    }
    for (int i = 0; i < 3; i++)
        submit(&pile[i], 1, 1, 1);
    for (int i = 0; i < 2; i++)
        sem_wait(&started); /* two at once, so one is on the other node */
    for (int i = 0; i < 3; i++)
        sem_post(&gate);
    for (int i = 0; i < 3; i++)
        await(&pile[i]);
}
END_TEST

TCase *pool_case(void)
{
    TCase *tests = CASE("pool", each_item_runs_once, all_active_workers_run_and_parked_ones_do_not,
                        cancelled_work_comes_back_after_its_running_jobs,
                        shares_are_equal_in_cpu_time, a_share_cannot_save_up_while_it_has_no_work,
                        jobs_stay_on_their_node_until_they_pile_up);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    return tests;
}
