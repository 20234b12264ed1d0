#include "client/ctl/figure.h"

#include <inttypes.h>
#include <stdio.h>

struct figure figure_count(double count)
{
    char digits[20];
    struct figure figure = {0};
    int length = snprintf(digits, sizeof(digits), count > 0 && count < 9.95 ? "%.1f" : "%.0f",
                          MIN(MAX(count, 0), 1e18));
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            figure.text[to++] = ',';
        figure.text[to++] = digits[from];
    }
    return figure;
}

struct figure figure_bytes(double bytes)
{
    static const char units[] = "KMGTP";
    const char *unit = units;
    for (bytes /= KIB; bytes >= 999.5 && unit[1]; unit++)
        bytes /= KIB;
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%.*f %ciB", bytes > 0 && bytes < 9.95, bytes,
             *unit);
    return figure;
}

struct figure figure_percent(double part)
{
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%.0f%%", 100 * MIN(MAX(part, 0), 1));
    return figure;
}

struct figure figure_clock(int64_t seconds)
{
    struct figure figure;
    snprintf(figure.text, sizeof(figure.text), "%" PRId64 ":%02d:%02d", seconds / 3600,
             (int)(seconds / 60 % 60), (int)(seconds % 60));
    return figure;
}
