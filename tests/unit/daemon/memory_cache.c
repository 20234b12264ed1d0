/* The memory cache, with threads that make, read, evict and clear at once. */
#include <string.h>

#include "daemon/cache/memory_cache.h"
#include "kernels/random.h"
#include "tests/unit/daemon/suite.h"

#define THREADS 4
#define KEYS 300

struct rig {
    struct budget budget;
    struct memory_cache cache;
    struct shelf *shelves[2];
    _Atomic unsigned made[KEYS], hits, next_seed;
    bool disturbs;
};

static void rig_init(struct rig *rig, uint64_t limit, enum shelf_kind second)
{
    budget_init(&rig->budget, limit);
    memory_cache_init(&rig->cache, &rig->budget);
    rig->shelves[0] =
        shelf_open(&rig->cache, &(struct shelf_label){{1, 0}, SHELF_PIXELS, ""}, false);
    rig->shelves[1] = shelf_open(&rig->cache, &(struct shelf_label){{2, 0}, second, ""}, false);
    shelf_set_window(rig->shelves[1], limit / 4);
}

static void rig_clear(struct rig *rig)
{
    shelf_close(rig->shelves[0], false);
    shelf_close(rig->shelves[1], false);
    memory_cache_clear(&rig->cache);
    ck_assert_uint_eq(budget_used(&rig->budget, BUDGET_CACHES), 0);
    ck_assert(list_empty(&rig->cache.shelves));
    for (int i = 0; i < CACHE_STRIPES; i++)
        ck_assert(list_empty(&rig->cache.stripes[i].claims));
}

static void visit(struct rig *rig, uint64_t number, bool fails)
{
    uint64_t size = 1 + number * 131;
    struct kept kept = {0};
    AUTO_CLAIM struct claim claim = {0};
    if (memory_cache_find(&rig->cache, identity_of_bytes(&number, sizeof(number)), &kept))
        EXPECT(kept.size == size && kept.data[size - 1] == number % 251);
    kept_release(&kept);
    enum claiming result = memory_cache_claim(
        &rig->cache, identity_of_bytes(&number, sizeof(number)), true, &claim, &kept);
    uint8_t *room = claim_reserve(&claim, rig->shelves[number % 2], size, 1000);
    rig->hits += result == CLAIM_FOUND;
    if (room)
        memset(room, fails ? 0xff : (int)(number % 251), size);
    if (room && !fails) {
        rig->made[number]++;
        kept = claim_publish(&claim);
    }
    for (uint64_t i = 0; i < kept.size; i += 97)
        EXPECT(kept.size == size && kept.data[i] == number % 251);
    kept_release(&kept);
}

static void *work(void *argument)
{
    struct rig *rig = argument;
    struct draws draws = {.seed = rig->next_seed++};
    for (int i = 0; i < 3000; i++) {
        visit(rig, draw_below(&draws, KEYS), draw_chance(&draws, 0.1));
        if (rig->disturbs && draw_chance(&draws, 0.002))
            memory_cache_clear(&rig->cache);
        if (rig->disturbs && draw_chance(&draws, 0.01) &&
            budget_try(&rig->budget, BUDGET_RINGS, MIB))
            budget_return(&rig->budget, BUDGET_RINGS, MIB);
    }
    return NULL;
}

static void run_threads(struct rig *rig)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, rig), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

START_TEST(each_entry_is_made_once)
{
    static struct rig rig;
    rig_init(&rig, 64 * MIB, SHELF_PREFIX);
    run_threads(&rig);
    for (int i = 0; i < KEYS; i++)
        EXPECT(rig.made[i] == 1);
    rig_clear(&rig);
}
END_TEST

START_TEST(what_is_being_read_outlasts_its_eviction)
{
    static struct rig rig = {.disturbs = true};
    rig_init(&rig, 3 * MIB, SHELF_WINDOW);
    run_threads(&rig);
    ck_assert_uint_gt(rig.hits, 500);
    rig_clear(&rig);
}
END_TEST

START_TEST(rings_and_work_take_what_the_cache_has)
{
    static struct rig rig;
    struct error err;
    rig_init(&rig, 4 * MIB, SHELF_PREFIX);
    run_threads(&rig);
    ck_assert_uint_gt(budget_used(&rig.budget, BUDGET_CACHES), 3 * MIB);
    ck_assert(budget_try(&rig.budget, BUDGET_RINGS, 2 * MIB));
    ck_assert_uint_gt(budget_used(&rig.budget, BUDGET_CACHES), MIB);
    ck_assert_int_eq(budget_wait(&rig.budget, 2 * MIB, &err), 0);
    rig_clear(&rig);
}
END_TEST

TCase *memory_cache_case(void)
{
    return CASE("memory cache", each_entry_is_made_once, what_is_being_read_outlasts_its_eviction,
                rings_and_work_take_what_the_cache_has);
}
