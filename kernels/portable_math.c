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

/* pi / 2 in three parts, of which the first two have 33 bits. */
#define HALF_PI_HIGH 0x1.921fb544p+0
#define HALF_PI_MIDDLE 0x1.0b4611a6p-34
#define HALF_PI_LOW 0x1.3198a2e037073p-69

/* The sine of x and so many right angles, by Taylor's series about the nearest right angle. */
static double turned_sine(double x, int quarters)
{
    double k = floor(x * M_2_PI + 0.5), sum = 1;
    double r = ((x - k * HALF_PI_HIGH) - k * HALF_PI_MIDDLE) - k * HALF_PI_LOW;
    unsigned quadrant = (unsigned)((int)k + quarters);
    for (int n = quadrant & 1 ? 20 : 21; n > 1; n -= 2)
        sum = 1 - r * r / (n * (n - 1)) * sum;
    return (quadrant & 2 ? -sum : sum) * (quadrant & 1 ? 1 : r);
}

double portable_sin(double x)
{
    return turned_sine(x, 0);
}

double portable_cos(double x)
{
    return turned_sine(x, 1);
}
