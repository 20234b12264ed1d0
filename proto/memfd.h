/* Memory that travels as a descriptor. Seals let the receiver map it without trusting the sender:
 * it can never shrink under a mapping, and a list can never change after it was checked. */
#pragma once

#include <sys/uio.h>

#include "proto/error.h"

struct mapping {
    void *data; /* NULL when nothing is mapped */
    size_t size;
};

/* Returns a descriptor of `size` zero bytes that can be written but not resized. */
int memfd_new_writable(const char *name, size_t size, struct error *err);

/* Returns a descriptor of the parts, back to back, that nobody can change. */
int memfd_new_constant(const char *name, const struct iovec *parts, size_t count,
                       struct error *err);

/* The same in steps. */
int memfd_begin(const char *name, struct error *err);
int memfd_append(int fd, const void *data, size_t size, struct error *err);
int memfd_make_constant(int fd, struct error *err);

/* Each checks that `fd` has the seals of its kind, and maps all of it. */
int memfd_map_writable(int fd, struct mapping *mapping, struct error *err);
int memfd_map_constant(int fd, struct mapping *mapping, struct error *err);

void mapping_clear(struct mapping *mapping);
