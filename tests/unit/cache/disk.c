/* The disk cache gives back what it was given or nothing, whatever happens to its files. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "daemon/cache/disk_format.h"
#include "tests/unit/cache/disk_support.h"
#include "tests/unit/cases.h"
#include "tests/unit/scratch.h"

#define ROOMY (256 * MIB)
#define NOBODY 65534

static struct scratch scratch;
static struct disk_cache *cache;
static struct disk_shelf *shelf; /* number 0 */
static _Atomic int64_t skipped_seconds;

int __real_clock_gettime(clockid_t clock, struct timespec *now); // NOLINT: the linker's names
int __wrap_clock_gettime(clockid_t clock, struct timespec *now); // NOLINT
int __real_fstatvfs64(int fd, struct statvfs *disk);             // NOLINT
int __wrap_fstatvfs64(int fd, struct statvfs *disk);             // NOLINT

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) // NOLINT
{
    int result = __real_clock_gettime(clock, now);
    now->tv_sec += skipped_seconds;
    return result;
}

static uint64_t disk_size; /* of a disk that holds only the scratch folder, or 0 for the real one */

int __wrap_fstatvfs64(int fd, struct statvfs *disk) // NOLINT
{
    if (!disk_size)
        return __real_fstatvfs64(fd, disk);
    *disk = (struct statvfs){
        .f_frsize = 1, .f_blocks = disk_size, .f_bavail = disk_size - tree_bytes(scratch.path)};
    return 0;
}

static void stop(void)
{
    disk_shelf_close(TAKE(shelf));
    disk_cache_free(TAKE(cache));
}

static void restart(uint64_t limit)
{
    stop();
    cache = disk_cache_new(scratch.path, limit, TEST_VERSION);
    shelf = open_shelf(cache, 0);
}

static void set_up(void)
{
    scratch = scratch_make();
    disk_size = 0;
    restart(ROOMY);
    ck_assert_ptr_nonnull(shelf);
}

static void tear_down(void)
{
    stop();
    scratch_remove(&scratch);
}

static const char *file(const char *name)
{
    return shelf_path(scratch.path, 0, name);
}

static off_t size_of(const char *name)
{
    struct stat status;
    EXPECT(stat(file(name), &status) == 0);
    return status.st_size;
}

static bool exists(unsigned number)
{
    return access(shelf_path(scratch.path, number, ""), F_OK) == 0;
}

static unsigned count_held(struct disk_shelf *in, uint64_t first, unsigned count)
{
    unsigned held = 0;
    for (uint64_t number = first; number < first + count; number++)
        held += get_entry(in, number) >= 0;
    return held;
}

static bool problem_has(const char *words)
{
    struct disk_report report = disk_cache_report(cache);
    return *words ? strstr(report.problem, words) != NULL : !*report.problem;
}

static void flip(const char *name, off_t offset)
{
    uint8_t byte;
    AUTO_CLOSE int fd = open(file(name), O_RDWR);
    EXPECT(pread(fd, &byte, 1, offset) == 1);
    byte ^= 1 << offset % 8;
    EXPECT(pwrite(fd, &byte, 1, offset) == 1);
}

struct seen {
    unsigned count;
    struct shelf_label label; /* with the report, of the first */
    struct shelf_report report;
};

static void see(void *context, const struct shelf_report *report)
{
    struct seen *seen = context;
    if (seen->count++ == 0)
        *seen = (struct seen){1, *report->label, *report};
}

static struct seen list(void)
{
    struct error err;
    struct seen seen = {0};
    EXPECT(disk_cache_list(cache, see, &seen, &err) == 0);
    return seen;
}

static void fill_and_close(unsigned number, unsigned count, uint64_t size)
{
    struct disk_shelf *other = open_shelf(cache, number);
    run_epoch(other, 0, count, size);
    disk_shelf_close(other);
}

START_TEST(entries_of_any_size_survive_a_restart)
{
    const int64_t sizes[] = {0, 1, 1023, 4096, 150528, 9 * MIB + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        put_entry(shelf, i, sizes[i]);
    ck_assert_uint_eq(run_epoch(shelf, 100, 5000, 50), 0);
    ck_assert_uint_eq(count_held(shelf, 100, 5000), 5000);
    uint64_t bytes = tree_bytes(scratch.path);
    put_entry(shelf, 2, sizes[2]);
    ck_assert_uint_eq(tree_bytes(scratch.path), bytes);
    ck_assert_uint_eq(disk_cache_report(cache).bytes, bytes);
    ck_assert(!disk_shelf_has_room(shelf, DISK_MAX_SIZE + 1));

    restart(ROOMY);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ck_assert_int_eq(get_entry(shelf, i), sizes[i]);
    ck_assert_uint_eq(count_held(shelf, 100, 6000), 5000);
    ck_assert(problem_has(""));
}
END_TEST

START_TEST(the_files_are_as_the_manual_says)
{
    static uint64_t content[1000], data[1001], keys[4];
    for (size_t i = 0; i < COUNT_OF(content); i++)
        content[i] = i * i;
    disk_shelf_keep(shelf, (struct identity){3, 4}, content, 8000);
    AUTO_CLOSE int data_fd = open(file("data"), O_RDONLY), keys_fd = open(file("keys"), O_RDONLY);
    EXPECT(read(data_fd, data, 8008) == 8008 && read(keys_fd, keys, 32) == 32);
    const uint64_t facts[] = {3, 4, 8000, XXH3_64bits(content, 8000)};
    ck_assert(memcmp(data, content, 8000) == 0 && data[1000] == XXH3_64bits(facts, 32));
    ck_assert(keys[0] == 3 && keys[1] == 4 && keys[2] == 0);
    ck_assert_uint_eq(keys[3], 8000 | XXH3_64bits(keys, 28) << 32);
}
END_TEST

START_TEST(a_change_to_any_byte_costs_one_entry)
{
    run_epoch(shelf, 0, 4, 24);
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "keys" : "data";
        for (off_t offset = 0; offset < size_of(name); offset++) {
            flip(name, offset);
            restart(ROOMY);
            EXPECT(count_held(shelf, 0, 4) == 3);
            flip(name, offset);
        }
    }
}
END_TEST

START_TEST(a_damaged_entry_is_kept_anew)
{
    run_epoch(shelf, 0, 10, 1000);
    flip("data", 3500);
    ck_assert_uint_eq(run_epoch(shelf, 0, 10, 1000), 9);
    ck_assert_uint_eq(count_held(shelf, 0, 10), 10);
    restart(ROOMY);
    ck_assert_uint_eq(count_held(shelf, 0, 10), 10);
}
END_TEST

START_TEST(an_entry_in_the_place_of_another_is_not_served)
{
    run_epoch(shelf, 0, 2, 100);
    uint8_t entry[108];
    AUTO_CLOSE int fd = open(file("data"), O_RDWR);
    EXPECT(pread(fd, entry, 108, 0) == 108 && pwrite(fd, entry, 108, 108) == 108);
    ck_assert_int_eq(get_entry(shelf, 0), 100);
    ck_assert_int_eq(get_entry(shelf, 1), -1);
}
END_TEST

/* Each entry takes 32 bytes of both files. Half of the cuts are made under a running daemon. */
START_TEST(a_file_cut_anywhere_loses_only_its_end)
{
    struct error err;
    uint64_t freed;
    for (int round = 0; round < 2 * 96; round++) {
        int length = round / 2;
        EXPECT(disk_cache_clear(cache, &freed, &err) == 0);
        EXPECT(run_epoch(shelf, 0, 3, 24) == 0);
        EXPECT(truncate(file(round % 2 ? "keys" : "data"), length) == 0);
        if (length % 2) {
            restart(ROOMY);
            EXPECT(count_held(shelf, 0, 3) == length / 32U);
        }
        put_entry(shelf, 3, 24);
        run_epoch(shelf, 0, 3, 24);
        restart(ROOMY);
        EXPECT(count_held(shelf, 0, 4) == 4);
    }
}
END_TEST

START_TEST(deleted_files_are_made_again)
{
    const char *const names[] = {"keys", "data", NULL};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        run_epoch(shelf, 0, 10, 100);
        tree_remove(names[i] ? file(names[i]) : scratch.path);
        put_entry(shelf, 100 + i, 100);
        restart(ROOMY);
        ck_assert_int_eq(get_entry(shelf, 100 + i), 100);
    }
}
END_TEST

START_TEST(a_listing_names_shelves_and_survives_a_damaged_label)
{
    ck_assert_uint_eq(list().count, 0);
    run_epoch(shelf, 0, 10, 100);
    struct seen seen = list();
    ck_assert(seen.count == 1 && seen.label.kind == SHELF_PIXELS && seen.report.in_use);
    ck_assert_str_eq(seen.label.root, "/data/0");
    ck_assert_uint_eq(seen.report.entries, 10);
    ck_assert_uint_eq(seen.report.bytes, tree_bytes(scratch.path));
    disk_shelf_close(TAKE(shelf));
    ck_assert(!list().report.in_use);
    for (off_t offset = 0; offset < size_of("label"); offset++) {
        flip("label", offset);
        EXPECT(list().label.kind == SHELF_KINDS);
        restart(ROOMY);
        EXPECT(list().label.kind == SHELF_PIXELS && count_held(shelf, 0, 10) == 10);
    }
}
END_TEST

START_TEST(a_full_cache_keeps_what_it_has)
{
    restart(MIB);
    run_epoch(shelf, 0, 350, 10000);
    unsigned held = MIB / (10000 + DISK_OVERHEAD);
    for (int epoch = 0; epoch < 8; epoch++) {
        skipped_seconds += 10;
        if (epoch == 2)
            restart(MIB);
        ck_assert_uint_eq(run_epoch(shelf, 0, 350, 10000), held);
    }
    ck_assert_uint_le(tree_bytes(scratch.path), MIB);
    ck_assert(problem_has("is full, at its limit"));
}
END_TEST

START_TEST(unused_shelves_make_way_oldest_first)
{
    restart(MIB);
    for (unsigned number = 1; number <= 3; number++) {
        fill_and_close(number, 30, 10000);
        const struct timespec times[] = {{1000 + number, 0}, {1000 + number, 0}};
        EXPECT(utimensat(AT_FDCWD, shelf_path(scratch.path, number, ""), times, 0) == 0);
    }
    fill_and_close(1, 1, 10000);
    ck_assert(!disk_shelf_has_room(shelf, 2 * MIB));
    ck_assert(exists(1) && exists(2) && exists(3));
    run_epoch(shelf, 0, 30, 10000);
    ck_assert(exists(1) && !exists(2) && exists(3));

    struct disk_cache *second = disk_cache_new(scratch.path, MIB, TEST_VERSION);
    struct disk_shelf *held = open_shelf(second, 3);
    run_epoch(shelf, 0, 200, 10000);
    ck_assert(!exists(1));
    ck_assert_uint_eq(count_held(held, 0, 30), 30);
    ck_assert_uint_le(tree_bytes(scratch.path), MIB);
    disk_shelf_close(held);
    disk_cache_free(second);
    skipped_seconds += 2;
    run_epoch(shelf, 0, 200, 10000);
    ck_assert_uint_eq(count_held(shelf, 0, 200), MIB / (10000 + DISK_OVERHEAD));
}
END_TEST

START_TEST(a_lower_limit_is_obeyed)
{
    run_epoch(shelf, 0, 200, 10000);
    fill_and_close(1, 200, 10000);
    restart(MIB);
    ck_assert_uint_le(tree_bytes(scratch.path), MIB);
    ck_assert(disk_shelf_has_room(shelf, 10000));
}
END_TEST

START_TEST(entries_that_are_never_wanted_do_not_fill_it_for_ever)
{
    restart(MIB);
    run_epoch(shelf, 0, 350, 10000);
    restart(MIB);
    for (int epoch = 0; epoch < 4; epoch++) {
        skipped_seconds += 10;
        run_epoch(shelf, 1000, 350, 10000);
    }
    ck_assert_uint_eq(count_held(shelf, 1000, 350), MIB / (10000 + DISK_OVERHEAD));
}
END_TEST

START_TEST(free_space_is_left)
{
    disk_size = 2000000;
    restart(0);
    run_epoch(shelf, 0, 300, 10000);
    ck_assert_uint_eq(count_held(shelf, 0, 300), 99);
    ck_assert(problem_has("half of the free space"));
    restart(ROOMY);
    run_epoch(shelf, 0, 300, 10000);
    ck_assert_uint_eq(count_held(shelf, 0, 300), 189);
    ck_assert(problem_has("the end of the disk's free space"));
}
END_TEST

/* Large entries meet the end in `data`, and empty ones in `keys`. */
START_TEST(keeping_resumes_when_the_disk_has_room_again)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (unsigned number = 1; number <= 2; number++) {
        uint64_t size = number == 1 ? 992 : 0;
        struct disk_shelf *other = open_shelf(cache, number);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){3210, usual.rlim_max});
        run_epoch(other, 0, 200, size);
        setrlimit(RLIMIT_FSIZE, &usual);
        ck_assert(problem_has("File too large") && !disk_shelf_has_room(other, size));
        skipped_seconds += 6;
        ck_assert_uint_eq(run_epoch(other, 0, 200, size), size ? 3 : 100);
        ck_assert(problem_has(""));
        disk_shelf_close(other);
        other = open_shelf(cache, number);
        ck_assert_uint_eq(count_held(other, 0, 200), 200);
        disk_shelf_close(other);
    }
}
END_TEST

/* The disk seems to have room, as one does that others fill between two looks. */
START_TEST(a_disk_that_fills_up_unforeseen_is_named_as_the_cause)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("none", scratch.path, "tmpfs", 0, "size=1m,mode=700") < 0) {
        perror("passing over the full disk, for want of a tmpfs");
        return;
    }
    disk_size = GIB;
    restart(ROOMY);
    run_epoch(shelf, 0, 20, 100000);
    ck_assert(problem_has("No space left on device"));
    unsigned held = count_held(shelf, 0, 20);
    ck_assert(held > 0 && held <= 10);

    EXPECT(mount(NULL, scratch.path, NULL, MS_REMOUNT, "size=4m") == 0);
    skipped_seconds += 6;
    ck_assert_uint_eq(run_epoch(shelf, 0, 20, 100000), held);
    ck_assert(problem_has("") && count_held(shelf, 0, 20) == 20);
    EXPECT(umount2(scratch.path, MNT_DETACH) == 0);
}
END_TEST

START_TEST(a_read_only_directory_still_serves)
{
    run_epoch(shelf, 0, 10, 100);
    bool root = geteuid() == 0; /* whom modes do not stop */
    const char *const names[] = {"keys", "data", "label", "", ".."};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        EXPECT(!root || chown(file(names[i]), NOBODY, -1) == 0);
        EXPECT(chmod(file(names[i]), 0500) == 0);
    }
    EXPECT(!root || seteuid(NOBODY) == 0);
    restart(ROOMY);
    ck_assert_uint_eq(run_epoch(shelf, 0, 20, 100), 10);
    ck_assert_uint_eq(count_held(shelf, 0, 20), 10);
    ck_assert(problem_has("Permission denied"));
    ck_assert_ptr_null(open_shelf(cache, 1));
    struct error err;
    uint64_t freed;
    EXPECT_ERROR(disk_cache_clear(cache, &freed, &err), err, ERROR_SYSTEM, "cannot remove");
    EXPECT(!root || seteuid(0) == 0);
    EXPECT(chmod(scratch.path, 0700) == 0 && chmod(file(""), 0700) == 0);
}
END_TEST

START_TEST(what_others_could_change_is_not_used)
{
    const char *const names[] = {"keys", "data", ""};
    run_epoch(shelf, 0, 10, 100);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        EXPECT(chmod(file(names[i]), 0770) == 0);
        restart(ROOMY);
        ck_assert(!shelf && problem_has("only user"));
        ck_assert_uint_eq(run_epoch(shelf, 0, 10, 100), 0);
        EXPECT(chmod(file(names[i]), 0700) == 0);
    }
}
END_TEST

START_TEST(a_link_is_neither_followed_nor_emptied)
{
    char target[64];
    snprintf(target, sizeof(target), "%s/precious", scratch.path);
    put_entry(shelf, 0, 100);
    EXPECT(rename(file("data"), target) == 0 && symlink(target, file("data")) == 0);
    restart(ROOMY);
    ck_assert(!shelf && problem_has("only user"));
    struct error err;
    uint64_t freed;
    EXPECT(unlink(file("label")) == 0);
    EXPECT(link(target, file("label")) == 0 && disk_cache_clear(cache, &freed, &err) == 0);
    ck_assert_uint_eq(tree_bytes(scratch.path), 108);
}
END_TEST

START_TEST(another_version_is_not_read_and_goes_once_unused)
{
    run_epoch(shelf, 0, 10, 100);
    struct disk_cache *next = disk_cache_new(scratch.path, ROOMY, TEST_VERSION + 1);
    struct disk_shelf *other = open_shelf(next, 0);
    ck_assert_uint_eq(run_epoch(other, 0, 10, 100), 0);
    ck_assert_uint_eq(count_held(shelf, 0, 10), 10);
    disk_shelf_close(other);
    stop();
    disk_shelf_close(open_shelf(next, 0));
    ck_assert(!exists(0));
    disk_cache_free(next);
}
END_TEST

START_TEST(tables_stay_within_their_bound)
{
    stop();
    cache = disk_cache_new(scratch.path, ROOMY, TEST_VERSION);
    disk_cache_bound_tables(cache, 16 * KIB);
    for (unsigned number = 0; number < 2; number++) {
        shelf = open_shelf(cache, number);
        run_epoch(shelf, 0, 2000, 10);
        unsigned held = count_held(shelf, 0, 2000);
        ck_assert(held >= 16 * KIB / 56 && held <= 16 * KIB / 16);
        ck_assert_uint_eq(size_of("keys"), held * sizeof(struct disk_record));
        ck_assert(problem_has("as many entries as its memory allows"));
        disk_shelf_close(TAKE(shelf));
    }
}
END_TEST

START_TEST(daemons_see_what_others_keep_and_clear)
{
    struct disk_cache *second = disk_cache_new(scratch.path, ROOMY, TEST_VERSION);
    struct disk_shelf *other = open_shelf(second, 0);
    run_epoch(shelf, 0, 10, 100);
    uint64_t bytes = tree_bytes(scratch.path), freed;
    ck_assert_uint_eq(run_epoch(other, 0, 10, 100), 9);
    ck_assert_uint_eq(tree_bytes(scratch.path), bytes);

    struct error err;
    ck_assert_int_eq(disk_cache_clear(cache, &freed, &err), 0);
    ck_assert(freed == bytes && list().count == 0);
    ck_assert_uint_eq(count_held(shelf, 0, 10), 0);
    ck_assert_uint_eq(run_epoch(other, 0, 10, 100), 0);
    ck_assert_uint_eq(count_held(other, 0, 10), 10);
    ck_assert_uint_eq(list().report.entries, 10);
    disk_shelf_close(other);
    disk_cache_free(second);
}
END_TEST

START_TEST(a_stopped_daemon_holds_up_nobody)
{
    put_entry(shelf, 0, 100);
    stop();
    AUTO_CLOSE int folder = open(file(""), O_DIRECTORY);
    EXPECT(flock(folder, LOCK_EX) == 0);
    restart(ROOMY);
    ck_assert(!shelf && problem_has("cannot write to"));
}
END_TEST

static void *work(void *first)
{
    for (int epoch = 0; epoch < 6; epoch++) {
        struct disk_shelf *own = open_shelf(cache, epoch % 2);
        run_epoch(own, *(const int *)first, 300, 2000);
        disk_shelf_close(own);
    }
    return NULL;
}

START_TEST(threads_share_shelves_while_they_are_cleared)
{
    static int firsts[] = {0, 0, 100, 200};
    pthread_t threads[COUNT_OF(firsts)];
    for (int clears = 20; clears >= 0; clears -= 20) {
        struct error err;
        uint64_t freed;
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            pthread_create(&threads[i], NULL, work, &firsts[i]);
        for (int i = 0; i < clears; i++)
            EXPECT(disk_cache_clear(cache, &freed, &err) == 0);
        for (size_t i = 0; i < COUNT_OF(threads); i++)
            pthread_join(threads[i], NULL);
    }
    ck_assert_uint_eq(count_held(shelf, 0, 500), 500);
}
END_TEST

static pid_t start_writer(uint64_t limit, uint64_t first, _Atomic unsigned *written)
{
    *written = 0;
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    restart(limit);
    for (; *written < 150; ++*written)
        put_entry(shelf, first + *written, 30000);
    _exit(0);
}

START_TEST(writers_may_be_killed_at_any_moment)
{
    _Atomic unsigned *written =
        mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (unsigned round = 0; round < 10; round++) {
        pid_t pids[2];
        stop();
        for (unsigned i = 0; i < 2; i++)
            pids[i] = start_writer(ROOMY, (2 * round + i) * 1000, &written[i]);
        while (MIN(written[0], written[1]) <= 3 * round)
            usleep(10);
        for (int i = 0; i < 2; i++)
            EXPECT(kill(pids[i], SIGKILL) == 0 && waitpid(pids[i], NULL, 0) == pids[i]);
        restart(ROOMY);
        for (unsigned i = 0; i < 2; i++) {
            ck_assert_uint_eq(count_held(shelf, (2 * round + i) * 1000, written[i]), written[i]);
            ck_assert_uint_le(count_held(shelf, (2 * round + i) * 1000, 150), written[i] + 1);
        }
    }
    munmap(written, 8);
}
END_TEST

START_TEST(two_processes_share_one_limit)
{
    _Atomic unsigned written;
    stop();
    pid_t pids[] = {start_writer(4 * MIB, 0, &written), start_writer(4 * MIB, 1000, &written)};
    for (int i = 0; i < 2; i++)
        waitpid(pids[i], NULL, 0);
    ck_assert_uint_le(tree_bytes(scratch.path), 4 * MIB + 4 * MIB / 64);
    restart(4 * MIB);
    ck_assert_uint_ge(count_held(shelf, 0, 1150), 4 * MIB / (30000 + DISK_OVERHEAD));
}
END_TEST

int main(void)
{
    TCase *tests = CASE(
        "disk", entries_of_any_size_survive_a_restart, the_files_are_as_the_manual_says,
        a_change_to_any_byte_costs_one_entry, a_damaged_entry_is_kept_anew,
        an_entry_in_the_place_of_another_is_not_served, a_file_cut_anywhere_loses_only_its_end,
        deleted_files_are_made_again, a_listing_names_shelves_and_survives_a_damaged_label,
        a_full_cache_keeps_what_it_has, unused_shelves_make_way_oldest_first,
        a_lower_limit_is_obeyed, entries_that_are_never_wanted_do_not_fill_it_for_ever,
        free_space_is_left, keeping_resumes_when_the_disk_has_room_again,
        a_disk_that_fills_up_unforeseen_is_named_as_the_cause, a_read_only_directory_still_serves,
        what_others_could_change_is_not_used, a_link_is_neither_followed_nor_emptied,
        another_version_is_not_read_and_goes_once_unused, tables_stay_within_their_bound,
        daemons_see_what_others_keep_and_clear, a_stopped_daemon_holds_up_nobody,
        threads_share_shelves_while_they_are_cleared, writers_may_be_killed_at_any_moment,
        two_processes_share_one_limit);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    return RUN_CASES("disk cache", tests);
}
