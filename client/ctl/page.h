/* Writes lines that never pass a width or a height. All text is made printable on the way, so the
 * only escapes in the output are the page's own. */
#pragma once

#include <stdio.h>

#include "proto/base.h"

enum style {
    PLAIN,
    STRONG,
    HEADING,
    GOOD,
    POOR,
    BAD,
};

struct page {
    FILE *out; /* NULL only counts the lines */
    int width, height;
    bool colour;
    bool redraws; /* it lies over an earlier page, which each line erases */
    int line, column;
};

/* Adds to the line, and ends with "..." where the text is too long for it. */
void page_put(struct page *page, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* The same, but goes on in further lines, indented. It breaks at spaces where it can. */
void page_wrap(struct page *page, int indent, const char *format, ...) PRINTF_LIKE(3);

void page_end_line(struct page *page);
