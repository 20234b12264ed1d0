/* Which inputs make each output along one axis of cv2.resize, and with what weights. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/opencv/filters.h"

/* Whole weights are fixed point, and this is 1. */
#define CV_ONE 2048

/* Kernels make outputs in groups of this many. */
#define CV_GROUP 16

/* How weights are found. OpenCV chooses among these by the filter and both axes' factors. */
enum cv_rule {
    /* Whole weights, for two taps at most. */
    RULE_NEAREST,
    RULE_NEAREST_EXACT,
    RULE_LINEAR,
    RULE_AREA_GROWING,
    /* Whole weights. */
    RULE_LINEAR_EXACT,
    RULE_LANCZOS,
    /* Fractions. */
    RULE_CUBIC,
    RULE_AREA,
    RULE_BLOCKS, /* all are 1 */
};

struct cv_axis {
    int in, out;
    double factor; /* out / in, unless the size was rounded from it */
};

/* The arrays are 64-byte aligned, and go on to a whole group with weights of 0. */
struct cv_taps {
    int count;      /* outputs */
    int length;     /* taps of each */
    int pitch;      /* count, rounded up to a group */
    int32_t *first; /* each output's first input, which never falls */
    float *weights; /* [length][pitch] */

    /* Set by cv_taps_fold(). */
    int16_t *pairs;  /* each output's first two weights, if they are whole */
    bool narrow;     /* `first` rises by at most 14 within each four outputs */
    uint32_t *picks; /* if so: the control for a byte shuffle that makes words of those two taps,
                      * out of the 16 inputs from the first of the four */
};

int cv_taps_length(enum cv_rule rule, struct cv_axis axis);

/* The bytes that cv_taps_init() needs: a multiple of 64. */
size_t cv_taps_size(enum cv_rule rule, struct cv_axis axis);

/* Taps may lie outside the image, and then stand for its edge. */
void cv_taps_init(struct cv_taps *taps, void *memory, enum cv_rule rule, struct cv_axis axis);

/* Moves the weights of such taps to the edge, as a horizontal pass needs. */
void cv_taps_fold(struct cv_taps *taps, int inputs);

/* The input that each output takes, under one of the two nearest rules. */
void cv_nearest_sources(bool exact, struct cv_axis axis, int32_t *sources);
