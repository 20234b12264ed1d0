/* The constants of the sine inside the Lanczos filter, shared by its plain and SIMD forms. It is
 * our own so that no weight depends on the machine's libm.
 *
 * The argument, from 0 to 3 pi, loses its nearest multiple of pi in two parts, and the rest goes
 * through Taylor's series, whose first omitted term is below 2e-18. */
#pragma once

#include "kernels/anywhere.h"

#define SINE_PI_HIGH 0x1.921fb544p+1 /* short enough that its small multiples are exact */
#define SINE_PI_LOW 0x1.0b4611a626331p-33
#define SINE_TERMS 10

/* The coefficients of x^21, x^19 ... x^3. */
ANYWHERE_TABLE double sine_series[SINE_TERMS] = {
    1 / 51090942171709440000.0,
    -1 / 121645100408832000.0,
    1 / 355687428096000.0,
    -1 / 1307674368000.0,
    1 / 6227020800.0,
    -1 / 39916800.0,
    1 / 362880.0,
    -1 / 5040.0,
    1 / 120.0,
    -1 / 6.0,
};
