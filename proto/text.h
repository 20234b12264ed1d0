/* Text from outside, such as file names and commands, which may hold any bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The length of the UTF-8 character at `text`, or 0 if it is malformed. */
size_t utf8_decode(const char *text, uint32_t *point);

/* Copies `text` so that it is valid UTF-8 with no control characters, line separators or
 * overrides of direction: their bytes become \xNN. Cuts it to fit, and returns `out`. */
char *printable(char *out, size_t size, const char *text);
