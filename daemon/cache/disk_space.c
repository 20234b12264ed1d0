#include "daemon/cache/disk_space.h"

#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

#include "daemon/cache/directory.h"
#include "daemon/system/log.h"

#define LOOK_EVERY_MS 1000
#define MOST_CREDIT (64 * MIB)
#define MOST_LEFT_FREE (2 * GIB)

struct cap {
    uint64_t bytes;
    const char *name;
};

void disk_space_init(struct disk_space *space, const char *directory, uint64_t limit,
                     uint32_t content_version)
{
    *space = (struct disk_space){
        .home = {.named = directory != NULL, .content_version = content_version},
        .limit = limit,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .report_lock = PTHREAD_MUTEX_INITIALIZER,
        .report.limit = limit ?: DISK_DEFAULT_LIMIT,
    };
    cache_directory_choose(space->home.directory, directory);
    space->report.directory = space->home.directory;
}

struct disk_report disk_space_report(struct disk_space *space)
{
    pthread_mutex_lock(&space->report_lock);
    struct disk_report report = space->report;
    pthread_mutex_unlock(&space->report_lock);
    return report;
}

void disk_space_complain(struct disk_space *space, const struct error *err)
{
    char *problem = space->report.problem;
    pthread_mutex_lock(&space->report_lock);
    snprintf(problem, sizeof(space->report.problem), "%.500s", err->message);
    bool news = strcmp(space->logged, problem) != 0;
    memcpy(space->logged, problem, sizeof(space->logged));
    pthread_mutex_unlock(&space->report_lock);
    if (news)
        log_line("%s; new samples are not cached on disk, which costs only speed", err->message);
}

static struct cap find_cap(const struct disk_space *space, const struct disk_survey *survey)
{
    struct cap cap = {space->limit ?: DISK_DEFAULT_LIMIT, "its limit"};
    struct statvfs disk;
    if (fstatvfs(survey->directory, &disk) < 0 || !disk.f_blocks)
        return cap;
    uint64_t usable = (uint64_t)disk.f_bavail * disk.f_frsize + survey->bytes;
    uint64_t left_free = MIN((uint64_t)disk.f_blocks * disk.f_frsize / 20, MOST_LEFT_FREE);
    if (!space->limit && usable / 2 < cap.bytes)
        cap = (struct cap){usable / 2, "half of the free space"};
    if (usable < cap.bytes + left_free)
        cap = (struct cap){usable - MIN(usable, left_free), "the end of the disk's free space"};
    return cap;
}

void disk_space_note(struct disk_space *space, const struct disk_survey *survey)
{
    uint64_t limit = find_cap(space, survey).bytes;
    pthread_mutex_lock(&space->report_lock);
    if (survey->bytes == 0 && space->report.bytes > 0)
        space->report.problem[0] = 0; /* it has been cleared */
    space->report.bytes = survey->bytes;
    space->report.limit = limit;
    pthread_mutex_unlock(&space->report_lock);
}

static void evict(struct disk_survey *survey, struct shelf_sighting *shelf)
{
    if (!shelf->in_use && shelf_erase(survey->directory, &shelf->name, false) == 0) {
        survey->bytes -= shelf->bytes;
        shelf->bytes = 0;
    }
}

/* Nothing that could be of use is given up for an entry that would not fit anyway. */
static void make_room(struct disk_survey *survey, uint64_t cap, uint64_t wanted)
{
    uint64_t in_use = 0;
    for (size_t i = 0; i < survey->count; i++) {
        struct shelf_sighting *shelf = &survey->shelves[i];
        in_use += shelf->in_use ? shelf->bytes : 0;
        if (!shelf->current || shelf->entries == 0)
            evict(survey, shelf);
    }
    uint64_t target = in_use + wanted <= cap ? cap - wanted : cap;
    for (size_t i = 0; i < survey->count && survey->bytes > target; i++)
        evict(survey, &survey->shelves[i]);
}

static int renew_credit(struct disk_space *space, uint64_t bytes, struct error *err)
{
    uint64_t in_flight = space->in_flight; /* first, so that none lands unseen */
    AUTO_SURVEY struct disk_survey survey;
    space->credit = 0;
    space->full = false;
    if (disk_survey_take(&survey, &space->home, err) < 0)
        return -1;
    struct cap cap = find_cap(space, &survey);
    make_room(&survey, cap.bytes, in_flight + bytes);
    disk_space_note(space, &survey);

    uint64_t room = cap.bytes - MIN(cap.bytes, survey.bytes + in_flight);
    space->full = room < bytes;
    if (room < bytes)
        return error_set(err, ERROR_SYSTEM,
                         "the disk cache in %s is full, at %s; see --cache-size and --cache-dir",
                         space->home.directory, cap.name);
    space->credit = MAX(bytes, MIN(room, MIN(cap.bytes / 64, MOST_CREDIT)));
    space->credit_until = now_ms() + LOOK_EVERY_MS;
    return 0;
}

static bool is_refused(const struct disk_space *space, uint64_t bytes)
{
    return bytes >= space->refused_size && now_ms() < space->refused_until;
}

static bool find_credit(struct disk_space *space, uint64_t bytes)
{
    struct error err;
    if (bytes <= space->credit && now_ms() < space->credit_until)
        return true;
    if (is_refused(space, bytes))
        return false;
    if (renew_credit(space, bytes, &err) == 0)
        return true;
    space->refused_size = bytes;
    space->refused_until = now_ms() + LOOK_EVERY_MS;
    disk_space_complain(space, &err);
    return false;
}

static bool request(struct disk_space *space, uint64_t bytes, bool take)
{
    if (is_refused(space, bytes))
        return false;
    pthread_mutex_lock(&space->lock);
    bool granted = find_credit(space, bytes);
    if (granted && take) {
        space->credit -= bytes;
        space->in_flight += bytes;
    }
    pthread_mutex_unlock(&space->lock);
    return granted;
}

bool disk_space_has(struct disk_space *space, uint64_t bytes)
{
    return request(space, bytes, false);
}

bool disk_space_take(struct disk_space *space, uint64_t bytes)
{
    return request(space, bytes, true);
}

void disk_space_settle(struct disk_space *space, uint64_t bytes, bool written)
{
    space->in_flight -= bytes;
    if (!written)
        return;
    pthread_mutex_lock(&space->report_lock);
    space->report.bytes += bytes;
    if (now_ms() >= space->refused_until)
        space->report.problem[0] = 0;
    pthread_mutex_unlock(&space->report_lock);
}

void disk_space_changed(struct disk_space *space)
{
    pthread_mutex_lock(&space->lock);
    space->credit = 0;
    space->refused_until = 0;
    pthread_mutex_unlock(&space->lock);
}
