#include "daemon/pipeline/ops/random_area.h"

#include <math.h>

#include "kernels/portable_math.h"

#define ATTEMPTS 10
#define LARGEST 1e9

int random_area_init(struct random_area *crop, const double *scale, size_t scale_count,
                     const double *ratio, size_t ratio_count, struct error *err)
{
    *crop = (struct random_area){.scale = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}};
    if (op_range(crop->scale, "scale", scale, scale_count, 0, LARGEST, err) < 0 ||
        op_range(crop->ratio, "ratio", ratio, ratio_count, 1 / LARGEST, LARGEST, err) < 0)
        return -1;
    for (int i = 0; i < 2; i++)
        crop->log_ratio[i] = portable_log(crop->ratio[i]);
    return 0;
}

/* The largest central part whose ratio is in range. */
static struct rect central_area(const struct random_area *crop, struct size in)
{
    struct size size = in;
    double ratio = (double)in.width / in.height;
    if (ratio < crop->ratio[0])
        size.height = (int)MAX(rint(in.width / crop->ratio[0]), 1);
    else if (ratio > crop->ratio[1])
        size.width = (int)MAX(rint(in.height * crop->ratio[1]), 1);
    return (struct rect){(in.width - size.width) / 2, (in.height - size.height) / 2, size.width,
                         size.height};
}

struct rect random_area_draw(const struct random_area *crop, struct size in, struct draws *draws)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double pixels = (double)in.width * in.height * draw_within(draws, crop->scale);
        double ratio = portable_exp(draw_within(draws, crop->log_ratio));
        double width = rint(sqrt(pixels * ratio)), height = rint(sqrt(pixels / ratio));
        if (width < 1 || width > in.width || height < 1 || height > in.height)
            continue;
        struct rect area = {.width = (int)width, .height = (int)height};
        area.y = (int)draw_below(draws, in.height - area.height + 1);
        area.x = (int)draw_below(draws, in.width - area.width + 1);
        return area;
    }
    return central_area(crop, in);
}
