/* stokerctl status: the daemon's JSON, as it is or laid out for people. Its texts are printable. */
#include <limits.h>
#include <stdio.h>

#include "client/ctl/drives.h"
#include "client/ctl/figure.h"
#include "client/ctl/members.h"
#include "client/ctl/page.h"
#include "client/ctl/verbs.h"
#include "client/stoker.h"

static void print_daemon(json_object *status)
{
    json_object *memory = member(status, "memory");
    printf("stokerd %s, pid %s, up %s, on %s\n", member_text(status, "release"),
           member_text(status, "pid"), figure_clock(member_count(status, "uptime_seconds")).text,
           member_text(status, "socket"));
    printf("workers  %s threads, %s kernels, %s", member_text(status, "threads"),
           member_text(status, "simd"), member_text(status, "io"));
    if (*member_text(status, "io_reason"))
        printf(" (%s)", member_text(status, "io_reason"));
    printf("\nmemory   %.0f MiB of batches and %.0f MiB of work, within %.0f MiB\n",
           in_mib(member_count(memory, "rings")), in_mib(member_count(memory, "work")),
           in_mib(member_count(memory, "limit")));
    printf("made     %s samples\n", member_text(status, "samples"));
    if (member(status, "scans.stuck"))
        printf("listing  stuck for %.0f s on %s\n", member_number(status, "scans.stuck.seconds"),
               member_text(status, "scans.stuck.path"));
}

static void print_decoding(json_object *status)
{
    json_object *decoded = member(status, "decoded");
    json_object *declined = member(status, "declined");
    json_object *index = member(status, "index");
    if (!json_object_is_type(declined, json_type_object))
        return;
    printf("decoded  %s not JPEG, %s from the index, %s at a first visit, %s by libjpeg-turbo",
           member_text(decoded, "other_formats"), member_text(decoded, "indexed"),
           member_text(decoded, "first_visit"), member_text(decoded, "libjpeg"));
    const char *separator = " (";
    json_object_object_foreach (declined, reason, files) {
        printf("%s%s %s", separator, reason, json_object_get_string(files));
        separator = ", ";
    }
    printf("%s\nindex    %.1f MiB in %s, within %.0f MiB\n", *separator == ',' ? ")" : "",
           in_mib(member_count(index, "bytes")), member_text(index, "directory"),
           in_mib(member_count(index, "limit")));
    if (*member_text(index, "problem"))
        printf("         %s\n", member_text(index, "problem"));
}

static void print_disk_cache(json_object *cache)
{
    if (member_count(cache, "bytes") == 0 && !*member_text(cache, "problem"))
        return;
    printf("disk     %.1f MiB of cached samples, within %.0f MiB\n",
           in_mib(member_count(cache, "bytes")), in_mib(member_count(cache, "limit")));
    if (*member_text(cache, "problem"))
        printf("         %s\n", member_text(cache, "problem"));
}

static void print_drives(void)
{
    struct drives drives;
    drives_read(&drives);
    for (size_t i = 0; i < drives.count; i++)
        printf("%s%s %.0f C%s%s", i == 0 ? "drives   " : "", drives.all[i].name,
               drives.all[i].celsius, drive_is_hot(&drives.all[i]) ? " (hot, may throttle)" : "",
               i + 1 < drives.count ? ", " : "\n");
}

static void print_kernels(json_object *kernels)
{
    if (*member_text(kernels, "reason")) {
        printf("       kernels  not used: %s\n", member_text(kernels, "reason"));
        return;
    }
    printf("       kernels  %.0f%% of batches, with %.0f MiB; %s samples decoded there, %s joined "
           "them, %s found no room\n",
           member_number(kernels, "percent"), in_mib(member_count(kernels, "scratch_bytes")),
           member_text(kernels, "decoded"), member_text(kernels, "joined"),
           member_text(kernels, "no_room"));
}

/* A line of a stream's, unless the text is empty. */
static void print_line(const char *label, const char *text)
{
    if (*text)
        printf("       %-8s %s\n", label, text);
}

static void print_progress(json_object *stream)
{
    if (member(stream, "epoch"))
        printf("       epoch    %s, at %s of %s samples, as rank %s of %s\n",
               member_text(stream, "epoch"), member_text(stream, "epoch_taken"),
               member_text(stream, "epoch_samples"), member_text(stream, "rank"),
               member_text(stream, "world_size"));
    if (member(stream, "recent"))
        printf("       rate     %s samples per second; the trainer waits %s of the time\n",
               figure_count(member_number(stream, "recent.samples_per_second")).text,
               figure_percent(member_number(stream, "recent.waiting")).text);
    if (member(stream, "stuck"))
        printf("       stuck    for %.0f s on %s\n", member_number(stream, "stuck.seconds"),
               member_text(stream, "stuck.path"));
    if (*stream_verdict(stream)) {
        struct page page = {.out = stdout, .width = 80, .height = INT_MAX};
        page_wrap(&page, 16, "       verdict  %s %s", stream_verdict(stream),
                  member_text(stream, "advice"));
        page_end_line(&page);
    }
}

static void print_stream(json_object *stream)
{
    printf("%4s %8s %6s %10s %9s %6s %5s %5s %8.0f\n", member_text(stream, "id"),
           member_text(stream, "pid"), member_text(stream, "batch_size"),
           member_text(stream, "samples"), member_text(stream, "cpu_seconds"),
           member_text(stream, "slots"), member_text(stream, "slots_ready"),
           member_text(stream, "slots_held"), in_mib(member_count(stream, "ring_bytes")));
    print_line("user", member(stream, "command") ? "" : member_text(stream, "uid"));
    print_line("command", member_text(stream, "command"));
    print_line("data", member_text(stream, "root"));
    print_progress(stream);
    json_object *hits = member(stream, "hits");
    if (hits)
        printf("       reused   %s shared, %s prefixes, %s images, %s files; %s made afresh\n",
               member_text(hits, "window"), member_text(hits, "prefix"),
               member_text(hits, "pixels"), member_text(hits, "files"),
               member_text(stream, "misses"));
    if (strcmp(member_text(stream, "transport"), "cuda_ipc") == 0)
        printf("       gpu      %s, %.0f MiB shared\n", member_text(stream, "device"),
               in_mib(member_count(stream, "gpu_bytes")));
    else if (*member_text(stream, "transport_reason"))
        printf("       gpu      %s, uploaded by the trainer: %s\n", member_text(stream, "device"),
               member_text(stream, "transport_reason"));
    if (member(stream, "kernels"))
        print_kernels(member(stream, "kernels"));
}

static void print_streams(json_object *status)
{
    if (stream_count(status) == 0) {
        puts("\nNo streams are open.");
        return;
    }
    puts("\n  ID      PID  BATCH    SAMPLES   CPU (s)  SLOTS READY  HELD      MiB");
    for (size_t i = 0; i < stream_count(status); i++)
        print_stream(stream_at(status, i));
}

int run_status(const struct command *command, struct error *err)
{
    AUTO_FREE char *json = NULL;
    stoker_status result = stoker_daemon_status(command->socket, DAEMON_TIMEOUT_MS, &json);
    if (result < 0)
        return error_from_library(err, result);
    if (command->json) {
        puts(json);
        return 0;
    }
    AUTO_JSON json_object *status = parse_json(json, err);
    if (!status)
        return error_context(err, "the daemon's status");
    print_daemon(status);
    print_decoding(status);
    print_disk_cache(member(status, "disk_cache"));
    print_drives();
    print_streams(status);
    return 0;
}
