/* The operations that flatten a histogram. CLAHE draws its clip limit. */
#include "daemon/pipeline/ops/albumentations/pixels.h"
#include "kernels/spaces/clahe.h"

struct adaptive {
    struct spaces_dsp dsp;
    struct lab_tables lab;
    double clip_limit[2];
    int grid[2];
    bool gray;
};

static int prepare_clahe(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct adaptive *step = op;
    const Albumentations__CLAHE *given = message;
    *step = (struct adaptive){.clip_limit = {1, 4}, .grid = {8, 8}, .gray = outlook->gray};
    if (op_pair(step->grid, "tile_grid_size", given->tile_grid_size, given->n_tile_grid_size, 1,
                CLAHE_MAX_TILES, err) < 0)
        return -1;
    spaces_dsp_init(&step->dsp, outlook->planning->cpu);
    lab_tables_init(&step->lab);
    return OP_RANGE(step->clip_limit, given, clip_limit, 1, MAX_FACTOR, err);
}

static int apply_clahe(const void *op, struct canvas *canvas, struct draws *draws,
                       struct error *err)
{
    const struct adaptive *step = op;
    struct clahe clahe = {step->grid[0], step->grid[1], draw_within(draws, step->clip_limit)};
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    struct arena_mark mark = canvas->arena->top;
    void *scratch = arena_alloc(canvas->arena, clahe_scratch_size(&clahe, pixels.width), err);
    if (!scratch)
        return -1;
    if (!step->gray)
        step->dsp.to_lab(pixels.data, planes_area(&pixels), &step->lab);
    clahe_apply(&step->dsp, &clahe, pixels.data[0], pixels.width, pixels.height, scratch);
    if (step->gray)
        repeat_first_plane(&pixels, 1);
    else
        step->dsp.from_lab(pixels.data, planes_area(&pixels), &step->lab);
    arena_rewind(canvas->arena, mark);
    return 0;
}

OPERATION(albumentations__clahe, .size = sizeof(struct adaptive), .random = true,
          .prepare = prepare_clahe, .apply = apply_clahe);

struct equalize {
    struct color_dsp color;
    struct spaces_dsp spaces;
    /* Returns false if the levels stay as they are. */
    bool (*make_table)(uint8_t table[256], const uint32_t counts[256], uint64_t area);
    bool gray, by_luma;
};

/* equalizeHist(): the least level becomes 0. */
static bool opencv_table(uint8_t table[256], const uint32_t counts[256], uint64_t area)
{
    int least = 0;
    while (counts[least] == 0)
        least++;
    if (counts[least] == area)
        return false;
    float scale = 255 / (float)(area - counts[least]);
    uint32_t sum = 0;
    for (int level = least + 1; level < 256; level++)
        table[level] = cv_level((float)(sum += counts[level]) * scale);
    return true;
}

/* Unlike Pillow itself, this counts a level's own pixels with those below it. */
static bool pil_table(uint8_t table[256], const uint32_t counts[256], uint64_t area)
{
    int greatest = 255;
    while (counts[greatest] == 0)
        greatest--;
    uint64_t step = (area - counts[greatest]) / 255, sum = step / 2;
    for (int level = 0; step && level < 256; level++) {
        sum += counts[level];
        table[level] = MIN(sum / step, 255);
    }
    return step > 0;
}

static int prepare_equalize(void *op, const void *message, struct outlook *outlook,
                            struct error *err)
{
    (void)err;
    struct equalize *step = op;
    const Albumentations__Equalize *given = message;
    color_dsp_init(&step->color, outlook->planning->cpu);
    spaces_dsp_init(&step->spaces, outlook->planning->cpu);
    step->make_table =
        given->mode == ALBUMENTATIONS__EQUALIZE__MODE__PIL ? pil_table : opencv_table;
    step->gray = outlook->gray;
    step->by_luma = !outlook->gray && given->channels_case && !given->by_channels;
    return 0;
}

static int apply_equalize(const void *op, struct canvas *canvas, struct draws *draws,
                          struct error *err)
{
    (void)draws;
    const struct equalize *step = op;
    struct planes pixels;
    if (canvas_pixels(canvas, &pixels, err) < 0)
        return -1;
    size_t area = planes_area(&pixels);
    if (step->by_luma)
        step->spaces.to_ycc(pixels.data, area);
    for (int c = 0; c < (step->gray || step->by_luma ? 1 : 3); c++) {
        uint32_t counts[256] = {0};
        uint8_t table[256] = {0};
        step->color.histogram(pixels.data[c], area, counts);
        if (step->make_table(table, counts, area))
            step->color.look_up(pixels.data[c], pixels.data[c], area, table);
    }
    if (step->by_luma)
        step->spaces.from_ycc(pixels.data, area);
    if (step->gray)
        repeat_first_plane(&pixels, 1);
    return 0;
}

OPERATION(albumentations__equalize, .size = sizeof(struct equalize), .prepare = prepare_equalize,
          .apply = apply_equalize);
