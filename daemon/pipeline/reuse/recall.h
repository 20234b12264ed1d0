/* A sample's dealings with the caches: finding what has been kept of it, and keeping its file or
 * its pixels. Workers only. */
#pragma once

#include "daemon/pipeline/source.h"

struct recall {
    struct identity identity; /* of the sample */
    bool settled;             /* what is read of it now may be kept */
    enum shelf_kind kind;     /* of `kept` */
    struct kept kept;         /* in the memory cache, or in the arena if it came from the disk */
    bool filled;              /* its pixels have just been kept */
    enum shelf_kind wanted;   /* what to keep of it, or SHELF_NONE */
};

/* Looks for the furthest along of the kinds up to `furthest`. Fails only for want of memory. */
int recall_find(struct recall *recall, const struct source *source, enum shelf_kind furthest,
                struct arena *arena, struct error *err);

static inline bool recall_has_pixels(const struct recall *recall)
{
    return recall->kept.data && recall->kind != SHELF_FILES;
}

/* Before the decoder is opened, for a sample that has no pixels yet: it may have them afterwards.
 * False if another worker is making them, unless it is `patient`. */
bool recall_claim(struct recall *recall, const struct source *source, bool patient,
                  struct claim *claim);

/* Starts a canvas on the pixels that were found, and returns how many steps they have had. */
size_t recall_canvas(const struct recall *recall, const struct source *source, struct arena *arena,
                     struct canvas *canvas, bool *narrowed);

/* Takes a canvas on the source through as many steps as are kept, and keeps the result if there is
 * room. Returns how many steps it has had. The canvas may then depend on `kept`. */
int recall_keep_pixels(struct recall *recall, const struct source *source, struct canvas *canvas,
                       const bool *narrowed, struct claim *claim, struct error *err);

void recall_keep_file(const struct recall *recall, const struct source *source, const void *bytes,
                      uint64_t size);
