#include "daemon/pipeline/ops/albumentations/pixels.h"

int read_whole_range(int range[2], const char *name, const int32_t *values, size_t count, int least,
                     int most, struct error *err)
{
    if (count == 0)
        return 0;
    double ends[2] = {values[0], values[count - 1]}, checked[2];
    if (op_range(checked, name, ends, count, least, most, err) < 0)
        return -1;
    range[0] = values[0];
    range[1] = values[1];
    return 0;
}

void repeat_first_plane(const struct planes *pixels, int planes_done)
{
    for (int c = planes_done; c < 3; c++)
        memcpy(pixels->data[c], pixels->data[0], area_of(pixels));
}

int adjust_linearly(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    double offset, struct error *err)
{
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = color_clamp((int)((float)level * (float)factor + (float)offset));
    return adjust_by_table(adjuster, canvas, table, err);
}
