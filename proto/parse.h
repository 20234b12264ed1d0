/* Values as people type them, for the daemon's flags and the client's options alike. A failure
 * says what was expected; the caller adds the option's name. */
#pragma once

#include "proto/error.h"

int parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *number,
                 struct error *err);

/* Bytes, or a number with K, M, G or T, which are powers of 1024: "512M", "1.5GiB". */
int parse_size(const char *text, uint64_t *bytes, struct error *err);

/* `choices` is like "auto|cpu|gpu". Returns the place of `text` among them, whatever its case. */
int parse_choice(const char *text, const char *choices, struct error *err);
