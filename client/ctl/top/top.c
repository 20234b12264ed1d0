/* stokerctl top: looks at the daemon again and again. It never starts one, and outlives any. */
#include <locale.h>
#include <poll.h>

#include "client/ctl/top/terminal.h"
#include "client/ctl/top/view.h"
#include "client/ctl/verbs.h"

#define LIVE_TIMEOUT_MS 2000 /* keys wait this long for a frozen daemon */
#define DRIVES_INTERVAL_MS 10000

static bool same_daemon(json_object *now, json_object *earlier)
{
    return member_count(now, "pid") == member_count(earlier, "pid") &&
           member_number(now, "uptime_seconds") >= member_number(earlier, "uptime_seconds");
}

/* Keeps the same stream chosen while others come and go. */
static size_t follow_choice(const struct view *view)
{
    size_t count = stream_count(view->status);
    if (view->chosen < stream_count(view->earlier))
        for (size_t i = 0; i < count; i++)
            if (member_count(stream_at(view->status, i), "id") ==
                member_count(stream_at(view->earlier, view->chosen), "id"))
                return i;
    return count ? MIN(view->chosen, count - 1) : 0;
}

static void look(struct view *view, const char *socket, int timeout_ms)
{
    json_object_put(view->earlier);
    view->earlier = view->status;
    view->status = status_fetch(socket, timeout_ms, &view->problem);
    if (!same_daemon(view->status, view->earlier))
        json_object_put(TAKE(view->earlier));
    view->chosen = follow_choice(view);
}

static void draw(const struct view *view, bool live)
{
    struct page page = {.out = stdout, .colour = terminal_wants_colour(), .redraws = live};
    terminal_size(&page.width, &page.height);
    if (!live)
        page.height = INT_MAX;
    view_draw(view, &page);
    fflush(stdout);
}

static int show_once(const struct command *command, struct view *view, struct error *err)
{
    look(view, command->socket, DAEMON_TIMEOUT_MS);
    if (view->status) {
        poll(NULL, 0, (int)command->interval_ms);
        look(view, command->socket, DAEMON_TIMEOUT_MS);
    }
    if (!view->status) {
        *err = view->problem;
        return -1;
    }
    drives_read(&view->drives);
    draw(view, false);
    return 0;
}

static int show_live(const struct command *command, struct view *view, struct error *err)
{
    struct terminal terminal;
    if (terminal_open(&terminal, err) < 0)
        return -1;
    int64_t next_look = 0, next_drives = 0;
    for (enum event event = EVENT_TIME; event != EVENT_QUIT && !ferror(stdout);
         event = terminal_wait(&terminal, next_look)) {
        if (event == EVENT_TIME) {
            look(view, command->socket, LIVE_TIMEOUT_MS);
            next_look = now_ms() + command->interval_ms;
        }
        if (now_ms() >= next_drives) {
            drives_read(&view->drives);
            next_drives = now_ms() + DRIVES_INTERVAL_MS;
        }
        view->chosen -= event == EVENT_UP && view->chosen > 0;
        view->chosen += event == EVENT_DOWN && view->chosen + 1 < stream_count(view->status);
        draw(view, true);
    }
    terminal_close(&terminal);
    return 0;
}

int run_top(const struct command *command, struct error *err)
{
    static char screenful[64 * KIB]; /* one write for each page, so that nothing flickers */
    setvbuf(stdout, screenful, _IOFBF, sizeof(screenful));
    if (!setlocale(LC_CTYPE, "C.UTF-8")) /* for the widths of characters */
        setlocale(LC_CTYPE, "");
    struct view view = {0};
    int result = command->once || !terminal_can_redraw() ? show_once(command, &view, err)
                                                         : show_live(command, &view, err);
    json_object_put(view.status);
    json_object_put(view.earlier);
    return result;
}
