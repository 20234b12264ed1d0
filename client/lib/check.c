#include "client/lib/check.h"

#include <fcntl.h>

#include "client/lib/report.h"

static size_t room_for_bad(const stoker_check *check)
{
    return MIN(stoker_dataset_size(check->dataset), MAX_CHECK_FILES);
}

static int init(stoker_check *check, struct error *err)
{
    if (dataset_require_listed(check->dataset, err) < 0)
        return -1;
    if (!(check->bad = calloc(room_for_bad(check) + 1, sizeof(*check->bad))))
        return error_no_memory(err);
    return link_init(&check->link, check->options.socket, err);
}

stoker_status stoker_check_new(stoker_dataset *dataset, const stoker_options *options,
                               stoker_check **result)
{
    struct error err;
    stoker_check *check = calloc(1, sizeof(*check));
    if (!check)
        return report_progress(error_no_memory(&err), &err);
    check->dataset = dataset_ref(dataset);
    check->options = options_or_defaults(options);
    if (init(check, &err) < 0) {
        stoker_check_free(check);
        return report(&err);
    }
    *result = check;
    return STOKER_OK;
}

stoker_status stoker_check_new_sizes(stoker_dataset *dataset, const stoker_options *options,
                                     stoker_check **result)
{
    stoker_status status = stoker_check_new(dataset, options, result);
    if (status == STOKER_OK)
        (*result)->sizes_only = true;
    return status;
}

static void forget(stoker_check *check)
{
    while (check->bad_count > 0)
        free(check->bad[--check->bad_count].cause);
    check->done = 0;
}

/* A new daemon starts from the beginning. */
static int ask(stoker_check *check, struct error *err)
{
    Pb__Root root;
    Pb__CheckDataset request = PB__CHECK_DATASET__INIT;
    request.root = &root;
    request.color = check->options.color;
    request.exif_orientation = check->options.exif_orientation;
    request.truncated = check->options.truncated;
    request.sizes_only = check->sizes_only;
    forget(check);
    if (dataset_describe_root(check->dataset, &root, err) < 0)
        return -1;
    int listing = fcntl(check->dataset->fd, F_DUPFD_CLOEXEC, 0);
    if (listing < 0)
        return error_from_errno(err, "cannot pass the listing on");
    check->link.fresh = false;
    return session_send(check->link.session, CLIENT_MESSAGE(check_dataset, CHECK_DATASET, &request),
                        listing, err);
}

static int take_sizes(stoker_check *check, int fd, struct error *err)
{
    mapping_clear(&check->sizes);
    if (memfd_map_constant(fd, &check->sizes, err) < 0)
        return -1;
    if (check->sizes.size != stoker_dataset_size(check->dataset) * 2 * sizeof(uint16_t))
        return error_set(err, ERROR_PROTOCOL, "the daemon's list of sizes has the wrong length");
    return 0;
}

static int take_progress(stoker_check *check, const Pb__CheckProgress *progress, int fd,
                         struct error *err)
{
    for (size_t i = 0; i < progress->n_bad_samples; i++) {
        const Pb__BadSample *bad = progress->bad_samples[i];
        if (check->bad_count == room_for_bad(check) ||
            bad->index >= stoker_dataset_size(check->dataset))
            return error_set(err, ERROR_PROTOCOL, "the daemon reports files that are not there");
        char *cause = strndup(bad->cause.len ? (const char *)bad->cause.data : "", bad->cause.len);
        if (!cause)
            return error_no_memory(err);
        check->bad[check->bad_count++] = (struct bad_file){bad->index, cause};
    }
    check->done = progress->done;
    if (check->done > check->furthest)
        check->link.losses = 0;
    check->furthest = MAX(check->furthest, check->done);
    if (progress->summary && check->sizes_only && take_sizes(check, fd, err) < 0)
        return -1;
    if (progress->summary && !(check->report = check_describe(check, progress->summary)))
        return error_no_memory(err);
    return 0;
}

/* Returns 1 at the end, or 0 at the deadline. */
static int follow(stoker_check *check, int64_t deadline, struct error *err)
{
    while (!check->report) {
        AUTO_INCOMING struct incoming incoming = INCOMING_INIT;
        int result = link_up(&check->link, deadline, err);
        if (result > 0 && check->link.fresh && ask(check, err) < 0)
            return -1;
        if (result > 0)
            result = link_receive(&check->link, deadline, &incoming, err);
        if (result <= 0)
            return result;
        if (result == 1 && incoming.message->body_case == PB__DAEMON_MESSAGE__BODY_CHECK_PROGRESS &&
            take_progress(check, incoming.message->check_progress, incoming.fd, err) < 0)
            return -1;
    }
    return 1;
}

stoker_status stoker_check_wait(stoker_check *check, int timeout_ms)
{
    struct error err;
    int result = follow(check, deadline_after(timeout_ms), &err);
    if (result != 0)
        link_down(&check->link);
    return report_progress(result, &err);
}

uint64_t stoker_check_progress(const stoker_check *check)
{
    return check->done;
}

const char *stoker_check_report(const stoker_check *check)
{
    return check->report;
}

const uint16_t *stoker_check_sizes(const stoker_check *check)
{
    return check->report ? check->sizes.data : NULL;
}

void stoker_check_free(stoker_check *check)
{
    if (!check)
        return;
    link_down(&check->link);
    forget(check);
    stoker_dataset_free(check->dataset);
    mapping_clear(&check->sizes);
    free(check->bad);
    free(check->report);
    free(check);
}
