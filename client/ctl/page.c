#include "client/ctl/page.h"

#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <wchar.h>

#include "proto/text.h"

#define MAX_TEXT (2 * PATH_MAX)
#define ELLIPSIS "..."

/* A character that the locale does not know counts as wide, so that a line is never too long. */
static int columns_of(uint32_t point)
{
    int columns = wcwidth((wchar_t)point);
    return columns < 0 ? 2 : columns;
}

/* The bytes of printable `text` that fit in `room` columns, and in `used` the columns they take. */
static size_t fit(const char *text, int room, int *used)
{
    size_t size = 0;
    for (*used = 0; text[size];) {
        uint32_t point;
        size_t length = utf8_decode(text + size, &point);
        if (*used + columns_of(point) > room)
            break;
        *used += columns_of(point);
        size += length;
    }
    return size;
}

/* Erasing comes before the text: after a full line it would take the last character with it. */
static bool begin_writing(const struct page *page)
{
    if (!page->out || page->line >= page->height)
        return false;
    if (page->redraws && page->column == 0)
        fprintf(page->out, "\033[%dH\033[K", page->line + 1);
    return true;
}

static void emit(struct page *page, enum style style, const char *text, size_t size)
{
    static const char *const codes[] = {
        [STRONG] = "1", [HEADING] = "7", [GOOD] = "32", [POOR] = "33", [BAD] = "1;31",
    };
    char part[MAX_TEXT];
    int used;
    snprintf(part, sizeof(part), "%.*s", (int)size, text);
    int fitting = (int)fit(part, page->width - page->column, &used);
    if (fitting > 0 && begin_writing(page)) {
        if (page->colour && style != PLAIN)
            fprintf(page->out, "\033[%sm%.*s\033[m", codes[style], fitting, part);
        else
            fprintf(page->out, "%.*s", fitting, part);
    }
    page->column += used;
}

#define FORMAT_INTO(shown, format)                      \
    do {                                                \
        char raw[MAX_TEXT];                             \
        va_list arguments;                              \
        va_start(arguments, format);                    \
        vsnprintf(raw, sizeof(raw), format, arguments); \
        va_end(arguments);                              \
        printable(shown, sizeof(shown), raw);           \
    } while (0)

void page_put(struct page *page, enum style style, const char *format, ...)
{
    char text[MAX_TEXT];
    FORMAT_INTO(text, format);
    int used, room = page->width - page->column;
    size_t size = fit(text, room, &used);
    bool cut = text[size] != 0;
    emit(page, style, text, cut ? fit(text, room - (int)strlen(ELLIPSIS), &used) : size);
    if (cut)
        emit(page, style, ELLIPSIS, strlen(ELLIPSIS));
}

void page_wrap(struct page *page, int indent, const char *format, ...)
{
    char text[MAX_TEXT];
    FORMAT_INTO(text, format);
    indent = MIN(indent, page->width / 2);
    for (const char *rest = text;;) {
        int used;
        size_t size = fit(rest, page->width - page->column, &used);
        const char *space = rest[size] ? memrchr(rest, ' ', size + 1) : NULL;
        if (space)
            size = space - rest;
        emit(page, PLAIN, rest, size);
        rest += size + (space != NULL);
        if (!*rest || (size == 0 && !space && page->column <= indent))
            return;
        page_end_line(page);
        page_put(page, PLAIN, "%*s", indent, "");
    }
}

void page_end_line(struct page *page)
{
    if (begin_writing(page) && !page->redraws)
        fputc('\n', page->out);
    page->line++;
    page->column = 0;
}
