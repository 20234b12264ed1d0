/* A dataset is its root and its listing. The client keeps both, so any daemon can serve it. */
#pragma once

#include "client/lib/link.h"
#include "client/stoker.h"
#include "proto/listing_builder.h"

struct stoker_dataset {
    _Atomic unsigned users;
    char root[PATH_MAX];
    int fd; /* of the listing; -1 until it has come */
    struct listing listing;
    char fingerprint[33];
    char *warning;
    int annotations_fd; /* or -1 */

    /* While the daemon lists it. */
    struct link link;
    ProtobufCBinaryData names; /* of the shards, or else of the classes */
    bool has_shards;
    char *image, *label;
};

/* Seals the builder's listing into a new dataset. */
int dataset_from_builder(const char *root, struct listing_builder *builder, stoker_dataset **result,
                         struct error *err);

int dataset_require_listed(const stoker_dataset *dataset, struct error *err);

stoker_dataset *dataset_ref(stoker_dataset *dataset);

/* Fills `root` with the folder as this process sees it now. */
int dataset_describe_root(stoker_dataset *dataset, Pb__Root *root, struct error *err);
