/* stokerctl cache: lists or clears the daemon's caches. It starts a daemon if none is running,
 * since the disk cache outlives them. */
#include <stdio.h>

#include "client/ctl/members.h"
#include "client/ctl/verbs.h"
#include "client/lib/link.h"

#define CLEAR_TIMEOUT_MS 600000 /* freeing a terabyte can take minutes */

/* A daemon that goes meanwhile is replaced, and asked again. */
static int await_report(struct link *link, bool clear, struct incoming *answer, struct error *err)
{
    int timeout_ms = clear ? CLEAR_TIMEOUT_MS : 6 * DAEMON_TIMEOUT_MS;
    Pb__ListCaches request = PB__LIST_CACHES__INIT;
    request.clear = clear;
    for (int64_t deadline = now_ms() + timeout_ms; now_ms() < deadline;) {
        incoming_clear(answer);
        int result = link_up(link, deadline, err);
        if (result > 0 && link->fresh &&
            session_send(link->session, CLIENT_MESSAGE(list_caches, LIST_CACHES, &request), -1,
                         err) < 0)
            return -1;
        link->fresh = false;
        if (result > 0)
            result = link_receive(link, now_ms() + WARNING_INTERVAL_MS, answer, err);
        pass_on_warning();
        if (result < 0)
            return -1;
        if (result == 1 && answer->message->body_case == PB__DAEMON_MESSAGE__BODY_CACHES)
            return 0;
    }
    return error_set(err, ERROR_DAEMON, "the daemon on %s did not answer in %d seconds",
                     link->address.sun_path, timeout_ms / 1000);
}

static void print_totals(json_object *report)
{
    json_object *memory = member(report, "memory");
    json_object *disk = member(report, "disk");
    printf("memory   %.1f MiB, within %.0f MiB\n", in_mib(member_count(memory, "bytes")),
           in_mib(member_count(memory, "limit")));
    printf("disk     %.1f MiB in %s, within %.0f MiB\n", in_mib(member_count(disk, "bytes")),
           member_text(disk, "directory"), in_mib(member_count(disk, "limit")));
    if (*member_text(disk, "problem"))
        printf("         %s\n", member_text(disk, "problem"));
    printf("index    %.1f MiB\n", in_mib(member_count(report, "index.bytes")));
}

static void print_shelves(json_object *report)
{
    json_object *shelves = member(report, "shelves");
    if (!json_object_is_type(shelves, json_type_array) || json_object_array_length(shelves) == 0) {
        puts("\nNo samples are cached.");
        return;
    }
    puts("\nWHERE   KIND       ENTRIES         MiB  IN USE  DATA");
    for (size_t i = 0; i < json_object_array_length(shelves); i++) {
        json_object *shelf = json_object_array_get_idx(shelves, i);
        printf("%-7s %-7s %10s %11.1f  %-6s  %s\n", member_text(shelf, "where"),
               member_text(shelf, "kind"), member_text(shelf, "entries"),
               in_mib(member_count(shelf, "bytes")), member_count(shelf, "in_use") ? "yes" : "no",
               member_text(shelf, "root"));
    }
    if (member_count(report, "shelves_not_listed") > 0)
        printf("and %s more\n", member_text(report, "shelves_not_listed"));
}

static int print_report(const char *json, struct error *err)
{
    AUTO_JSON json_object *report = parse_json(json, err);
    if (!report)
        return error_context(err, "the daemon's list of caches");
    json_object *cleared = member(report, "cleared");
    if (cleared) {
        printf("cleared %.1f MiB in memory and %.1f MiB on disk\n",
               in_mib(member_count(cleared, "memory")), in_mib(member_count(cleared, "disk")));
        return 0;
    }
    print_totals(report);
    print_shelves(report);
    return 0;
}

int run_cache(const struct command *command, struct error *err)
{
    struct link link;
    AUTO_INCOMING struct incoming answer = INCOMING_INIT;
    if (link_init(&link, command->socket, err) < 0)
        return -1;
    int result = await_report(&link, command->clear, &answer, err);
    link_down(&link);
    if (result < 0)
        return -1;
    if (!command->json)
        return print_report(answer.message->caches->json, err);
    puts(answer.message->caches->json);
    return 0;
}
