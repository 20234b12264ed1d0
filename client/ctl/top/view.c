#include "client/ctl/top/view.h"

#include "client/ctl/figure.h"

#define INDENT 9 /* of the text after a label */
#define LEAST_ROWS 3
#define ROW_FORMAT "%c%7s %5s %-4s %5s %4s %8s %4s %4s %7s "
#define GPU_DIGITS 4

static const struct figure none = {"-"};

/* A stream now, and a moment before. `earlier` is NULL if its whole life has to serve instead. */
struct trainer {
    json_object *now, *earlier;
};

static double growth(json_object *now, json_object *earlier, const char *path)
{
    return member_number(now, path) - member_number(earlier, path);
}

static json_object *find_stream(json_object *status, json_object *like)
{
    for (size_t i = 0; i < stream_count(status); i++)
        if (member_count(stream_at(status, i), "id") == member_count(like, "id"))
            return stream_at(status, i);
    return NULL;
}

static struct trainer trainer_at(const struct view *view, size_t index)
{
    json_object *now = stream_at(view->status, index), *earlier = find_stream(view->earlier, now);
    return (struct trainer){now, growth(now, earlier, "samples") > 0 ? earlier : NULL};
}

static void put_label(struct page *page, enum style style, const char *label)
{
    page_put(page, style, "%-*s", INDENT, label);
}

/* ---- The daemon ---- */

static void draw_work(const struct view *view, struct page *page)
{
    json_object *now = view->status, *earlier = view->earlier;
    double seconds = growth(now, earlier, "uptime_seconds"), busy = 0;
    put_label(page, PLAIN, "Workers");
    page_put(page, PLAIN, "%s (%s, %s)", member_text(now, "threads"), member_text(now, "simd"),
             member_text(now, "io"));
    for (size_t i = 0; i < stream_count(now); i++)
        busy += growth(stream_at(now, i), find_stream(earlier, stream_at(now, i)), "cpu_seconds");
    if (earlier && seconds > 0)
        page_put(page, PLAIN, ", %s busy, %s images/s, reading %s/s",
                 figure_percent(busy / seconds / MAX(member_number(now, "threads"), 1)).text,
                 figure_count(growth(now, earlier, "samples") / seconds).text,
                 figure_bytes(growth(now, earlier, "bytes_read") / seconds).text);
    page_end_line(page);
}

static void draw_memory(json_object *memory, struct page *page)
{
    double rings = member_number(memory, "rings"), caches = member_number(memory, "caches");
    double used = rings + caches + member_number(memory, "work") + member_number(memory, "own");
    double limit = member_number(memory, "limit"), now = member_number(memory, "current_limit");
    bool pressed = now > 0 && now < limit;
    put_label(page, PLAIN, "Memory");
    page_put(page, PLAIN, "%s of %s", figure_bytes(used).text,
             figure_bytes(pressed ? now : limit).text);
    if (pressed)
        page_put(page, POOR, " (lowered)");
    page_put(page, PLAIN, ": batches %s, caches %s, other %s", figure_bytes(rings).text,
             figure_bytes(caches).text, figure_bytes(used - rings - caches).text);
    page_end_line(page);
}

static void draw_drives(const struct drives *drives, struct page *page)
{
    for (size_t i = 0; i < drives->count; i++) {
        const struct drive *drive = &drives->all[i];
        char text[96];
        int length = snprintf(text, sizeof(text), "%s %.0f C%s", drive->name, drive->celsius,
                              drive_is_hot(drive) ? " (hot, may throttle)" : "");
        if (i > 0 && page->column + length + 2 > page->width)
            page_end_line(page);
        if (page->column == 0)
            put_label(page, PLAIN, i == 0 ? "Drives" : "");
        else
            page_put(page, PLAIN, ", ");
        page_put(page, drive_is_hot(drive) ? BAD : PLAIN, "%s", text);
    }
    if (drives->count > 0)
        page_end_line(page);
}

static void draw_daemon(const struct view *view, struct page *page)
{
    json_object *status = view->status;
    page_put(page, STRONG, "stokerd %s", member_text(status, "release"));
    page_put(page, PLAIN, ", pid %s, up %s, on %s", member_text(status, "pid"),
             figure_clock(member_count(status, "uptime_seconds")).text,
             member_text(status, "socket"));
    page_end_line(page);
    draw_work(view, page);
    draw_memory(member(status, "memory"), page);
    draw_drives(&view->drives, page);
    page_end_line(page);
}

/* ---- The table ---- */

static enum style verdict_style(json_object *stream)
{
    const char *limit = member_text(stream, "limited_by");
    if (member(stream, "stuck"))
        return BAD;
    if (strcmp(limit, "trainer") == 0)
        return GOOD;
    return *stream_verdict(stream) && strcmp(limit, "idle") != 0 ? POOR : PLAIN;
}

static const char *text_or_none(json_object *stream, const char *path)
{
    return *member_text(stream, path) ? member_text(stream, path) : none.text;
}

static struct figure share(double part, double whole)
{
    return whole > 0 ? figure_percent(part / whole) : none;
}

static struct figure rank_of(json_object *stream)
{
    struct figure rank = none;
    if (member_count(stream, "world_size") > 1 &&
        snprintf(rank.text, sizeof(rank.text), "%s/%s", member_text(stream, "rank"),
                 member_text(stream, "world_size")) > 5)
        *strchrnul(rank.text, '/') = 0;
    return rank;
}

/* The start of its UUID, since each process numbers the GPUs in its own way. */
static struct figure gpu_of(json_object *stream)
{
    struct figure gpu = none;
    const char *device = member_text(stream, "device");
    if (strncmp(device, "GPU-", 4) == 0)
        snprintf(gpu.text, sizeof(gpu.text), "%.*s", GPU_DIGITS, device + 4);
    return gpu;
}

static struct figure hits_of(struct trainer trainer)
{
    double hits = 0;
    json_object *kinds = member(trainer.now, "hits");
    if (json_object_is_type(kinds, json_type_object)) {
        json_object_object_foreach (kinds, kind, count)
            hits += json_object_get_double(count) -
                    member_number(member(trainer.earlier, "hits"), kind);
    }
    return share(hits, hits + growth(trainer.now, trainer.earlier, "misses"));
}

/* What tells trainers apart: "/usr/bin/python3 -u /home/me/train.py -v" becomes "train.py -v". */
static const char *short_command(const char *command)
{
    const char *end = strchrnul(command, ' ');
    for (bool interpreter = true;; interpreter = false) {
        const char *slash = memrchr(command, '/', end - command),
                   *name = slash ? slash + 1 : command;
        if (!interpreter || strncmp(name, "python", 6) != 0 || !*end)
            return name;
        command = end + (strncmp(end, " -u ", 4) == 0 ? 4 : 1);
        end = strchrnul(command, ' ');
    }
}

static void draw_row(struct trainer trainer, bool marked, struct page *page)
{
    json_object *stream = trainer.now, *recent = member(stream, "recent");
    struct figure done =
        share(member_number(stream, "epoch_taken"), member_number(stream, "epoch_samples"));
    struct figure rate = recent ? figure_count(member_number(recent, "samples_per_second")) : none;
    struct figure waiting = share(member_number(recent, "waiting"), recent != NULL);
    page_put(page, marked ? STRONG : PLAIN, ROW_FORMAT, marked ? '>' : ' ',
             text_or_none(stream, "pid"), rank_of(stream).text, gpu_of(stream).text,
             text_or_none(stream, "epoch"), done.text, rate.text, waiting.text,
             hits_of(trainer).text, figure_bytes(member_number(stream, "ring_bytes")).text);
    page_put(page, verdict_style(stream), "%-7s ",
             *stream_verdict(stream) ? member_text(stream, "limited_by") : none.text);
    page_put(page, marked ? STRONG : PLAIN, "%s", short_command(text_or_none(stream, "command")));
    page_end_line(page);
}

static void draw_table(const struct view *view, size_t first, size_t rows, struct page *page)
{
    bool choosing = page->redraws && stream_count(view->status) > 1;
    page_put(page, HEADING, ROW_FORMAT "%-7s ", ' ', "PID", "RANK", "GPU", "EPOCH", "DONE",
             "IMAGES/S", "WAIT", "HITS", "MEMORY", "LIMIT");
    page_put(page, HEADING, "%-*s", page->colour ? MAX(page->width - page->column, 0) : 0,
             "COMMAND");
    page_end_line(page);
    for (size_t i = first; i < first + rows; i++)
        draw_row(trainer_at(view, i), choosing && i == view->chosen, page);
}

/* ---- Details ---- */

/* A long text gets one line of a screen, and as many as it needs otherwise. */
static void draw_text(struct page *page, enum style style, const char *label, const char *text)
{
    if (!*text)
        return;
    put_label(page, style, label);
    if (page->redraws)
        page_put(page, PLAIN, "%s", text);
    else
        page_wrap(page, INDENT, "%s", text);
    page_end_line(page);
}

static void draw_stages(struct trainer trainer, struct page *page)
{
    json_object *now = member(trainer.now, "stage_seconds");
    json_object *earlier = member(trainer.earlier, "stage_seconds");
    double thousands = growth(trainer.now, trainer.earlier, "samples") / 1e3;
    if (!now || thousands <= 0)
        return;
    put_label(page, PLAIN, "Stages");
    page_wrap(page, INDENT, "disk wait %.2f, read %.2f, decode %.2f, augment %.2f ms per image",
              growth(now, earlier, "disk_wait") / thousands,
              growth(now, earlier, "read") / thousands, growth(now, earlier, "decode") / thousands,
              growth(now, earlier, "augment") / thousands);
    page_end_line(page);
}

static void draw_verdict(json_object *stream, struct page *page)
{
    if (member(stream, "stuck")) {
        put_label(page, BAD, "Stuck");
        page_wrap(page, INDENT, "for %.0f s on %s", member_number(stream, "stuck.seconds"),
                  member_text(stream, "stuck.path"));
        page_end_line(page);
    }
    const char *verdict = stream_verdict(stream), *advice = member_text(stream, "advice");
    if (!*verdict && !*advice)
        return;
    put_label(page, PLAIN, "Verdict");
    page_put(page, verdict_style(stream), "%s", verdict);
    page_wrap(page, INDENT, "%s%s", *verdict && *advice ? " " : "", advice);
    page_end_line(page);
}

static void draw_details(struct trainer trainer, struct page *page)
{
    json_object *stream = trainer.now;
    char owner[64];
    snprintf(owner, sizeof(owner), "a trainer of user %s", text_or_none(stream, "uid"));
    page_end_line(page);
    draw_text(page, STRONG, text_or_none(stream, "pid"),
              member(stream, "command") ? member_text(stream, "command") : owner);
    draw_text(page, PLAIN, "Data", member_text(stream, "root"));
    if (strcmp(member_text(stream, "device"), "cpu") != 0)
        draw_text(page, PLAIN, "GPU", member_text(stream, "device"));
    draw_stages(trainer, page);
    draw_verdict(stream, page);
}

static int details_height(const struct view *view, size_t index, const struct page *page)
{
    struct page trial = {.width = page->width, .redraws = page->redraws};
    draw_details(trainer_at(view, index), &trial);
    return trial.line;
}

/* ---- The whole ---- */

/* The chosen trainer's details come before rows, and rows before the others' details. */
static void draw_what_fits(const struct view *view, struct page *page)
{
    size_t count = stream_count(view->status);
    int bottom = page->height - 1, all_details = 0;
    int room = bottom - page->line - 1 - details_height(view, view->chosen, page);
    size_t rows = MIN(count, (size_t)MAX(room, LEAST_ROWS));
    size_t first = MIN(view->chosen - MIN(view->chosen, rows / 2), count - rows);
    draw_table(view, first, rows, page);
    for (size_t i = 0; i < count && all_details <= bottom; i++)
        all_details += details_height(view, i, page);
    size_t start = page->line + all_details <= bottom ? 0 : view->chosen;
    for (size_t i = start; i < count; i++) {
        if (i > start && page->line + details_height(view, i, page) > bottom)
            break;
        draw_details(trainer_at(view, i), page);
    }
}

static void draw_keys(const struct view *view, struct page *page)
{
    size_t count = stream_count(view->status);
    while (page->line < page->height - 1)
        page_end_line(page);
    if (count > 1)
        page_put(page, PLAIN, "Trainer %zu of %zu; up and down choose; ", view->chosen + 1, count);
    page_put(page, PLAIN, "q quits");
    page_end_line(page);
}

void view_draw(const struct view *view, struct page *page)
{
    size_t count = stream_count(view->status);
    if (view->status)
        draw_daemon(view, page);
    if (!view->status) {
        page_wrap(page, 0, "Waiting for a daemon: %s", view->problem.message);
        page_end_line(page);
    } else if (count == 0) {
        page_put(page, PLAIN, "No trainer is connected.");
        page_end_line(page);
    } else if (page->redraws) {
        draw_what_fits(view, page);
    } else {
        draw_table(view, 0, count, page);
        for (size_t i = 0; i < count; i++)
            draw_details(trainer_at(view, i), page);
    }
    if (page->redraws)
        draw_keys(view, page);
}
