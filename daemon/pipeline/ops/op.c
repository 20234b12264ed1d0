#include "daemon/pipeline/ops/op.h"

int op_size(const int32_t *values, size_t count, struct size *size, struct error *err)
{
    if (count != 1 && count != 2)
        return error_set(err, ERROR_ARGUMENT, "size must be one number or (height, width)");
    for (size_t i = 0; i < count; i++)
        if (values[i] < 1 || values[i] > MAX_SIDE)
            return error_set(err, ERROR_ARGUMENT, "size must be 1 to %d, not %d", MAX_SIDE,
                             values[i]);
    *size = (struct size){.width = values[count - 1], .height = values[0]};
    return 0;
}

struct resampling op_resampling(Pb__Interpolation interpolation, Pb__Pillow pillow)
{
    static const enum filter filters[] = {
        [PB__INTERPOLATION__BILINEAR] = FILTER_BILINEAR,
        [PB__INTERPOLATION__NEAREST] = FILTER_NEAREST,
        [PB__INTERPOLATION__BICUBIC] = FILTER_BICUBIC,
        [PB__INTERPOLATION__LANCZOS] = FILTER_LANCZOS,
    };
    return (struct resampling){filters[interpolation], pillow == PB__PILLOW__PILLOW_12
                                                           ? PASSES_OF_PILLOW_12
                                                           : PASSES_OF_PILLOW_13};
}

int op_channel_count(const char *name, size_t count, const struct outlook *outlook,
                     struct error *err)
{
    if (outlook->gray && count > 1)
        return error_set(err, ERROR_ARGUMENT, "%s must be one number with color=\"gray\", not %zu",
                         name, count);
    return 0;
}
