/* Elementary functions that give the same bits on every machine, which libm's do not. They use
 * only operations that IEEE 754 rounds exactly, and are within a few units in the last place. */
#pragma once

double portable_log(double x); /* x is positive and finite */
double portable_exp(double x); /* x is within 700 of 0 */
double portable_sin(double x); /* x is within 1e6 of 0 */
double portable_cos(double x); /* the same */
