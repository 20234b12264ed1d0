#include "client/ctl/progress.h"

#include <inttypes.h>
#include <stdio.h>

#define BAR_WIDTH 24
#define LINE_INTERVAL_MS 10000

struct display display_start(uint64_t total)
{
    return (struct display){
        .total = total, .terminal = isatty(STDERR_FILENO), .started_at = now_ms()};
}

void display_show(struct display *display, uint64_t done)
{
    int64_t now = now_ms();
    uint64_t files = MIN(done, display->total);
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

void display_end(const struct display *display)
{
    if (display->terminal && display->drawn)
        fputc('\n', stderr);
}
