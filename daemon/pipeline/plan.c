#include "daemon/pipeline/plan.h"

#include "daemon/pipeline/known.h"
#include "daemon/pipeline/offload/recording.h"
#include "proto/operation.h"

static int check_options(const Pb__OpenStream *open, struct error *err)
{
    if (check_known(&open->base, err) < 0)
        return -1;
    if (open->compute == PB__COMPUTE__COMPUTE_GPU && !open->gpu)
        return error_set(err, ERROR_ARGUMENT, "compute=\"gpu\" needs a GPU as the device");
    return 0;
}

static int prepare_store(struct store *store, const Pb__OpenStream *open,
                         const struct outlook *outlook, struct error *err)
{
    static const enum pixel_type types[] = {
        [PB__DTYPE__FLOAT16] = PIXEL_FLOAT16,
        [PB__DTYPE__BFLOAT16] = PIXEL_BFLOAT16,
        [PB__DTYPE__FLOAT32] = PIXEL_FLOAT32,
        [PB__DTYPE__UINT8] = PIXEL_UINT8,
    };
    bool levels = open->dtype == PB__DTYPE__UINT8;
    if ((size_t)open->dtype >= COUNT_OF(types))
        return error_set(err, ERROR_ARGUMENT, "images are float16, bfloat16, float32 or uint8");
    if (levels && outlook->normalized)
        return error_set(err, ERROR_ARGUMENT, "Normalize needs a floating-point dtype, not uint8");
    store_init(store, types[open->dtype],
               open->layout == PB__LAYOUT__NCHW ? LAYOUT_NCHW : LAYOUT_NHWC,
               levels ? NULL : (const float *)outlook->table, true);
    store->gray = outlook->gray;
    return 0;
}

static struct shape shape_of(const struct store *store, struct size size)
{
    int channels = store_channels(store);
    if (!size.width)
        return (struct shape){0};
    return store->layout == LAYOUT_NCHW ? (struct shape){3, {channels, size.height, size.width}}
                                        : (struct shape){3, {size.height, size.width, channels}};
}

static int prepare_view(struct plan_view *view, const Pb__OpenStream *open, size_t first_step,
                        struct outlook *outlook, struct error *err)
{
    size_t count = open->n_transform - first_step;
    if (count &&
        sequence_prepare(&view->steps, open->transform + first_step, count, outlook, err) < 0)
        return -1;
    return prepare_store(&view->store, open, outlook, err);
}

static int add_images(struct plan *plan, struct plan_view *view, const Pb__OpenStream *open,
                      struct size size, struct error *err)
{
    struct output images = {.name = "images",
                            .dtype = open->dtype,
                            .form = open->ragged ? OUTPUT_RAGGED : OUTPUT_STACKED,
                            .shape = shape_of(&view->store, size),
                            .height_side = view->store.layout == LAYOUT_NCHW};
    int output = outputs_add(&plan->outputs, images, err);
    view->output = output;
    return output;
}

/* Finds the step that makes views, or else the end. */
static int find_fan(const Pb__OpenStream *open, size_t *step, struct fan *fan, struct error *err)
{
    for (*step = 0; *step < open->n_transform; ++*step) {
        int found = step_count_views(open->transform[*step], fan, err);
        if (found < 0)
            return -1;
        if (found && open->annotated)
            return error_set(err, ERROR_UNSUPPORTED,
                             "%s makes several views, which boxes and masks cannot follow; pass "
                             "targets=() to load the images alone",
                             operation_title(operation_find(open->transform[*step]->name)));
        if (found)
            return op_within("the number of views", fan->views, 1, MAX_VIEWS, err);
    }
    *fan = (struct fan){.views = 1};
    return 0;
}

static int prepare_steps(struct plan *plan, const Pb__OpenStream *open, struct outlook *outlook,
                         struct error *err)
{
    size_t split;
    struct fan fan;
    if (find_fan(open, &split, &fan, err) < 0 ||
        sequence_prepare(&plan->shared, open->transform, split, outlook, err) < 0)
        return -1;
    while (!open->annotated && plan->prefix < split && plan->shared.steps[plan->prefix].early)
        plan->prefix++;
    if (!(plan->views = calloc(fan.views, sizeof(*plan->views))))
        return error_no_memory(err);
    plan->view_count = fan.views;
    unsigned random_steps = outlook->planning->random_steps;
    struct size sizes[MAX_VIEWS];
    for (unsigned i = 0; i < fan.views; i++) {
        struct outlook own = *outlook;
        own.view = i;
        if (fan.same_draws)
            outlook->planning->random_steps = random_steps;
        if (prepare_view(&plan->views[i], open, split, &own, err) < 0)
            return -1;
        sizes[i] = own.size;
        plan->needs.pixels += (uint64_t)own.size.width * own.size.height;
        if (!own.size.width)
            keep_on_cpu(outlook->planning, "its images", "do not all end at one size");
    }
    plan->needs.views = fan.views;
    plan->needs.patches = outlook->planning->patches;
    /* Last, so that they make one run whatever outputs the steps have. */
    for (unsigned i = 0; i < fan.views; i++)
        if (add_images(plan, &plan->views[i], open, sizes[i], err) < 0)
            return -1;
    if (!plan->mixer.pairing)
        return 0;
    if (split < open->n_transform) /* only a step that mixes with p=0 lets views get this far */
        return error_set(err, ERROR_UNSUPPORTED, "several views cannot be mixed");
    return mixer_finish(&plan->mixer, outlook, &plan->views->store, plan->views->output, err);
}

int plan_init(struct plan *plan, const Pb__OpenStream *open, const struct annotations *annotations,
              unsigned cpu, struct error *err)
{
    *plan = (struct plan){.reduce = open->decode == PB__DECODE__DECODE_FAST};
    if (check_options(open, err) < 0)
        return -1;
    plan->decoding = (struct decode_options){
        .color = (enum color)open->color,
        .exif_orientation = open->exif_orientation,
        .accept_truncated = open->truncated == PB__TRUNCATED__TRUNCATED_ACCEPT,
    };
    struct planning planning = {.cpu = cpu,
                                .outputs = &plan->outputs,
                                .mixer = &plan->mixer,
                                .cpu_reason = plan->cpu_reason};
    if (annotations->header.targets)
        keep_on_cpu(&planning, "boxes, keypoints and masks", "have no GPU kernels");
    struct outlook outlook = {.planning = &planning, .gray = plan->decoding.color == COLOR_GRAY};
    for (int c = 0; c < 3; c++)
        for (int level = 0; level < 256; level++)
            outlook.table[c][level] = (float)level / 255;
    if (target_outputs_add_objects(&plan->targets, &plan->outputs, annotations, err) < 0 ||
        prepare_steps(plan, open, &outlook, err) < 0)
        return -1;
    if (plan->mixer.pairing && annotations->header.targets)
        return error_set(err, ERROR_UNSUPPORTED,
                         "boxes, keypoints and masks cannot be mixed; pass targets=()");
    return target_outputs_add_masks(&plan->targets, &plan->outputs, annotations,
                                    plan->views->output, err);
}

void plan_clear(struct plan *plan)
{
    sequence_clear(&plan->shared);
    for (unsigned i = 0; i < plan->view_count; i++)
        sequence_clear(&plan->views[i].steps);
    free(plan->views);
    *plan = (struct plan){0};
}

static int finish_view(const struct plan *plan, unsigned number, struct canvas *canvas,
                       const struct draws *draws, struct error *err)
{
    const struct plan_view *view = &plan->views[number];
    const struct pieces *pieces = canvas->pieces;
    if (sequence_apply(&view->steps, canvas, draws, err) < 0)
        return -1;
    void *out =
        pieces_claim(pieces, view->output, shape_of(&view->store, canvas_size(canvas)), err);
    if (!out)
        return -1;
    if (pieces->script)
        return record_store(
            canvas, (struct gpu_output){pieces->of[view->output].offset, program_store(number)},
            pieces->ingredient ? &pieces->ingredient->mix : NULL, err);
    if (pieces->ingredient)
        return mixing_keep(pieces->ingredient, canvas, out, err);
    return canvas_store(canvas, &view->store, out, err);
}

static int run_steps(const struct plan *plan, struct canvas *canvas, size_t done,
                     const struct draws *draws, struct error *err)
{
    struct sequence rest = {plan->shared.steps + done, plan->shared.count - done};
    if (sequence_apply(&rest, canvas, draws, err) < 0)
        return -1;
    if (plan->view_count == 1)
        return finish_view(plan, 0, canvas, draws, err);
    for (unsigned i = 0; i < plan->view_count; i++) {
        struct canvas fork;
        if (canvas_fork(canvas, &fork, err) < 0)
            return -1;
        struct arena_mark mark = canvas->arena->top;
        if (finish_view(plan, i, &fork, draws, err) < 0)
            return -1;
        arena_rewind(canvas->arena, mark);
    }
    return 0;
}

static int record_steps(const struct plan *plan, struct canvas canvas, enum route route,
                        const struct draws *draws, struct error *err)
{
    script_begin(canvas.pieces->script, route);
    if (recording_begin(&canvas, canvas.pieces->script, err) < 0 ||
        run_steps(plan, &canvas, 0, draws, err) < 0)
        return -1;
    return recording_end(&canvas, err);
}

int plan_run(const struct plan *plan, struct canvas *canvas, size_t done, const struct draws *draws,
             struct error *err)
{
    if (!canvas->pieces->script)
        return run_steps(plan, canvas, done, draws, err);
    struct arena_mark mark = canvas->arena->top;
    int result = record_steps(plan, *canvas, ROUTE_GPU, draws, err);
    if (!canvas->pieces->script->full)
        return result;
    err->code = ERROR_NONE;
    arena_rewind(canvas->arena, mark);
    return record_steps(plan, *canvas, ROUTE_NO_ROOM, draws, err);
}

int plan_run_prefix(const struct plan *plan, struct canvas *canvas, struct error *err)
{
    return sequence_apply(&(struct sequence){plan->shared.steps, plan->prefix}, canvas,
                          &(struct draws){0}, err);
}

void plan_end_program(const struct plan *plan, struct program *program, const struct mixing *mixing)
{
    for (unsigned i = 0; i < plan->view_count; i++) {
        const struct store *store = &plan->views[i].store;
        struct gpu_store *copy = program_at(program, program_store(i));
        *copy = (struct gpu_store){store->type, store->layout, .channels = store_channels(store)};
        memcpy(copy->bits, store->bits, sizeof(copy->bits));
        memcpy(copy->values, plan->mixer.stage.expand.bits, sizeof(copy->values));
    }
    for (uint32_t i = 0; mixing && i < program->count; i++) {
        struct gpu_finish *finish = program_at(program, program->scripts[i].finish);
        finish->partner = program->scripts[mixing_partner(mixing, i)].finish;
    }
    program_end(program);
}
