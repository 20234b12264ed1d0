#include "kernels/portable_math.h"

#include <math.h>

/* ln 2 in two parts. The first has few bits, so that its multiples are exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* ln m = 2 (s + s^3/3 + s^5/5 + ...), where s = (m - 1) / (m + 1). */
double portable_log(double x)
{
    int exponent;
    double m = frexp(x, &exponent);
    if (m < M_SQRT1_2) {
        m *= 2;
        exponent--;
    }
    double s = (m - 1) / (m + 1), sum = 0;
    for (int n = 23; n >= 1; n -= 2)
        sum = 1.0 / n + s * s * sum;
    return exponent * LN2_HIGH + (exponent * LN2_LOW + 2 * s * sum);
}

/* e^x = 2^k e^r, and e^r = 1 + r (1 + r/2 (1 + r/3 (...))). */
double portable_exp(double x)
{
    double k = floor(x * M_LOG2E + 0.5);
    double r = (x - k * LN2_HIGH) - k * LN2_LOW, sum = 1;
    for (int n = 14; n >= 1; n--)
        sum = 1 + r / n * sum;
    return ldexp(sum, (int)k);
}
