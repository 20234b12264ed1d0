/* The index store gives back what it was given or nothing, whatever happens to its files. */
#include <check.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/unit/cache/support.h"

#define MINUTE 60
#define DAY (24 * 60 * MINUTE)

static struct index_store store;
static const char *const kinds[] = {"table", "log"};

static void set_up(void)
{
    scratch_make();
    open_store(&store, 64 * MIB);
}

static void tear_down(void)
{
    index_store_clear(&store);
    scratch_remove();
}

static void restart(uint64_t limit)
{
    index_store_clear(&store);
    open_store(&store, limit);
}

/* Does what an epoch does with `count` records, and returns how many it found. */
static int visit(struct index_store *in, int first, int count, int size)
{
    int found = 0;
    for (int number = first; number < first + count; number++) {
        if (recall(in, number) == size)
            found++;
        else
            keep(in, number, size);
    }
    return found;
}

static bool problem_has(const char *words)
{
    struct index_report report = index_store_report(&store);
    return strstr(report.problem, words) != NULL;
}

START_TEST(every_fact_is_part_of_the_identity)
{
    struct stat changed[8] = {
        [1].st_dev = 1,         [2].st_ino = 1,          [3].st_size = 1,
        [4].st_mtim.tv_sec = 1, [5].st_mtim.tv_nsec = 1, [6].st_ctim.tv_sec = 1,
        [7].st_ctim.tv_nsec = 1};
    struct identity all[10] = {[8] = identity_of(changed, 1, 0), [9] = identity_of(changed, 0, 1)};
    for (int i = 0; i < 8; i++)
        all[i] = identity_of(&changed[i], 0, 0);
    for (int i = 0; i < 10; i++)
        for (int k = 0; k < i; k++)
            ck_assert(all[i].low != all[k].low && all[i].high != all[k].high);
}
END_TEST

START_TEST(a_file_settles_a_tick_after_it_changed)
{
    const int64_t ms = 1000000, at = 1800000000000 * ms;
    struct stat fine = {.st_ctim = {1800000000, 5 * ms}}, coarse = {.st_ctim = {1800000000, 0}};
    ck_assert_int_eq(identity_unsettled_ns(&fine, at + 15 * ms), 15 * ms);
    ck_assert_int_eq(identity_unsettled_ns(&fine, at + 30 * ms), 0);
    ck_assert_int_eq(identity_unsettled_ns(&fine, at), 30 * ms);
    ck_assert_int_eq(identity_unsettled_ns(&fine, at - 9000 * ms), 0);
    ck_assert_int_eq(identity_unsettled_ns(&coarse, at + 1999 * ms), 26 * ms);
    ck_assert_int_eq(identity_unsettled_ns(&coarse, at + 2025 * ms), 0);
    ck_assert_int_eq(identity_unsettled_ns(&(struct stat){.st_ctim.tv_sec = INT64_MAX}, at), 0);
}
END_TEST

START_TEST(many_records_survive_a_restart_at_little_cost)
{
    const int count = 60000, size = 64;
    ck_assert_int_eq(visit(&store, 0, count, size), 0);
    restart(64 * MIB);
    ck_assert_int_eq(visit(&store, 0, count, size), count);
    ck_assert_int_eq(recall(&store, count), -1);
    ck_assert_uint_le(store_bytes(), count * (size + 48));
    ck_assert_uint_eq(index_store_report(&store).bytes, store_bytes());
}
END_TEST

START_TEST(a_foreseen_epoch_takes_few_steps_and_no_more_room)
{
    const int count = 2000, size = 4000;
    int steps = 0;
    for (int number = 0; number < count; number++) {
        uint64_t before = index_store_report(&store).bytes;
        ck_assert(keep_of_many(&store, number, size, count - number));
        steps += index_store_report(&store).bytes != before;
    }
    ck_assert_int_le(steps, 20);
    ck_assert_int_eq(visit(&store, 0, count, size), count);
    uint64_t bytes = store_bytes();
    ck_assert_uint_le(bytes, count * (size + 48) * 65 / 64);

    restart(64 * MIB);
    for (int number = count; number < count + 50; number++)
        ck_assert(keep_of_many(&store, number, size, 1000000));
    ck_assert_uint_le(store_bytes(), bytes + 3 * 50 * (size + 48));
}
END_TEST

START_TEST(a_record_is_replaced_but_not_repeated)
{
    for (int size = 0; size < 40; size++) {
        ck_assert(keep(&store, 1, size));
        ck_assert_int_eq(recall(&store, 1), size);
    }
    ck_assert(keep(&store, 1, MAX_RECORD));
    uint64_t bytes = store_bytes();
    for (int i = 0; i < 10; i++)
        ck_assert(keep(&store, 1, MAX_RECORD));
    ck_assert_uint_eq(store_bytes(), bytes);
}
END_TEST

START_TEST(a_full_store_keeps_what_it_has)
{
    restart(MIB);
    visit(&store, 0, 1000, 4000);
    int held = visit(&store, 0, 1000, 4000);
    ck_assert_int_ge(held * 4000, MIB * 95 / 100);
    for (int epoch = 0; epoch < 8; epoch++) {
        fake_seconds += 50 * MINUTE;
        ck_assert_int_eq(visit(&store, held, 1000 - held, 4000), 0);
        ck_assert_int_eq(visit(&store, 0, held, 4000), held);
    }
    ck_assert_uint_le(store_bytes(), MIB);
    ck_assert(problem_has("is full"));
}
END_TEST

/* With the small records it is the table that has no room. */
START_TEST(idle_records_make_way_and_busy_ones_stay)
{
    const int size = _i ? 8 : 1000, many = _i ? 30000 : 1000, few = many / 20;
    restart(MIB / 2);
    visit(&store, 0, many, size);
    ck_assert(problem_has("is full"));
    fake_seconds += 62 * MINUTE;
    ck_assert_int_eq(visit(&store, 0, few, size), few);
    ck_assert_int_eq(visit(&store, many, 4 * few, size), 0);
    ck_assert_int_eq(visit(&store, many, 4 * few, size), 4 * few);
    ck_assert_int_eq(visit(&store, 0, few, size), few);
    ck_assert_uint_le(store_bytes(), MIB / 2);
}
END_TEST

START_TEST(dead_records_among_live_ones_go_after_a_week)
{
    restart(MIB);
    visit(&store, 0, 1100, 1000);
    for (int day = 1; day <= 8; day++) {
        fake_seconds += DAY;
        for (int number = 0; number < 1100; number += 4)
            recall(&store, number);
        visit(&store, 2000, 500, 1000);
        ck_assert_int_eq(visit(&store, 2000, 500, 1000), day < 8 ? 0 : 500);
    }
}
END_TEST

START_TEST(only_a_lower_limit_that_is_asked_for_discards)
{
    visit(&store, 0, 1000, 1000);
    restart(0);
    ck_assert_int_eq(recall(&store, 999), 1000);
    restart(MIB / 2);
    ck_assert_int_eq(recall(&store, 999), -1);
    ck_assert_uint_le(store_bytes(), MIB / 2);
}
END_TEST

START_TEST(a_daemon_with_a_lower_limit_spares_a_running_one)
{
    struct index_store small;
    open_store(&small, MIB / 4);
    ck_assert(keep(&small, 5000, 8));
    visit(&store, 0, 1000, 1000);
    ck_assert_int_gt(visit(&small, 0, 1000, 1000), 200);
    ck_assert_int_eq(visit(&store, 0, 1000, 1000), 1000);
    index_store_clear(&small);
}
END_TEST

START_TEST(files_cut_short_while_mapped_are_rebuilt)
{
    static const off_t lengths[] = {0, 10, 4096, 5000};
    visit(&store, 0, 2000, 100);
    ck_assert_int_eq(truncate(store_file(kinds[_i % 2]), lengths[_i / 2]), 0);
    ck_assert_int_lt(visit(&store, 0, 2000, 100), 2000);
    visit(&store, 0, 2000, 100);
    ck_assert_int_eq(visit(&store, 0, 2000, 100), 2000);
}
END_TEST

START_TEST(a_change_to_any_byte_of_a_record_is_noticed)
{
    ck_assert(keep(&store, 1, 24));
    AUTO_CLOSE int fd = open(store_file("log"), O_RDWR);
    uint8_t *log = mmap(NULL, 40, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    for (int bit = 0; bit < 8 * 40; bit++) {
        log[bit / 8] ^= 1 << bit % 8;
        ck_assert_int_eq(recall(&store, 1), -1);
        log[bit / 8] ^= 1 << bit % 8;
    }
    ck_assert_int_eq(recall(&store, 1), 24);
    munmap(log, 40);
}
END_TEST

START_TEST(a_deleted_directory_is_made_again)
{
    visit(&store, 0, 100, 1000);
    scratch_remove();
    visit(&store, 100, 100, 1000);
    visit(&store, 0, 200, 1000);
    restart(0);
    ck_assert_int_eq(visit(&store, 0, 200, 1000), 200);
}
END_TEST

START_TEST(another_version_is_discarded)
{
    ck_assert(keep(&store, 1, 8));
    struct index_store newer;
    index_store_init(&newer, (struct index_settings){.directory = scratch, .content_version = 70});
    ck_assert_int_eq(recall(&newer, 1), -1);
    ck_assert_uint_eq(store_bytes(), 0);
    ck_assert_int_eq(recall(&store, 1), 8);
    index_store_clear(&newer);
}
END_TEST

START_TEST(files_that_others_could_change_are_not_used)
{
    ck_assert(keep(&store, 1, 8));
    ck_assert_int_eq(chmod(store_file(kinds[_i]), 0660), 0);
    restart(0);
    ck_assert_int_eq(recall(&store, 1), -1);
    ck_assert(problem_has("only user"));
}
END_TEST

START_TEST(a_link_is_not_followed)
{
    ck_assert_int_eq(symlink("precious", store_file(kinds[_i])), 0);
    ck_assert(!keep(&store, 1, 8));
    ck_assert_int_eq(access(store_file(kinds[_i]), F_OK), -1);
}
END_TEST

START_TEST(a_stopped_daemon_holds_up_nobody)
{
    ck_assert(keep(&store, 1, 8));
    int fd = open(store_file("table"), O_RDWR);
    ck_assert_int_eq(flock(fd, LOCK_EX), 0);
    ck_assert(!keep(&store, 2, MAX_RECORD));
    ck_assert(problem_has("locked"));
    ck_assert_int_eq(recall(&store, 1), 8);
    close(fd);
    fake_seconds += MINUTE;
    ck_assert(keep(&store, 2, MAX_RECORD));
    ck_assert(!problem_has("locked"));
}
END_TEST

START_TEST(keeping_resumes_when_the_disk_has_room_again)
{
    struct rlimit usual, tight;
    getrlimit(RLIMIT_FSIZE, &usual);
    tight = (struct rlimit){100000, usual.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    visit(&store, 0, 300, 1000);
    setrlimit(RLIMIT_FSIZE, &usual);
    ck_assert(problem_has("File too large"));
    fake_seconds += MINUTE;
    ck_assert_int_gt(visit(&store, 0, 300, 1000), 80);
    ck_assert_int_eq(visit(&store, 0, 300, 1000), 300);
}
END_TEST

static void *visit_half(void *first)
{
    visit(&store, *(int *)first, 6000, 200);
    return NULL;
}

/* A record that is kept just as the table doubles may be lost; none may be wrong. */
START_TEST(threads_share_the_store)
{
    pthread_t threads[4];
    int firsts[] = {0, 0, 6000, 6000};
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, visit_half, &firsts[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_ge(visit(&store, 0, 12000, 200), 11900);
    ck_assert_int_eq(visit(&store, 0, 12000, 200), 12000);
}
END_TEST

static pid_t start_writer(int first, _Atomic int *progress)
{
    *progress = 0;
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    if (pid > 0)
        return pid;
    for (; *progress < 2000; ++*progress)
        keep(&store, first + *progress, 1000);
    for (;;)
        pause();
}

START_TEST(writers_may_be_killed_at_any_moment)
{
    _Atomic int *progress = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    for (int round = 0; round < 12; round++) {
        int firsts[] = {4000 * round, 4000 * round + 2000};
        pid_t pids[] = {start_writer(firsts[0], progress), start_writer(firsts[1], progress + 1)};
        while (progress[0] < 20 * round || progress[1] < 20 * round)
            sched_yield();
        for (int i = 0; i < 2; i++) {
            kill(pids[i], SIGKILL);
            waitpid(pids[i], NULL, 0);
        }
        for (int i = 0; i < 2; i++)
            ck_assert_int_ge(visit(&store, firsts[i], progress[i], 1000), progress[i] * 9 / 10 - 2);
        restart(64 * MIB);
    }
    munmap(progress, 8);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("index store");
    TCase *tests = tcase_create("store");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, every_fact_is_part_of_the_identity);
    tcase_add_test(tests, a_file_settles_a_tick_after_it_changed);
    tcase_add_test(tests, many_records_survive_a_restart_at_little_cost);
    tcase_add_test(tests, a_foreseen_epoch_takes_few_steps_and_no_more_room);
    tcase_add_test(tests, a_record_is_replaced_but_not_repeated);
    tcase_add_test(tests, a_full_store_keeps_what_it_has);
    tcase_add_loop_test(tests, idle_records_make_way_and_busy_ones_stay, 0, 2);
    tcase_add_test(tests, dead_records_among_live_ones_go_after_a_week);
    tcase_add_test(tests, only_a_lower_limit_that_is_asked_for_discards);
    tcase_add_test(tests, a_daemon_with_a_lower_limit_spares_a_running_one);
    tcase_add_loop_test(tests, files_cut_short_while_mapped_are_rebuilt, 0, 8);
    tcase_add_test(tests, a_change_to_any_byte_of_a_record_is_noticed);
    tcase_add_test(tests, a_deleted_directory_is_made_again);
    tcase_add_test(tests, another_version_is_discarded);
    tcase_add_loop_test(tests, files_that_others_could_change_are_not_used, 0, 2);
    tcase_add_loop_test(tests, a_link_is_not_followed, 0, 2);
    tcase_add_test(tests, a_stopped_daemon_holds_up_nobody);
    tcase_add_test(tests, keeping_resumes_when_the_disk_has_room_again);
    tcase_add_test(tests, threads_share_the_store);
    tcase_add_test(tests, writers_may_be_killed_at_any_moment);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
