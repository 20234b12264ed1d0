#include "daemon/pipeline/ops/albumentations/pixels.h"

int adjust_linearly(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    double offset, struct error *err)
{
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = color_clamp((int)((float)level * (float)factor + (float)offset));
    return adjust_by_table(adjuster, canvas, table, err);
}
