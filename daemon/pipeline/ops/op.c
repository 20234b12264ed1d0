#include "daemon/pipeline/ops/op.h"

#include <stdio.h>

/* The linker defines these. */
extern const struct op_type *const first_op[] __asm__("__start_stoker_ops");
extern const struct op_type *const end_of_ops[] __asm__("__stop_stoker_ops");

const struct op_type *op_find(const ProtobufCMessageDescriptor *message)
{
    for (const struct op_type *const *type = first_op; type != end_of_ops; type++)
        if ((*type)->message == message)
            return *type;
    return NULL;
}

void keep_on_cpu(struct planning *planning, const char *subject, const char *why)
{
    if (!*planning->cpu_reason)
        snprintf(planning->cpu_reason, CPU_REASON_SIZE, "%s %s", subject, why);
}

int outlook_try_resize(struct outlook *outlook, int64_t width, int64_t height, struct error *err)
{
    if (canvas_check_size(width, height, err) < 0) {
        err->code = ERROR_ARGUMENT; /* no sample is to blame */
        return -1;
    }
    outlook_resize(outlook, (struct size){(int)width, (int)height});
    return 0;
}

int outlook_merge(struct outlook *outlook, const struct outlook *other, struct error *err)
{
    if (outlook->gray != other->gray)
        return error_set(err, ERROR_ARGUMENT,
                         "some images would have one channel, and others three");
    if (outlook->size.width != other->size.width || outlook->size.height != other->size.height)
        outlook->size = (struct size){0};
    outlook->has_values |= other->has_values;
    outlook->mixed |= other->mixed;
    return 0;
}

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

struct resampling op_resampling(Pb__Interpolation interpolation, Pb__Resizer resizer)
{
    static const enum filter filters[] = {
        [PB__INTERPOLATION__BILINEAR] = FILTER_BILINEAR,
        [PB__INTERPOLATION__NEAREST] = FILTER_NEAREST,
        [PB__INTERPOLATION__BICUBIC] = FILTER_BICUBIC,
        [PB__INTERPOLATION__LANCZOS] = FILTER_LANCZOS,
    };
    static const enum resizer resizers[] = {
        [PB__RESIZER__PILLOW_13] = RESIZER_PILLOW_13,
        [PB__RESIZER__PILLOW_12] = RESIZER_PILLOW_12,
        [PB__RESIZER__TORCH] = RESIZER_TORCH,
        [PB__RESIZER__TORCH_CORNERS] = RESIZER_TORCH_CORNERS,
    };
    return (struct resampling){filters[interpolation], resizers[resizer]};
}

int op_channel_count(const char *name, size_t count, const struct outlook *outlook,
                     struct error *err)
{
    if (outlook->gray && count > 1)
        return error_set(err, ERROR_ARGUMENT, "%s must be one number for grey images, not %zu",
                         name, count);
    return 0;
}

int op_within(const char *name, double value, double least, double most, struct error *err)
{
    if (!(value >= least && value <= most))
        return error_set(err, ERROR_ARGUMENT, "%s must be between %g and %g, not %g", name, least,
                         most, value);
    return 0;
}

int op_range(double range[2], const char *name, const double *values, size_t count, double least,
             double most, struct error *err)
{
    if (count == 0)
        return 0;
    if (count != 2 || !(least <= values[0] && values[0] <= values[1] && values[1] <= most))
        return error_set(err, ERROR_ARGUMENT, "%s must be (min, max), between %g and %g", name,
                         least, most);
    memcpy(range, values, 2 * sizeof(double));
    return 0;
}

int op_whole_range(int range[2], const char *name, const int32_t *values, size_t count, int least,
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

int op_pair(int pair[2], const char *name, const int32_t *values, size_t count, int least, int most,
            struct error *err)
{
    if (count && count != 2)
        return error_set(err, ERROR_ARGUMENT, "%s must be two numbers, not %zu", name, count);
    for (size_t i = 0; i < count; i++)
        if (op_within(name, pair[i] = values[i], least, most, err) < 0)
            return -1;
    return 0;
}

int op_fill(uint8_t fill[3], const int32_t *values, size_t count, const struct outlook *outlook,
            struct error *err)
{
    if (op_channel_count("fill", count, outlook, err) < 0)
        return -1;
    if (count == 2 || count > 3)
        return error_set(err, ERROR_ARGUMENT, "fill must be one level or three, not %zu", count);
    for (size_t c = 0; count && c < 3; c++) {
        if (values[c % count] < 0 || values[c % count] > 255)
            return error_set(err, ERROR_ARGUMENT, "fill must be 0 to 255, not %d",
                             values[c % count]);
        fill[c] = values[c % count];
    }
    return 0;
}
