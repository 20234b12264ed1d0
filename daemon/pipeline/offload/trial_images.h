/* The JPEGs that a card is checked on: one of each sampling, and one with restart markers. */
#pragma once

#include "proto/error.h"

#define TRIAL_IMAGES 6

struct trial_image {
    uint8_t *data; /* with ROW_SLACK; free it, also after a failure */
    size_t size;
};

int trial_image_make(struct trial_image *image, unsigned number, struct error *err);
