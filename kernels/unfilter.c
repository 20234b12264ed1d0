#include "kernels/unfilter.h"

#include "kernels/specialised.h"

#define MAX_STEP 8

/* With a mask, since the choice is as good as random and a compiler might branch on it. */
SPECIALISED int choose(int condition, int yes, int no)
{
    return no ^ ((yes ^ no) & -condition);
}

/* Whichever is nearest to left + up - corner, in that order. Sorting the first two leaves two
 * comparisons and no absolute values. */
SPECIALISED int paeth(int left, int up, int corner)
{
    int low = left < up ? left : up, high = left + up - low;
    int pivot = 3 * corner - left - up;
    return choose(pivot <= low, high, choose(high <= pivot, low, corner));
}

/* Each channel's last level stays in a register. */
SPECIALISED void unfilter(enum row_filter filter, uint8_t *restrict row,
                          const uint8_t *restrict above, size_t pixels, unsigned step)
{
    int left[MAX_STEP] = {0}, corner[MAX_STEP] = {0};
    for (; pixels > 0; pixels--, row += step, above += step) {
#pragma GCC unroll 4
        for (unsigned k = 0; k < step; k++) {
            int guess = left[k];
            if (filter == ROW_FILTER_AVERAGE)
                guess = (left[k] + above[k]) / 2;
            else if (filter == ROW_FILTER_PAETH)
                guess = paeth(left[k], above[k], corner[k]);
            corner[k] = above[k];
            left[k] = row[k] = (uint8_t)(row[k] + guess);
        }
    }
}

SPECIALISED void unfilter_by_step(enum row_filter filter, uint8_t *restrict row,
                                  const uint8_t *restrict above, size_t pixels, unsigned step)
{
    if (step == 1)
        unfilter(filter, row, above, pixels, 1);
    else if (step == 3)
        unfilter(filter, row, above, pixels, 3);
    else if (step == 4)
        unfilter(filter, row, above, pixels, 4);
    else
        unfilter(filter, row, above, pixels, step < MAX_STEP ? step : MAX_STEP);
}

void unfilter_row_c(enum row_filter filter, uint8_t *restrict row, const uint8_t *restrict above,
                    size_t pixels, unsigned step)
{
    if (filter == ROW_FILTER_SUB)
        unfilter_by_step(ROW_FILTER_SUB, row, above, pixels, step);
    else if (filter == ROW_FILTER_AVERAGE)
        unfilter_by_step(ROW_FILTER_AVERAGE, row, above, pixels, step);
    else if (filter == ROW_FILTER_PAETH)
        unfilter_by_step(ROW_FILTER_PAETH, row, above, pixels, step);
    else if (filter == ROW_FILTER_UP)
        for (size_t i = 0; i < pixels * step; i++)
            row[i] += above[i];
}
