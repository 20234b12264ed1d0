/* stokerctl index: has the daemon build a folder's seek index. Ctrl-C needs no handler, since the
 * daemon cancels the work when this process goes. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "client/ctl/verbs.h"
#include "client/lib/dataset.h"
#include "client/lib/options.h"

#define BAR_WIDTH 24
#define LINE_INTERVAL_MS 10000

struct display {
    uint64_t total;
    bool terminal, drawn;
    int64_t started_at, drawn_at;
};

static uint64_t done(const Pb__IndexProgress *progress)
{
    return progress->built + progress->found + progress->declined + progress->not_kept +
           progress->bad;
}

/* A terminal gets one line, drawn again and again; a log gets a new one now and then. */
static void show(struct display *display, const Pb__IndexProgress *progress)
{
    int64_t now = now_ms();
    uint64_t files = MIN(done(progress), display->total);
    if (!display->terminal && display->drawn && now - display->drawn_at < LINE_INTERVAL_MS)
        return;
    if (display->terminal) {
        fputs("\r[", stderr);
        for (uint64_t i = 0; i < BAR_WIDTH; i++)
            fputc(i < BAR_WIDTH * files / display->total ? '#' : '-', stderr);
        fputs("] ", stderr);
    }
    fprintf(stderr, "%" PRIu64 "%%, %" PRIu64 " of %" PRIu64 " files", 100 * files / display->total,
            files, display->total);
    if (files > 0 && files < display->total) {
        uint64_t left = (now - display->started_at) * (display->total - files) / files / 1000;
        fprintf(stderr, ", %" PRIu64 ":%02" PRIu64 " left", left / 60, left % 60);
    }
    fputs(display->terminal ? "\033[K" : "\n", stderr);
    display->drawn = true;
    display->drawn_at = now;
}

static int summarise(const struct display *display, const Pb__IndexProgress *last,
                     struct error *err)
{
    printf("%" PRIu64 " of %" PRIu64 " files in %.1f s: %" PRIu64 " indexed, %" PRIu64
           " already indexed, %" PRIu64 " left to libjpeg-turbo, %" PRIu64 " bad\n",
           done(last), display->total, (double)(now_ms() - display->started_at) / 1e3, last->built,
           last->found, last->declined, last->bad);
    if (last->bad > 0)
        printf("bad, for one: %.*s\n", (int)last->first_bad.len, last->first_bad.data);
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
            result = link_receive(link, INT64_MAX, incoming, err);
        if (result < 0)
            return -1;
        if (result != 1 || incoming->message->body_case != PB__DAEMON_MESSAGE__BODY_INDEX_PROGRESS)
            continue;
        show(display, incoming->message->index_progress);
        if (incoming->message->index_progress->finished)
            return 0;
    }
}

static int build(const char *socket, stoker_dataset *dataset, struct error *err)
{
    struct link link;
    AUTO_INCOMING struct incoming last = INCOMING_INIT;
    struct display display = {.total = stoker_dataset_size(dataset),
                              .terminal = isatty(STDERR_FILENO),
                              .started_at = now_ms()};
    if (link_init(&link, socket, err) < 0)
        return -1;
    int result = follow(&link, dataset, &display, &last, err);
    link_down(&link);
    if (display.terminal && display.drawn)
        fputc('\n', stderr);
    return result < 0 ? -1 : summarise(&display, last.message->index_progress, err);
}

static int list_and_build(const struct command *command, stoker_dataset **dataset,
                          struct error *err)
{
    stoker_options options = options_or_defaults(NULL);
    stoker_status status =
        command->socket ? stoker_options_set(&options, "socket", command->socket) : STOKER_OK;
    if (status == STOKER_OK)
        status = stoker_dataset_from_folder(command->operand, &options, dataset);
    if (status != STOKER_OK)
        return error_from_library(err, status);
    while ((status = stoker_dataset_wait(*dataset, -1)) == STOKER_AGAIN)
        continue;
    return status < 0 ? error_from_library(err, status) : build(command->socket, *dataset, err);
}

int run_index(const struct command *command, struct error *err)
{
    stoker_dataset *dataset = NULL;
    int result = list_and_build(command, &dataset, err);
    stoker_dataset_free(dataset);
    return result;
}
