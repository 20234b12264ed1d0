/* What a whole image comes to, in numbers that add up exactly over a dataset. */
#pragma once

#include "daemon/codec/codec.h"

struct census {
    enum format format;
    int width, height;
    uint64_t sums[3], squares[3]; /* of each channel's levels; equal for a grey image */
};

/* Reads all of an open decoder. */
int census_take(struct census *census, struct decoder *decoder, struct error *err);
