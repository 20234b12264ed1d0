/* Orders file names as Python orders their str forms, where a byte that is not part of a UTF-8
 * character is the code point U+DC00 + byte. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int compare_names(const char *left, const char *right);

/* Each name begins at its offset in `text`. */
void sort_by_name(uint64_t *offsets, size_t count, const char *text);
