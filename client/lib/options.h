/* The options of stoker.h, checked as they are set. */
#pragma once

#include <sys/un.h>

#include "client/stoker.h"
#include "proto/base.h"

enum {
    ON_ERROR_RAISE,
    ON_ERROR_REPLACE
};

/* Plain data, so that it is copied by assignment. Choices hold the values of stoker.proto. */
struct stoker_options {
    uint64_t batch_size, seed, rank, world_size;
    int shuffle, drop_last, pad, ragged;
    int dtype, layout, on_error, compute, cache, decode;
    int color, exif_orientation, truncated;
    int device; /* a CUDA ordinal, DEVICE_CPU or DEVICE_CURRENT */
    char socket[sizeof(((struct sockaddr_un *)0)->sun_path)]; /* "" if none is named */
};

enum {
    DEVICE_CPU = -1,
    DEVICE_CURRENT = -2
};

/* The defaults, if `options` is NULL. */
struct stoker_options options_or_defaults(const stoker_options *options);
