#include "daemon/cache/index_upkeep.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "daemon/cache/guard.h"
#include "daemon/cache/index_files.h"
#include "daemon/cache/index_format.h"
#include "daemon/system/log.h"

#define RETRY_SECONDS 5
#define LEAST_GROWTH (16 * KIB)
#define MOST_GROWTH (16 * MIB)
#define MAX_ROOM (3 * GIB) /* the cursor counts up to 4 */

/* A full store takes no new records, since pushing out live ones gains nothing in a shuffled epoch.
 * But it reuses a part that has been idle for so long, or else one that was written so long ago,
 * for a few live records may keep a part busy that is otherwise dead. */
#define IDLE_MINUTES 60
#define OLD_MINUTES (7 * 24 * 60)

struct upkeep {
    struct index_store *store;
    struct index_need need;
    struct index_files files;
    struct index_table *table;
    struct index_shape shape;
    struct error *err;
    int result;
};

static uint64_t total_size(struct index_shape shape)
{
    return index_table_size(shape.bucket_bits) + shape.log_size;
}

/* Blocks are taken now, so that a full disk is an error here and not a fault later. */
static int extend(struct upkeep *upkeep, const struct index_file *file, uint64_t from, uint64_t to)
{
    int failure;
    while ((failure = posix_fallocate(file->fd, (off_t)from, (off_t)(to - from))) == EINTR)
        continue;
    if (!failure)
        return 0;
    if (ftruncate(file->fd, (off_t)from) < 0) /* gives back a part that it may have got */
        log_line("cannot trim the index in %s: %s", upkeep->store->directory, strerror(errno));
    errno = failure;
    return error_from_errno(upkeep->err, "cannot write to %s", upkeep->store->directory);
}

static int start_afresh(struct upkeep *upkeep)
{
    const struct index_files *files = &upkeep->files;
    upkeep->shape = (struct index_shape){.bucket_bits = INDEX_MIN_BUCKET_BITS};
    if (ftruncate(files->table.fd, 0) < 0 || ftruncate(files->log.fd, 0) < 0)
        return error_from_errno(upkeep->err, "cannot write to %s", upkeep->store->directory);
    if (extend(upkeep, &files->table, 0, total_size(upkeep->shape)) < 0)
        return -1;
    upkeep->table->bucket_bits = upkeep->shape.bucket_bits;
    upkeep->table->magic = INDEX_MAGIC;
    return 0;
}

static bool is_sound(struct upkeep *upkeep)
{
    uint64_t table_size = upkeep->files.table.status.st_size;
    struct index_shape *shape = &upkeep->shape;
    if (table_size < sizeof(struct index_table) || !index_read_shape(upkeep->table, shape))
        return false;
    uint64_t cursor = upkeep->table->cursor;
    return table_size >= index_table_size(shape->bucket_bits) &&
           (uint64_t)upkeep->files.log.status.st_size >= shape->log_size &&
           index_word_place(cursor) + index_cursor_room(cursor) <= shape->log_size;
}

static int check_files(struct upkeep *upkeep)
{
    struct index_store *store = upkeep->store;
    bool sound = is_sound(upkeep);
    if ((errno = upkeep->files.write_errno)) {
        store->mapped |= sound;
        return error_from_errno(upkeep->err, "cannot write to %s", store->directory);
    }
    /* Only at the start, or two daemons with different limits would undo each other for ever. */
    bool too_large = sound && !store->mapped && store->settings.limit &&
                     total_size(upkeep->shape) > store->settings.limit;
    if (too_large ||
        (!sound && (upkeep->files.table.status.st_size || upkeep->files.log.status.st_size)))
        log_line("the index in %s is %s; starting it afresh", store->directory,
                 too_large ? "larger than --index-size" : "damaged");
    if ((too_large || !sound) && start_afresh(upkeep) < 0)
        return -1;
    store->mapped = true;
    if (index_table_size(upkeep->shape.bucket_bits) > store->table.size ||
        upkeep->shape.log_size > store->log.size)
        return error_set(upkeep->err, ERROR_SYSTEM,
                         "another daemon has grown the index in %s past this one's --index-size",
                         store->directory);
    return 0;
}

/* By how much the files may grow, in whole pages. If that is less than `least`, says why. */
static uint64_t allowance(struct upkeep *upkeep, uint64_t least)
{
    const struct index_store *store = upkeep->store;
    uint64_t used = total_size(upkeep->shape);
    uint64_t limit = MIN(store->settings.limit ?: INDEX_DEFAULT_LIMIT, INDEX_MAX_LOG);
    const char *reached = "its limit";
    struct statvfs disk;
    if (!store->settings.limit && fstatvfs(upkeep->files.log.fd, &disk) == 0 && disk.f_blocks) {
        uint64_t share = ((uint64_t)disk.f_bavail * disk.f_frsize + used) / 4;
        reached = share < limit ? "a quarter of the free space" : reached;
        limit = MIN(limit, share);
    }
    uint64_t left = limit > used ? (limit - used) / INDEX_PAGE * INDEX_PAGE : 0;
    if (left < least)
        error_format(upkeep->err, ERROR_SYSTEM, 0,
                     "the index in %s is full, at %s; see --index-size and --cache-dir",
                     store->directory, reached);
    return left;
}

/* Readers go on in the lower half until the new size is published. */
static int grow_table(struct upkeep *upkeep)
{
    uint64_t bits = upkeep->shape.bucket_bits, size = index_table_size(bits);
    uint64_t growth = bits < INDEX_MAX_BUCKET_BITS ? index_table_size(bits + 1) - size : UINT64_MAX;
    if (allowance(upkeep, growth) < growth ||
        extend(upkeep, &upkeep->files.table, size, size + growth) < 0)
        return -1;
    _Atomic uint64_t *slots = upkeep->table->slots;
    for (uint64_t count = growth / sizeof(*slots), i = 0; i < count; i++)
        atomic_store_explicit(&slots[count + i], slots[i], memory_order_release);
    upkeep->table->bucket_bits = ++upkeep->shape.bucket_bits;
    return 0;
}

static void merge_parts(struct index_part *parts)
{
    for (int i = 0; i < INDEX_PARTS / 2; i++) {
        parts[i].written = MAX(parts[2 * i].written, parts[2 * i + 1].written);
        parts[i].used = MAX(parts[2 * i].used, parts[2 * i + 1].used);
    }
}

/* Points the cursor at a range of the log, or adds the range to it if they meet. */
static void offer_room(struct upkeep *upkeep, uint64_t start, uint64_t end)
{
    struct index_table *table = upkeep->table;
    uint64_t part = index_part_size(upkeep->shape.log_size);
    for (uint64_t i = start / part; i < divide_up(end, part); i++)
        table->parts[i].written = table->parts[i].used = index_minutes(upkeep->store);
    uint64_t cursor = table->cursor, place;
    do {
        place = index_word_place(cursor);
        if (place + index_cursor_room(cursor) != start)
            place = start;
    } while (!atomic_compare_exchange_weak(
        &table->cursor, &cursor, index_word(place, MIN(end - place, MAX_ROOM) / INDEX_UNIT)));
}

/* A tmpfs would take each page in turn. While it has room to spare, the writers' faults do that
 * side by side instead. */
static int extend_far(struct upkeep *upkeep, uint64_t from, uint64_t to)
{
    const struct index_file *log = &upkeep->files.log;
    struct statfs disk;
    if (fstatfs(log->fd, &disk) == 0 && disk.f_type == TMPFS_MAGIC &&
        (uint64_t)disk.f_bavail * disk.f_bsize >= 16 * MOST_GROWTH)
        return ftruncate(log->fd, (off_t)to);
    return extend(upkeep, log, from, to);
}

/* In steps of 1/64, so that the unused end stays small beside the rest, unless more is on its way.
 * That leaves most of the allowance to the table. */
static int grow_log(struct upkeep *upkeep)
{
    uint64_t size = upkeep->shape.log_size, least = round_up(upkeep->need.log_bytes, INDEX_PAGE);
    uint64_t usual = round_up(MIN(MAX(size / 64, LEAST_GROWTH), MOST_GROWTH), INDEX_PAGE);
    uint64_t allowed = allowance(upkeep, least), end = size + MIN(MAX(usual, least), allowed);
    uint64_t far =
        size + round_up(MIN(MIN(upkeep->need.spare_bytes, MOST_GROWTH), allowed / 4), INDEX_PAGE);
    if (allowed < least)
        return -1;
    if (far > end && extend_far(upkeep, size, far) == 0)
        end = far;
    else if (extend(upkeep, &upkeep->files.log, size, end) < 0)
        return -1;
    for (uint64_t part = index_part_size(size); part < index_part_size(end); part *= 2)
        merge_parts(upkeep->table->parts);
    upkeep->table->log_size = upkeep->shape.log_size = end;
    offer_room(upkeep, size, end);
    return 0;
}

static void forget_range(struct upkeep *upkeep, uint64_t start, uint64_t end)
{
    _Atomic uint64_t *slots = upkeep->table->slots;
    for (uint64_t i = 0; i < (uint64_t)INDEX_BUCKET_SLOTS << upkeep->shape.bucket_bits; i++) {
        uint64_t word = atomic_load_explicit(&slots[i], memory_order_relaxed);
        if (word && index_word_place(word) >= start && index_word_place(word) < end)
            atomic_compare_exchange_strong(&slots[i], &word, 0);
    }
}

/* A time far ahead counts too, or a clock that was once wrong would pin the part. */
static bool has_lapsed(const struct index_part *part, uint32_t now, bool by_age)
{
    int64_t then = by_age ? part->written : part->used;
    return llabs(now - then) > (by_age ? OLD_MINUTES : IDLE_MINUTES);
}

/* Empties the first run of lapsed parts that is long enough. */
static bool reuse_parts(struct upkeep *upkeep, bool by_age)
{
    uint64_t size = upkeep->shape.log_size, part = index_part_size(size), start = 0;
    uint32_t now = index_minutes(upkeep->store);
    for (uint64_t i = 0; i * part < size; i++) {
        uint64_t end = MIN((i + 1) * part, size);
        if (!has_lapsed(&upkeep->table->parts[i], now, by_age)) {
            start = end;
        } else if (end - start >= upkeep->need.log_bytes) {
            forget_range(upkeep, start, end);
            offer_room(upkeep, start, end);
            return true;
        }
    }
    return false;
}

/* Someone else may have met the need while this thread waited for its turn. */
static int meet_need(struct upkeep *upkeep)
{
    int result = 0;
    if (upkeep->need.bucket_bits == upkeep->shape.bucket_bits)
        result = grow_table(upkeep);
    else if (index_cursor_room(upkeep->table->cursor) < upkeep->need.log_bytes)
        result = grow_log(upkeep);
    return result == 0 || reuse_parts(upkeep, false) || reuse_parts(upkeep, true) ? 0 : -1;
}

static void look_after(void *context)
{
    struct upkeep *upkeep = context;
    upkeep->result = check_files(upkeep) ?: meet_need(upkeep);
}

void index_refuse(struct index_store *store, const struct error *err)
{
    char *problem = store->report.problem;
    store->refused_at = index_seconds(store);
    pthread_mutex_lock(&store->report_lock);
    snprintf(problem, sizeof(store->report.problem), "%.500s", err->message);
    bool news = strcmp(store->logged, problem) != 0;
    memcpy(store->logged, problem, sizeof(store->logged));
    pthread_mutex_unlock(&store->report_lock);
    if (news)
        log_line("%s; new indexes are not kept, which costs only speed", err->message);
}

static bool run_upkeep(struct index_store *store, struct index_need need)
{
    struct error err;
    struct upkeep upkeep = {.store = store, .need = need, .err = &err};
    upkeep.result = index_files_open(&upkeep.files, store, &err);
    upkeep.table = store->table.data;
    if (upkeep.result == 0 && !guard_run(look_after, &upkeep))
        upkeep.result =
            error_set(&err, ERROR_SYSTEM, "the disk of %s is full or failing", store->directory);
    struct stat table, log;
    bool measured =
        fstat(upkeep.files.table.fd, &table) == 0 && fstat(upkeep.files.log.fd, &log) == 0;
    index_files_close(&upkeep.files);

    pthread_mutex_lock(&store->report_lock);
    store->report.bytes = measured ? table.st_size + log.st_size : 0;
    if (upkeep.result == 0)
        store->report.problem[0] = 0;
    pthread_mutex_unlock(&store->report_lock);
    if (upkeep.result < 0)
        index_refuse(store, &err);
    return upkeep.result == 0;
}

static bool is_resting(const struct index_store *store)
{
    return llabs(index_seconds(store) - store->refused_at) < RETRY_SECONDS;
}

bool index_upkeep(struct index_store *store, struct index_need need)
{
    if (is_resting(store))
        return false;
    pthread_mutex_lock(&store->upkeep_lock);
    bool met = !is_resting(store) && run_upkeep(store, need);
    pthread_mutex_unlock(&store->upkeep_lock);
    return met;
}
