#include "daemon/pipeline/ops/color/adjust.h"

#include "daemon/pipeline/offload/recording.h"

#define CHUNK 4096 /* levels of a blend's base, which stay in the first cache */

void adjuster_init(struct adjuster *adjuster, const struct outlook *outlook, bool tensor)
{
    color_dsp_init(&adjuster->dsp, outlook->planning->cpu);
    adjuster->gray = outlook->gray;
    adjuster->tensor = tensor;
}

static int record(const struct adjuster *adjuster, struct canvas *canvas, struct gpu_step step,
                  struct error *err)
{
    struct size size = canvas_size(canvas);
    step.tensor = adjuster->tensor;
    step.gray = adjuster->gray;
    return step.kind == STEP_SHARPNESS
               ? record_new_image(canvas, step, size.width, size.height, err)
               : record_step(canvas, step, err);
}

#define RECORD(...) record(adjuster, canvas, (struct gpu_step){.kind = __VA_ARGS__}, err)

/* The canvas as runs of levels. Of a grey image only the first is worked on. */
struct runs {
    uint8_t *data[3];
    size_t area;
    int count;
};

static int open_runs(const struct adjuster *adjuster, struct canvas *canvas, struct runs *runs,
                     struct error *err)
{
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    *runs = (struct runs){{pixels.data[0], pixels.data[1], pixels.data[2]},
                          planes_area(&pixels),
                          adjuster->gray ? 1 : 3};
    return 0;
}

static int close_runs(const struct runs *runs)
{
    for (int c = runs->count; c < 3; c++)
        memcpy(runs->data[c], runs->data[0], runs->area);
    return 0;
}

static int map_runs(const struct adjuster *adjuster, const struct runs *runs, const uint8_t *tables,
                    size_t step)
{
    for (int c = 0; c < runs->count; c++)
        adjuster->dsp.look_up(runs->data[c], runs->data[c], runs->area, tables + c * step);
    return close_runs(runs);
}

static int map_canvas(const struct adjuster *adjuster, struct canvas *canvas, const uint8_t *tables,
                      unsigned step, struct error *err)
{
    struct runs runs;
    if (canvas->on_gpu)
        return RECORD(STEP_TABLES, .tables = {record_data(canvas, tables, 2 * step + 256), step});
    return open_runs(adjuster, canvas, &runs, err) < 0 ? -1
                                                       : map_runs(adjuster, &runs, tables, step);
}

int adjust_by_table(const struct adjuster *adjuster, struct canvas *canvas,
                    const uint8_t table[256], struct error *err)
{
    return map_canvas(adjuster, canvas, table, 0, err);
}

int adjust_by_tables(const struct adjuster *adjuster, struct canvas *canvas, const uint8_t *tables,
                     struct error *err)
{
    return map_canvas(adjuster, canvas, tables, adjuster->gray ? 0 : 256, err);
}

/* Returns how many pixels the chunk at `start` has. */
static size_t luma_chunk(const struct adjuster *adjuster, const struct runs *runs, size_t start,
                         uint8_t luma[CHUNK])
{
    size_t count = MIN(runs->area - start, CHUNK);
    uint8_t *rgb[3] = {runs->data[0] + start, runs->data[1] + start, runs->data[2] + start};
    adjuster->dsp.luma(rgb, luma, count, adjuster->tensor);
    return count;
}

/* The base is a whole level if the blend is fixed. */
static int blend_with_flat(const struct adjuster *adjuster, const struct runs *runs, float base,
                           struct blend blend)
{
    _Alignas(64) uint8_t levels[CHUNK];
    if (!blend.fixed) {
        for (int level = 0; level < 256; level++)
            levels[level] = blend_level(blend, base, (float)level);
        return map_runs(adjuster, runs, levels, 0);
    }
    size_t total = runs->count * runs->area;
    memset(levels, (int)base, CHUNK);
    for (size_t start = 0; start < total; start += CHUNK)
        adjuster->dsp.blend(runs->data[0] + start, levels, MIN(total - start, CHUNK), blend);
    return close_runs(runs);
}

int adjust_brightness(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                      struct error *err)
{
    struct runs runs;
    if (canvas->on_gpu)
        return RECORD(STEP_BRIGHTNESS, .blend = blend_of(factor, BLEND_PILLOW));
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    return blend_with_flat(adjuster, &runs, 0, blend_plan(factor, BLEND_PILLOW));
}

static uint64_t sum_luma(const struct adjuster *adjuster, const struct runs *runs)
{
    if (adjuster->gray)
        return adjuster->dsp.sum(runs->data[0], runs->area);
    _Alignas(64) uint8_t luma[CHUNK];
    uint64_t sum = 0;
    for (size_t start = 0; start < runs->area; start += CHUNK)
        sum += adjuster->dsp.sum(luma, luma_chunk(adjuster, runs, start, luma));
    return sum;
}

int adjust_contrast(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                    struct error *err)
{
    struct runs runs;
    enum blend_form form = adjuster->tensor ? BLEND_TENSOR : BLEND_PILLOW;
    if (canvas->on_gpu)
        return RECORD(STEP_CONTRAST, .blend = blend_of(factor, form));
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    float base = contrast_base(sum_luma(adjuster, &runs), runs.area, adjuster->tensor);
    return blend_with_flat(adjuster, &runs, base, blend_plan(factor, form));
}

int adjust_saturation(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                      struct error *err)
{
    struct runs runs;
    if (adjuster->gray)
        return 0;
    enum blend_form form = adjuster->tensor ? BLEND_TENSOR : BLEND_PILLOW;
    if (canvas->on_gpu)
        return RECORD(STEP_SATURATION, .blend = blend_of(factor, form));
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    struct blend blend = blend_plan(factor, form);
    _Alignas(64) uint8_t luma[CHUNK];
    for (size_t start = 0; start < runs.area; start += CHUNK) {
        size_t count = luma_chunk(adjuster, &runs, start, luma);
        for (int c = 0; c < 3; c++)
            adjuster->dsp.blend(runs.data[c] + start, luma, count, blend);
    }
    return 0;
}

/* The outermost pixels are not smoothed. Both sides are at least 3. */
static void smooth_plane(const struct color_dsp *dsp, const uint8_t *in, uint8_t *out, size_t width,
                         size_t area)
{
    dsp->smooth(in + width + 1, (ptrdiff_t)width, out + width + 1, area - 2 * width - 2);
    memcpy(out, in, width);
    memcpy(out + area - width, in + area - width, width);
    for (size_t row = width; row < area - width; row += width) {
        out[row] = in[row];
        out[row + width - 1] = in[row + width - 1];
    }
}

int adjust_sharpness(const struct adjuster *adjuster, struct canvas *canvas, double factor,
                     struct error *err)
{
    struct size size = canvas_size(canvas);
    struct runs runs;
    struct planes spare;
    if (size.width < 3 || size.height < 3)
        return 0;
    enum blend_form form = adjuster->tensor ? BLEND_TENSOR_SHARPNESS : BLEND_PILLOW;
    if (canvas->on_gpu)
        return RECORD(STEP_SHARPNESS, .blend = blend_of(factor, form));
    if (open_runs(adjuster, canvas, &runs, err) < 0 ||
        canvas_new_pixels(canvas, size.width, size.height, &spare, err) < 0)
        return -1;
    struct blend blend = blend_plan(factor, form);
    for (int c = 0; c < runs.count; c++) {
        smooth_plane(&adjuster->dsp, runs.data[c], spare.data[0], size.width, runs.area);
        adjuster->dsp.blend(runs.data[c], spare.data[0], runs.area, blend);
    }
    return close_runs(&runs);
}

int adjust_hue(const struct adjuster *adjuster, struct canvas *canvas, double turn,
               struct error *err)
{
    struct runs runs;
    if (adjuster->gray)
        return 0;
    uint8_t steps = (uint8_t)(int)(turn * 255);
    if (canvas->on_gpu)
        return adjuster->tensor ? RECORD(STEP_TENSOR_HUE, .turn = (float)turn)
                                : RECORD(STEP_HUE, .hue_steps = steps);
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    if (adjuster->tensor)
        adjuster->dsp.tensor_hue(runs.data, runs.area, (float)turn);
    else
        adjuster->dsp.hue(runs.data, runs.area, steps);
    return 0;
}

int adjust_grayscale(const struct adjuster *adjuster, struct canvas *canvas, struct error *err)
{
    struct runs runs;
    if (adjuster->gray)
        return 0;
    if (canvas->on_gpu)
        return RECORD(STEP_GRAYSCALE);
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    adjuster->dsp.luma(runs.data, runs.data[0], runs.area, adjuster->tensor);
    runs.count = 1;
    return close_runs(&runs);
}

static int fold(const struct adjuster *adjuster, struct canvas *canvas, int threshold, uint8_t mask,
                struct error *err)
{
    struct runs runs;
    if (canvas->on_gpu)
        return RECORD(STEP_FOLD, .fold = {threshold, mask});
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    adjuster->dsp.fold(runs.data[0], 3 * runs.area, threshold, mask);
    return 0;
}

int adjust_invert(const struct adjuster *adjuster, struct canvas *canvas, struct error *err)
{
    return fold(adjuster, canvas, 0, 255, err);
}

int adjust_posterize(const struct adjuster *adjuster, struct canvas *canvas, int bits,
                     struct error *err)
{
    return fold(adjuster, canvas, 256, (uint8_t)(0xff00 >> bits), err);
}

int adjust_solarize(const struct adjuster *adjuster, struct canvas *canvas, double threshold,
                    struct error *err)
{
    return fold(adjuster, canvas, (int)ceil(MIN(MAX(threshold, 0), 256)), 255, err);
}

int adjust_autocontrast(const struct adjuster *adjuster, struct canvas *canvas, struct error *err)
{
    struct runs runs;
    if (canvas->on_gpu)
        return RECORD(STEP_AUTOCONTRAST);
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    for (int c = 0; c < runs.count; c++) {
        uint8_t range[2] = {255, 0}, table[256];
        adjuster->dsp.extremes(runs.data[c], runs.area, range);
        if (!stretches(range[0], range[1]))
            continue;
        for (int level = 0; level < 256; level++)
            table[level] = stretch_level(level, range[0], range[1], adjuster->tensor);
        adjuster->dsp.look_up(runs.data[c], runs.data[c], runs.area, table);
    }
    return close_runs(&runs);
}

/* Returns false if the levels stay as they are. */
static bool equalize_table(uint8_t table[256], const uint32_t counts[256], size_t area)
{
    uint32_t step = equalize_step(counts, area);
    uint64_t below = 0;
    for (int level = 0; step && level < 256; below += counts[level++])
        table[level] = equalize_level(below, step);
    return step > 0;
}

int adjust_equalize(const struct adjuster *adjuster, struct canvas *canvas, struct error *err)
{
    struct runs runs;
    if (canvas->on_gpu)
        return RECORD(STEP_EQUALIZE);
    if (open_runs(adjuster, canvas, &runs, err) < 0)
        return -1;
    for (int c = 0; c < runs.count; c++) {
        uint32_t counts[256] = {0};
        uint8_t table[256];
        adjuster->dsp.histogram(runs.data[c], runs.area, counts);
        if (equalize_table(table, counts, runs.area))
            adjuster->dsp.look_up(runs.data[c], runs.data[c], runs.area, table);
    }
    return close_runs(&runs);
}

int adjust_channels(const struct adjuster *adjuster, struct canvas *canvas, const int order[3],
                    struct error *err)
{
    struct size size = canvas_size(canvas);
    struct runs runs;
    struct planes out;
    if (adjuster->gray)
        return 0;
    if (canvas->on_gpu)
        return RECORD(STEP_CHANNELS, .order = {order[0], order[1], order[2]});
    if (open_runs(adjuster, canvas, &runs, err) < 0 ||
        canvas_new_pixels(canvas, size.width, size.height, &out, err) < 0)
        return -1;
    for (int c = 0; c < 3; c++)
        memcpy(out.data[c], runs.data[order[c]], runs.area);
    canvas_replace(canvas, &out);
    return 0;
}
