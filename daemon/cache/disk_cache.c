#include "daemon/cache/disk_cache.h"

#include <fcntl.h>
#include <sys/uio.h>

#include "daemon/cache/disk_space.h"
#include "daemon/cache/disk_table.h"
#include "daemon/system/log.h"
#include "proto/list.h"
#include "proto/write.h"

#define DEFAULT_TABLE_BYTES (256 * MIB)
#define REFRESH_EVERY_MS 1000
#define REST_MS 5000 /* after a failure */
#define RECORDS_PER_READ 512
#define LEAST_MISSES_IF_DEAD 1024

struct disk_cache {
    struct disk_space space;
    table_allowance table_bytes;
    pthread_mutex_t lock; /* of the list and of `users`; taken before a shelf's locks */
    struct list shelves;
};

struct disk_shelf {
    struct disk_cache *cache;
    struct list link;
    unsigned users;
    struct shelf_label label;
    int reading; /* `data`, under a number that stays when the files are replaced */
    _Atomic int64_t refresh_at, rest_until;

    pthread_mutex_t files_lock; /* held across writes, which the kernel would take in turn anyway */
    struct shelf_files files;
    uint64_t keys_read;

    pthread_mutex_t table_lock; /* never held across I/O */
    struct disk_table table;
    /* Of the entries that were there at the opening, until one of them is wanted. */
    uint64_t inherited, inherited_end, misses;
};

struct disk_cache *disk_cache_new(const char *directory, uint64_t limit, uint32_t content_version)
{
    struct disk_cache *cache = calloc(1, sizeof(*cache));
    if (!cache)
        return NULL;
    disk_space_init(&cache->space, directory, limit, content_version);
    cache->table_bytes = DEFAULT_TABLE_BYTES;
    pthread_mutex_init(&cache->lock, NULL);
    list_init(&cache->shelves);
    return cache;
}

void disk_cache_bound_tables(struct disk_cache *cache, uint64_t bytes)
{
    cache->table_bytes = (int64_t)bytes;
}

void disk_cache_free(struct disk_cache *cache)
{
    free(cache);
}

struct disk_report disk_cache_report(struct disk_cache *cache)
{
    return disk_space_report(&cache->space);
}

static const struct disk_home *home_of(const struct disk_shelf *shelf)
{
    return &shelf->cache->space.home;
}

static void rest(struct disk_shelf *shelf, const struct error *err)
{
    shelf->rest_until = now_ms() + REST_MS;
    disk_space_complain(&shelf->cache->space, err);
}

static void forget_all(struct disk_shelf *shelf)
{
    shelf->keys_read = 0;
    pthread_mutex_lock(&shelf->table_lock);
    disk_table_clear(&shelf->table);
    shelf->inherited = 0;
    pthread_mutex_unlock(&shelf->table_lock);
}

/* After damage or a torn write, the next record may begin at any byte. Returns the bytes used. */
static size_t take_records(struct disk_table *table, const uint8_t *bytes, size_t size)
{
    size_t at = 0;
    for (struct disk_record record; at + sizeof(record) <= size;) {
        memcpy(&record, bytes + at, sizeof(record));
        bool sound = disk_record_is_sound(&record);
        if (sound)
            disk_table_put(table, &record);
        at += sound ? sizeof(record) : 1;
    }
    return at;
}

/* The table learns of entries in this way only, whoever wrote them. */
static void read_new_keys(struct disk_shelf *shelf)
{
    uint8_t bytes[RECORDS_PER_READ * sizeof(struct disk_record)];
    for (ssize_t size = sizeof(bytes); size == sizeof(bytes);) {
        size = pread(shelf->files.keys, bytes, sizeof(bytes), (off_t)shelf->keys_read);
        pthread_mutex_lock(&shelf->table_lock);
        shelf->keys_read += take_records(&shelf->table, bytes, MAX(size, 0));
        pthread_mutex_unlock(&shelf->table_lock);
    }
}

static int attach(struct disk_shelf *shelf, struct error *err)
{
    struct stat keys, data;
    forget_all(shelf);
    shelf_files_close(&shelf->files);
    if (shelf_files_open(&shelf->files, home_of(shelf), &shelf->label, err) < 0)
        return -1;
    if (shelf->reading < 0)
        shelf->reading = fcntl(shelf->files.data, F_DUPFD_CLOEXEC, 0);
    if (shelf->reading < 0 || dup3(shelf->files.data, shelf->reading, O_CLOEXEC) < 0 ||
        fstat(shelf->files.keys, &keys) < 0 || fstat(shelf->files.data, &data) < 0) {
        error_format(err, ERROR_SYSTEM, errno, "cannot use %s", home_of(shelf)->directory);
        shelf_files_close(&shelf->files);
        return -1;
    }
    pthread_mutex_lock(&shelf->table_lock);
    disk_table_reserve(&shelf->table, keys.st_size / sizeof(struct disk_record));
    pthread_mutex_unlock(&shelf->table_lock);
    read_new_keys(shelf);
    pthread_mutex_lock(&shelf->table_lock);
    shelf->inherited = shelf->table.count;
    shelf->inherited_end = data.st_size;
    shelf->misses = 0;
    pthread_mutex_unlock(&shelf->table_lock);
    disk_space_changed(&shelf->cache->space);
    return 0;
}

/* Follows what others have done to the files. Fails unless they can be written. */
static int refresh(struct disk_shelf *shelf, struct error *err)
{
    struct stat keys, data;
    shelf->refresh_at = now_ms() + REFRESH_EVERY_MS;
    if (fstat(shelf->files.keys, &keys) < 0 || fstat(shelf->files.data, &data) < 0 ||
        keys.st_nlink == 0 || data.st_nlink == 0 || (uint64_t)keys.st_size < shelf->keys_read) {
        if (attach(shelf, err) < 0)
            return -1;
    } else if ((uint64_t)keys.st_size > shelf->keys_read) {
        read_new_keys(shelf);
    }
    errno = shelf->files.write_errno;
    return errno ? error_from_errno(err, "cannot write to %s", home_of(shelf)->directory) : 0;
}

static int start_afresh(struct disk_shelf *shelf, const char *reason, struct error *err)
{
    struct shelf_name name = shelf_name_of(home_of(shelf), shelf->label.key);
    AUTO_CLOSE int directory = open(home_of(shelf)->directory, O_DIRECTORY | O_CLOEXEC);
    shelf_files_close(&shelf->files);
    if (directory >= 0 && shelf_erase(directory, &name, false) == 0)
        log_line("the disk cache of %s %s; starting it afresh", shelf->label.root, reason);
    return attach(shelf, err);
}

static void free_shelf(struct disk_shelf *shelf)
{
    close_fd(&shelf->reading);
    shelf_files_close(&shelf->files);
    disk_table_clear(&shelf->table);
    free(shelf);
}

/* The margin is for daemons that have together gone a little past the limit. */
static int load(struct disk_shelf *shelf, struct error *err)
{
    uint64_t limit = shelf->cache->space.limit;
    if (attach(shelf, err) < 0)
        return -1;
    if (limit && shelf->inherited_end > limit + limit / 8)
        return start_afresh(shelf, "is larger than --cache-size", err);
    return 0;
}

static struct disk_shelf *new_shelf(struct disk_cache *cache, const struct shelf_label *label)
{
    struct error err;
    struct disk_shelf *shelf = malloc(sizeof(*shelf));
    if (!shelf)
        return NULL;
    *shelf = (struct disk_shelf){.cache = cache,
                                 .label = *label,
                                 .reading = -1,
                                 .files_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .files = {-1, -1, -1, 0},
                                 .table_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .table.allowance = &cache->table_bytes};
    if (load(shelf, &err) < 0) {
        disk_space_complain(&cache->space, &err);
        free_shelf(shelf);
        return NULL;
    }
    list_append(&cache->shelves, &shelf->link);
    disk_space_has(&cache->space, 1); /* measures the cache, and brings it under its limit */
    return shelf;
}

static struct disk_shelf *find_open(struct disk_cache *cache, struct identity key)
{
    LIST_FOR_EACH (at, &cache->shelves) {
        struct disk_shelf *shelf = CONTAINER_OF(at, struct disk_shelf, link);
        if (identity_equal(shelf->label.key, key))
            return shelf;
    }
    return NULL;
}

struct disk_shelf *disk_shelf_open(struct disk_cache *cache, const struct shelf_label *label)
{
    pthread_mutex_lock(&cache->lock);
    struct disk_shelf *shelf = find_open(cache, label->key) ?: new_shelf(cache, label);
    if (shelf)
        shelf->users++;
    pthread_mutex_unlock(&cache->lock);
    return shelf;
}

void disk_shelf_close(struct disk_shelf *shelf)
{
    if (!shelf)
        return;
    struct disk_cache *cache = shelf->cache;
    pthread_mutex_lock(&cache->lock);
    if (--shelf->users == 0) {
        list_remove(&shelf->link);
        free_shelf(shelf);
        disk_space_changed(&cache->space);
    }
    pthread_mutex_unlock(&cache->lock);
}

bool disk_shelf_find(struct disk_shelf *shelf, struct identity key, struct disk_find *find)
{
    if (!shelf)
        return false;
    pthread_mutex_lock(&shelf->table_lock);
    bool found = disk_table_get(&shelf->table, key, &find->place, &find->size);
    shelf->misses += !found;
    if (found && find->place < shelf->inherited_end)
        shelf->inherited = 0;
    pthread_mutex_unlock(&shelf->table_lock);
    return found;
}

bool disk_shelf_read(struct disk_shelf *shelf, struct identity key, const struct disk_find *find,
                     void *out)
{
    if (!shelf)
        return false;
    uint64_t checksum;
    const struct iovec parts[] = {{out, find->size}, {&checksum, sizeof(checksum)}};
    ssize_t size = preadv(shelf->reading, parts, COUNT_OF(parts), (off_t)find->place);
    if (size == (ssize_t)(find->size + sizeof(checksum)) &&
        checksum == disk_content_checksum(key, out, find->size))
        return true;
    pthread_mutex_lock(&shelf->table_lock);
    disk_table_forget(&shelf->table, key, find->place);
    pthread_mutex_unlock(&shelf->table_lock);
    return false;
}

/* When all of a dataset's files have changed, their old entries could fill the cache for ever. */
static bool seems_dead(struct disk_shelf *shelf)
{
    pthread_mutex_lock(&shelf->table_lock);
    bool dead =
        shelf->inherited > 0 && shelf->misses >= MAX(4 * shelf->inherited, LEAST_MISSES_IF_DEAD);
    pthread_mutex_unlock(&shelf->table_lock);
    return dead;
}

static void look_after(struct disk_shelf *shelf)
{
    struct error err;
    if (now_ms() < shelf->refresh_at || pthread_mutex_trylock(&shelf->files_lock) != 0)
        return;
    int result = refresh(shelf, &err);
    if (result == 0 && shelf->cache->space.full && seems_dead(shelf))
        result = start_afresh(shelf, "holds nothing that is wanted", &err);
    if (result < 0)
        rest(shelf, &err);
    pthread_mutex_unlock(&shelf->files_lock);
}

static bool table_has_room(struct disk_shelf *shelf)
{
    pthread_mutex_lock(&shelf->table_lock);
    bool has_room = disk_table_reserve(&shelf->table, 1);
    pthread_mutex_unlock(&shelf->table_lock);
    if (!has_room) {
        struct error err;
        error_format(&err, ERROR_MEMORY, 0,
                     "the disk cache has as many entries as its memory allows; see --memory");
        rest(shelf, &err);
    }
    return has_room;
}

static bool takes_entries(struct disk_shelf *shelf, uint64_t size)
{
    if (!shelf || size > DISK_MAX_SIZE || now_ms() < shelf->rest_until)
        return false;
    look_after(shelf);
    return now_ms() >= shelf->rest_until && table_has_room(shelf);
}

bool disk_shelf_has_room(struct disk_shelf *shelf, uint64_t size)
{
    return takes_entries(shelf, size) && disk_space_has(&shelf->cache->space, size + DISK_OVERHEAD);
}

/* Returns 1 if it wrote the entry, and 0 if someone else has. Another daemon can come between the
 * pieces of a short write, and the checksums then make the entry a miss. */
static int write_entry(struct disk_shelf *shelf, struct identity key, const void *data,
                       uint64_t size, uint64_t checksum, struct error *err)
{
    if (refresh(shelf, err) < 0)
        return -1;
    struct disk_find find;
    pthread_mutex_lock(&shelf->table_lock);
    bool known = disk_table_get(&shelf->table, key, &find.place, &find.size);
    pthread_mutex_unlock(&shelf->table_lock);
    if (known)
        return 0;

    struct iovec parts[] = {{(void *)data, size}, {&checksum, sizeof(checksum)}};
    if (write_parts(shelf->files.data, parts, COUNT_OF(parts)) < 0)
        return error_from_errno(err, "cannot write to %s", home_of(shelf)->directory);
    uint64_t end = lseek(shelf->files.data, 0, SEEK_CUR);
    struct disk_record record = {key, end - size - sizeof(checksum), size, 0};
    record.checksum = disk_record_checksum(&record);
    if (write_all(shelf->files.keys, &record, sizeof(record)) < 0)
        return error_from_errno(err, "cannot write to %s", home_of(shelf)->directory);
    read_new_keys(shelf);
    return 1;
}

void disk_shelf_keep(struct disk_shelf *shelf, struct identity key, const void *data, uint64_t size)
{
    if (!takes_entries(shelf, size) || !disk_space_take(&shelf->cache->space, size + DISK_OVERHEAD))
        return;
    struct error err;
    uint64_t checksum = disk_content_checksum(key, data, size);
    pthread_mutex_lock(&shelf->files_lock);
    int result = write_entry(shelf, key, data, size, checksum, &err);
    disk_space_settle(&shelf->cache->space, size + DISK_OVERHEAD, result > 0);
    if (result < 0)
        rest(shelf, &err);
    pthread_mutex_unlock(&shelf->files_lock);
}

int disk_cache_list(struct disk_cache *cache, shelf_visitor *visit, void *context,
                    struct error *err)
{
    AUTO_SURVEY struct disk_survey survey;
    if (disk_survey_take(&survey, &cache->space.home, err) < 0)
        return -1;
    disk_space_note(&cache->space, &survey);
    for (size_t i = survey.count; i-- > 0;) {
        const struct shelf_sighting *shelf = &survey.shelves[i];
        struct shelf_label label;
        if (!shelf->current || !shelf_read_label(survey.directory, &shelf->name, &label))
            label = (struct shelf_label){.kind = SHELF_KINDS};
        if (shelf->entries > 0)
            visit(context,
                  &(struct shelf_report){&label, shelf->entries, shelf->bytes, shelf->in_use});
    }
    return 0;
}

static void refresh_all(struct disk_cache *cache)
{
    struct error err;
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (at, &cache->shelves) {
        struct disk_shelf *shelf = CONTAINER_OF(at, struct disk_shelf, link);
        pthread_mutex_lock(&shelf->files_lock);
        shelf->rest_until = 0;
        if (refresh(shelf, &err) < 0)
            rest(shelf, &err);
        pthread_mutex_unlock(&shelf->files_lock);
    }
    pthread_mutex_unlock(&cache->lock);
}

int disk_cache_clear(struct disk_cache *cache, uint64_t *freed, struct error *err)
{
    AUTO_SURVEY struct disk_survey survey;
    *freed = 0;
    if (disk_survey_take(&survey, &cache->space.home, err) < 0)
        return -1;
    int result = 0;
    for (size_t i = 0; i < survey.count; i++) {
        if (shelf_erase(survey.directory, &survey.shelves[i].name, true) == 0)
            *freed += survey.shelves[i].bytes;
        else
            result = error_from_errno(err, "cannot remove %s/%s", cache->space.home.directory,
                                      survey.shelves[i].name.text);
    }
    survey.bytes -= *freed;
    disk_space_note(&cache->space, &survey);
    disk_space_changed(&cache->space);
    refresh_all(cache);
    return result;
}
