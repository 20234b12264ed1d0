#include "kernels/spaces/simple.h"

#include <math.h>
#include <sys/param.h>

void gray_by_midrange(uint8_t *const rgb[3], size_t count)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t i = 0; i < count; i++) {
        uint8_t most = MAX(red[i], green[i]), least = MIN(red[i], green[i]);
        red[i] = (MAX(most, blue[i]) + MIN(least, blue[i])) / 2;
    }
}

void gray_by_mean(uint8_t *const rgb[3], size_t count)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t i = 0; i < count; i++)
        red[i] = (uint16_t)(red[i] + green[i] + blue[i]) / 3;
}

void gray_by_greatest(uint8_t *const rgb[3], size_t count)
{
    uint8_t *red = rgb[0], *green = rgb[1], *blue = rgb[2];
    for (size_t i = 0; i < count; i++)
        red[i] = MAX(MAX(red[i], green[i]), blue[i]);
}

void add_wrapped_detail(const uint8_t *levels, uint8_t *blurred, size_t count, double alpha)
{
    for (size_t i = 0; i < count; i++) {
        int sharp = (int)(levels[i] + alpha * (uint8_t)(levels[i] - blurred[i]));
        blurred[i] = MIN(sharp, 255);
    }
}

struct between enlarged_from(int at, int small_size, int size)
{
    double place = fmax((at + 0.5) * small_size / size - 0.5, 0);
    int first = (int)place;
    return (struct between){first, MIN(first + 1, small_size - 1), (float)(place - first)};
}

void enlarge_row(const float *field, int small_width, struct between row,
                 const struct between *columns, float *line, float *out, int width)
{
    const float *upper = field + (size_t)row.first * small_width;
    const float *lower = field + (size_t)row.second * small_width;
    for (int x = 0; x < small_width; x++)
        line[x] = upper[x] + row.onward * (lower[x] - upper[x]);
    for (int x = 0; x < width; x++) {
        float left = line[columns[x].first];
        out[x] = left + columns[x].onward * (line[columns[x].second] - left);
    }
}
