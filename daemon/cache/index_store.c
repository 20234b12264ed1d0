#include "daemon/cache/index_store.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "daemon/cache/directory.h"
#include "daemon/cache/guard.h"
#include "daemon/cache/index_format.h"
#include "daemon/cache/index_upkeep.h"

#define MAX_ATTEMPTS 8 /* others may take the room that was made */

enum outcome {
    OUTCOME_DONE,
    OUTCOME_ABSENT,
    OUTCOME_NEEDS_UPKEEP,
    OUTCOME_FAULT,
};

/* One guarded look at the mapped files. */
struct visit {
    struct index_store *store;
    struct identity identity;
    struct index_shape shape;
    struct index_record record;
    uint64_t place;
    const void *in;
    void *out;
    enum outcome outcome;
    struct index_need need;
};

void index_store_init(struct index_store *store, struct index_settings settings)
{
    *store = (struct index_store){.settings = settings,
                                  .upkeep_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .report_lock = PTHREAD_MUTEX_INITIALIZER,
                                  .report.limit = settings.limit ?: INDEX_DEFAULT_LIMIT};
    cache_directory_choose(store->directory, settings.directory);
    guard_install();
}

void index_store_clear(struct index_store *store)
{
    store->mapped = false;
    if (store->table.data)
        munmap(TAKE(store->table.data), store->table.size);
    if (store->log.data)
        munmap(TAKE(store->log.data), store->log.size);
}

struct index_report index_store_report(struct index_store *store)
{
    pthread_mutex_lock(&store->report_lock);
    struct index_report report = store->report;
    pthread_mutex_unlock(&store->report_lock);
    return report;
}

void index_store_unmap_pages(struct index_store *store)
{
    if (!store->mapped)
        return;
    madvise(store->log.data, store->log.size, MADV_DONTNEED);
    madvise(store->table.data, store->table.size, MADV_DONTNEED);
}

/* Never 0, so that no slot in use is. Its low bits choose the bucket. */
static uint64_t tag_of(struct identity identity)
{
    return index_word_number(identity.low) ?: 1;
}

static uint64_t checksum_of(struct identity identity, const void *content, uint32_t size)
{
    return XXH3_64bits_withSeed(content, size, identity.high);
}

static uint8_t *log_at(const struct visit *visit, uint64_t place)
{
    return (uint8_t *)visit->store->log.data + place;
}

/* A daemon with a higher limit may have grown the log past this one's mapping. */
static bool in_log(const struct visit *visit, uint64_t place, uint64_t size)
{
    return place + size <= MIN(visit->shape.log_size, visit->store->log.size);
}

/* NULL, with the outcome set, if the table cannot be used. */
static _Atomic uint64_t *find_bucket(struct visit *visit)
{
    struct index_table *table = visit->store->table.data;
    visit->outcome = OUTCOME_NEEDS_UPKEEP;
    if (!index_read_shape(table, &visit->shape) ||
        index_table_size(visit->shape.bucket_bits) > visit->store->table.size)
        return NULL;
    uint64_t bucket = tag_of(visit->identity) % (1ULL << visit->shape.bucket_bits);
    return table->slots + bucket * INDEX_BUCKET_SLOTS;
}

/* The identity's slot, with its record's head and place; or NULL. */
static _Atomic uint64_t *find_slot(struct visit *visit, _Atomic uint64_t *bucket,
                                   struct index_record *record)
{
    uint64_t tag = tag_of(visit->identity);
    for (_Atomic uint64_t *slot = bucket; slot < bucket + INDEX_BUCKET_SLOTS; slot++) {
        uint64_t word = atomic_load_explicit(slot, memory_order_acquire);
        uint64_t place = index_word_place(word);
        if (index_word_number(word) != tag || !in_log(visit, place, sizeof(*record)))
            continue;
        memcpy(record, log_at(visit, place), sizeof(*record));
        visit->place = place;
        if (record->check == (uint32_t)visit->identity.low &&
            in_log(visit, place, sizeof(*record) + record->size))
            return slot;
    }
    return NULL;
}

/* Writes once a minute, so the line is shared by all workers and seldom moves. */
static void mark_used(const struct visit *visit)
{
    struct index_table *table = visit->store->table.data;
    uint64_t part = index_part_size(visit->shape.log_size);
    uint64_t end = visit->place + sizeof(visit->record) + visit->record.size;
    uint32_t now = index_minutes(visit->store);
    for (uint64_t i = visit->place / part; i * part < end; i++)
        if (table->parts[i].used != now)
            table->parts[i].used = now;
}

static void find_record(void *context)
{
    struct visit *visit = context;
    _Atomic uint64_t *bucket = find_bucket(visit);
    if (!bucket)
        return;
    visit->outcome = find_slot(visit, bucket, &visit->record) ? OUTCOME_DONE : OUTCOME_ABSENT;
    if (visit->outcome == OUTCOME_DONE)
        mark_used(visit);
}

static enum outcome run(void (*step)(void *), struct visit *visit)
{
    visit->need = (struct index_need){0};
    return guard_run(step, visit) ? visit->outcome : OUTCOME_FAULT;
}

/* What is wrong with the files is put right when the missing record is kept. */
bool index_store_find(struct index_store *store, struct identity identity, struct index_find *find)
{
    struct visit visit = {.store = store, .identity = identity};
    if (!store->mapped)
        index_upkeep(store, visit.need);
    if (!store->mapped || run(find_record, &visit) != OUTCOME_DONE)
        return false;
    *find = (struct index_find){visit.place, visit.record.checksum, visit.record.size};
    return true;
}

static void copy_content(void *context)
{
    struct visit *visit = context;
    memcpy(visit->out, log_at(visit, visit->place + sizeof(visit->record)), visit->record.size);
}

/* It is the copy that is checked, since the log may change at any time. */
bool index_store_read(struct index_store *store, struct identity identity,
                      const struct index_find *find, void *content)
{
    struct visit visit = {
        .store = store, .place = find->place, .record.size = find->size, .out = content};
    return guard_run(copy_content, &visit) &&
           checksum_of(identity, content, find->size) == find->checksum;
}

/* Doubling the table copies every slot, and the copy in the wrong bucket counts as free. */
static bool is_free(const struct visit *visit, uint64_t word)
{
    uint64_t difference = index_word_number(word) ^ tag_of(visit->identity);
    return index_word_number(word) == 0 || difference % (1ULL << visit->shape.bucket_bits) != 0;
}

/* With a word of 0, only says whether it could. */
static bool fill_free_slot(const struct visit *visit, _Atomic uint64_t *bucket, uint64_t word)
{
    for (_Atomic uint64_t *slot = bucket; slot < bucket + INDEX_BUCKET_SLOTS; slot++) {
        uint64_t old = *slot;
        if (is_free(visit, old) && (!word || atomic_compare_exchange_strong(slot, &old, word)))
            return true;
    }
    return false;
}

static bool take_room(struct visit *visit, uint64_t bytes)
{
    struct index_table *table = visit->store->table.data;
    for (uint64_t cursor = table->cursor;;) {
        uint64_t room = index_cursor_room(cursor);
        visit->place = index_word_place(cursor);
        if (room < bytes || !in_log(visit, visit->place, bytes))
            return false;
        uint64_t next = index_word(visit->place + bytes, (room - bytes) / INDEX_UNIT);
        if (atomic_compare_exchange_weak(&table->cursor, &cursor, next))
            return true;
    }
}

static void write_record(const struct visit *visit)
{
    uint8_t *at = log_at(visit, visit->place);
    memcpy(at + sizeof(visit->record), visit->in, visit->record.size);
    memcpy(at, &visit->record, sizeof(visit->record));
    mark_used(visit);
}

/* Another worker may have just kept the same. */
static bool is_kept(const struct visit *visit, const struct index_record *old)
{
    return memcmp(old, &visit->record, sizeof(*old)) == 0 &&
           memcmp(log_at(visit, visit->place + sizeof(*old)), visit->in, old->size) == 0;
}

/* The slot comes last, so a daemon that dies on the way leaves only unused bytes. */
static void keep_record(void *context)
{
    struct visit *visit = context;
    struct index_record old;
    _Atomic uint64_t *bucket = find_bucket(visit);
    if (!bucket)
        return;
    _Atomic uint64_t *slot = find_slot(visit, bucket, &old);
    uint64_t bytes = round_up(sizeof(old) + visit->record.size, INDEX_UNIT);
    if (slot && is_kept(visit, &old)) {
        visit->outcome = OUTCOME_DONE;
    } else if (!slot && !fill_free_slot(visit, bucket, 0)) {
        visit->need.bucket_bits = visit->shape.bucket_bits;
    } else if (!take_room(visit, bytes)) {
        visit->need.log_bytes = bytes;
    } else {
        write_record(visit);
        uint64_t word = index_word(visit->place, tag_of(visit->identity));
        if (slot)
            *slot = word;
        if (slot || fill_free_slot(visit, bucket, word))
            visit->outcome = OUTCOME_DONE;
    }
}

/* Half of what seems to be coming, but a few new files among many old ones get little. */
static uint64_t foresee(const struct index_store *store, uint64_t to_come)
{
    uint64_t bytes = store->kept_bytes, records = store->kept_records;
    return bytes / (records + 1) * MIN(to_come / 2, 2 * records);
}

bool index_store_keep(struct index_store *store, struct identity identity, const void *content,
                      uint32_t size, uint64_t to_come)
{
    struct visit visit = {
        .store = store,
        .identity = identity,
        .record = {size, (uint32_t)identity.low, checksum_of(identity, content, size)},
        .in = content,
    };
    enum outcome outcome = OUTCOME_NEEDS_UPKEEP;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        if (store->mapped && store->writable &&
            (outcome = run(keep_record, &visit)) == OUTCOME_DONE) {
            store->kept_records++;
            store->kept_bytes += sizeof(visit.record) + size;
            return true;
        }
        visit.need.spare_bytes = foresee(store, to_come);
        if (!index_upkeep(store, visit.need))
            return false;
    }
    if (outcome == OUTCOME_FAULT) {
        struct error err;
        error_format(&err, ERROR_SYSTEM, 0, "the disk of %s is full or failing", store->directory);
        index_refuse(store, &err);
    }
    return false;
}
