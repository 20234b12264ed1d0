/* stokerctl index: has the daemon build a folder's seek index. Ctrl-C needs no handler, since the
 * daemon cancels the work when this process goes. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/operand.h"
#include "client/ctl/progress.h"
#include "client/lib/dataset.h"
#include "proto/text.h"

static uint64_t done(const Pb__IndexProgress *progress)
{
    return progress->built + progress->found + progress->declined + progress->not_kept +
           progress->bad;
}

static int summarise(const struct display *display, const Pb__IndexProgress *last,
                     struct error *err)
{
    printf("%" PRIu64 " of %" PRIu64 " files in %.1f s: %" PRIu64 " indexed, %" PRIu64
           " already indexed, %" PRIu64 " left to libjpeg-turbo, %" PRIu64 " bad\n",
           done(last), display->total, (double)(now_ms() - display->started_at) / 1e3, last->built,
           last->found, last->declined, last->bad);
    if (last->bad > 0) {
        char text[sizeof(err->message)], shown[4 * sizeof(text)];
        snprintf(text, sizeof(text), "%.*s", WIRE_TEXT_ARGS(last->first_bad));
        printf("bad, for one: %s\n", printable(shown, sizeof(shown), text));
    }
    printf("the index of all datasets takes %.1f MiB\n", in_mib(last->index_bytes));
    fflush(stdout);
    if (last->problem.len > 0)
        return error_set(err, ERROR_SYSTEM, "%.*s", (int)last->problem.len, last->problem.data);
    if (last->not_kept > 0)
        return error_set(err, ERROR_SYSTEM, "%" PRIu64 " indexes were not kept; try again",
                         last->not_kept);
    return 0;
}

static int ask(struct link *link, stoker_dataset *dataset, struct error *err)
{
    Pb__Root root;
    Pb__BuildIndex request = PB__BUILD_INDEX__INIT;
    request.root = &root;
    link->fresh = false;
    if (dataset_describe_root(dataset, &root, err) < 0)
        return -1;
    int listing = fcntl(dataset->fd, F_DUPFD_CLOEXEC, 0);
    if (listing < 0)
        return error_from_errno(err, "cannot pass the listing on");
    return session_send(link->session, CLIENT_MESSAGE(build_index, BUILD_INDEX, &request), listing,
                        err);
}

/* Leaves the last report in `incoming`. A new daemon is asked again, and finds what was done. */
static int follow(struct link *link, stoker_dataset *dataset, struct display *display,
                  struct incoming *incoming, struct error *err)
{
    for (;;) {
        incoming_clear(incoming);
        int result = link_up(link, INT64_MAX, err);
        if (result > 0 && link->fresh && ask(link, dataset, err) < 0)
            return -1;
        if (result > 0)
            result = link_receive(link, now_ms() + WARNING_INTERVAL_MS, incoming, err);
        pass_on_warning();
        if (result < 0)
            return -1;
        if (result != 1 || incoming->message->body_case != PB__DAEMON_MESSAGE__BODY_INDEX_PROGRESS)
            continue;
        display_show(display, done(incoming->message->index_progress));
        if (incoming->message->index_progress->finished)
            return 0;
    }
}

static int build(const char *socket, stoker_dataset *dataset, struct error *err)
{
    struct link link;
    AUTO_INCOMING struct incoming last = INCOMING_INIT;
    struct display display = display_start(stoker_dataset_size(dataset));
    if (link_init(&link, socket, err) < 0)
        return -1;
    int result = follow(&link, dataset, &display, &last, err);
    link_down(&link);
    display_end(&display);
    return result < 0 ? -1 : summarise(&display, last.message->index_progress, err);
}

int run_index(const struct command *command, struct error *err)
{
    stoker_dataset *dataset = NULL;
    int result =
        list_folder(command, &dataset, err) < 0 ? -1 : build(command->socket, dataset, err);
    stoker_dataset_free(dataset);
    return result;
}
