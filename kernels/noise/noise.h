/* Random numbers in bulk, as docs/determinism.md specifies them.
 *
 * A step takes one draw_bits() as the key of a field: an endless array, of which any element can be
 * computed alone. The uniform and the normal field of one key are not independent. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Elements are made so many at a time, so it is quickest to ask for whole groups. */
#define NOISE_GROUP 32

/* Each writes exactly elements `first` to `first + count - 1` of a field. */
struct noise_dsp {
    /* Multiples of 2^-24 in [0, 1). */
    void (*uniform)(uint64_t key, uint64_t first, size_t count, float *out);
    /* Standard normal, and never beyond 5.8. */
    void (*normal)(uint64_t key, uint64_t first, size_t count, float *out);
};

void noise_dsp_init(struct noise_dsp *dsp, unsigned cpu);
