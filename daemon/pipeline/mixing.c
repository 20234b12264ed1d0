#include "daemon/pipeline/mixing.h"

#define CHUNK 512 /* pixels that are mixed at a time, in the nearest cache */

struct mixing {
    const struct mixer *mixer;
    struct allowance *allowance;
    uint64_t charged;
    uint32_t count;
    struct ingredient of[];
};

int mixer_add_step(struct outlook *outlook, enum pairing pairing, struct error *err)
{
    struct planning *planning = outlook->planning;
    struct mixer *mixer = planning->mixer;
    if (outlook->in_view)
        return error_set(err, ERROR_UNSUPPORTED, "it cannot mix several views");
    if (mixer->pairing && mixer->pairing != pairing)
        return error_set(err, ERROR_UNSUPPORTED,
                         "torchvision and timm pair samples differently: keep to one's steps");
    outlook->mixed = true;
    planning->mixing_steps++;
    if (mixer->pairing)
        return 0;
    struct output partners = {"partners", PB__DTYPE__INT64, OUTPUT_SMALL, {1, {1}}, 0};
    struct output weights = {"weights", PB__DTYPE__FLOAT32, OUTPUT_SMALL, {2, {1, 2}}, 0};
    mixer->pairing = pairing;
    mixer->partners = planning->outputs->count;
    mixer->weights = mixer->partners + 1;
    return outputs_add(planning->outputs, partners, err) < 0 ||
                   outputs_add(planning->outputs, weights, err) < 0
               ? -1
               : 0;
}

static uint64_t bytes_to_keep(const struct mixer *mixer, struct size size, bool has_values)
{
    uint64_t count = (uint64_t)store_channels(mixer->store) * size.width * size.height;
    return count * (has_values ? sizeof(float) : 1) + ROW_SLACK;
}

int mixer_finish(struct mixer *mixer, const struct outlook *outlook, const struct store *store,
                 unsigned images, struct error *err)
{
    if (outlook->planning->outputs->of[images].form == OUTPUT_RAGGED)
        return error_set(err, ERROR_ARGUMENT, "samples that are mixed cannot be ragged");
    mixer->store = store;
    store_init(&mixer->levels, PIXEL_UINT8, LAYOUT_NCHW, NULL, false);
    mixer->levels.gray = outlook->gray;
    struct outlook mixed = *outlook;
    for (int i = 0; i < 3 * 256 && store->type == PIXEL_UINT8; i++)
        mixed.table[i / 256][i % 256] = (float)(i % 256);
    float_stage_init(&mixer->stage, &mixed);
    if (outlook->size.width)
        mixer->bytes_each = bytes_to_keep(mixer, outlook->size, outlook->has_values);
    return 0;
}

static int charge(struct allowance *allowance, uint64_t bytes, struct error *err)
{
    if (allowance_try(allowance, bytes))
        return 0;
    struct ring_memory rings = allowance_look(allowance);
    return error_set(err, ERROR_MEMORY,
                     "no room for %.1f MiB of samples that wait to be mixed: batches take %.1f of "
                     "the %.1f MiB that %s for them; keep fewer, use a smaller batch_size, or %s",
                     in_mib(bytes), in_mib(rings.limit - rings.room), in_mib(rings.limit),
                     rings.whose, rings.remedy);
}

static void let_go(struct ingredient *ingredient)
{
    free(TAKE(ingredient->planes));
    allowance_return(ingredient->mixing->allowance, ingredient->charged);
    ingredient->charged = 0;
}

uint64_t mixing_kept_bytes(const struct ingredient *ingredient)
{
    return bytes_to_keep(ingredient->mixing->mixer, ingredient->size, ingredient->has_values) -
           ROW_SLACK;
}

static int allocate(struct ingredient *ingredient, struct error *err)
{
    uint64_t bytes = mixing_kept_bytes(ingredient) + ROW_SLACK;
    if (!ingredient->mixing->mixer->bytes_each) {
        if (charge(ingredient->mixing->allowance, bytes, err) < 0)
            return -1;
        ingredient->charged = bytes;
    }
    return (ingredient->planes = malloc(bytes)) ? 0 : error_no_memory(err);
}

void *mixing_set_aside(struct ingredient *ingredient, struct size size, bool has_values, void *out,
                       struct error *err)
{
    let_go(ingredient);
    ingredient->out = out;
    ingredient->size = size;
    ingredient->has_values = has_values;
    return allocate(ingredient, err) < 0 ? NULL : ingredient->planes;
}

int mixing_keep(struct ingredient *ingredient, struct canvas *canvas, void *out, struct error *err)
{
    const struct mixer *mixer = ingredient->mixing->mixer;
    bool has_values = canvas->values.data != NULL;
    void *planes = mixing_set_aside(ingredient, canvas_size(canvas), has_values, out, err);
    return planes ? canvas_store(canvas, has_values ? &mixer->stage.expand : &mixer->levels, planes,
                                 err)
                  : -1;
}

uint32_t mixing_partner(const struct mixing *mixing, uint32_t i)
{
    uint32_t last = mixing->count - 1;
    return mixing->mixer->pairing == PAIRING_MIRROR ? last - i : i ? i - 1 : last;
}

/* The sample whose partner is i. */
static uint32_t taker_of(const struct mixing *mixing, uint32_t i)
{
    return mixing->mixer->pairing == PAIRING_MIRROR ? mixing_partner(mixing, i)
                                                    : (i + 1) % mixing->count;
}

struct mixing *mixing_new(const struct mixer *mixer, struct allowance *allowance,
                          const struct order *order, uint64_t first, uint32_t count,
                          struct error *err)
{
    AUTO_FREE struct mixing *mixing = calloc(1, sizeof(*mixing) + count * sizeof(*mixing->of));
    if ((mixing ? charge(allowance, count * mixer->bytes_each, err) : error_no_memory(err)) < 0)
        return NULL;
    *mixing = (struct mixing){mixer, allowance, count * mixer->bytes_each, count};
    for (uint32_t i = 0; i < count; i++) {
        uint32_t partner = mixing_partner(mixing, i);
        mixing->of[i] = (struct ingredient){
            .position = order_position(order, first + i),
            .partner_position = order_position(order, first + partner),
            .batch_position = order_position(order, first),
            .mix = {.weights = {1, 0}},
            .mixing = mixing,
            .partner = partner,
            .awaited = 2,
            .users = 2,
        };
    }
    return TAKE(mixing);
}

void mixing_clear(struct mixing **owner)
{
    struct mixing *mixing = TAKE(*owner);
    if (!mixing)
        return;
    for (uint32_t i = 0; i < mixing->count; i++)
        let_go(&mixing->of[i]);
    allowance_return(mixing->allowance, mixing->charged);
    free(mixing);
}

uint32_t mixing_place(const struct mixing *mixing, uint32_t k)
{
    if (!mixing || mixing->mixer->pairing != PAIRING_MIRROR)
        return k;
    return k % 2 ? mixing_partner(mixing, k / 2) : k / 2;
}

struct ingredient *mixing_begin(struct mixing *mixing, uint32_t i, struct piece *pieces)
{
    if (!mixing)
        return NULL;
    struct ingredient *ingredient = &mixing->of[i];
    pieces[mixing->mixer->partners] = (struct piece){&ingredient->partner, {1, {1}}, 0, 0};
    pieces[mixing->mixer->weights] = (struct piece){ingredient->mix.weights, {2, {1, 2}}, 0, 0};
    return ingredient;
}

/* Some consecutive pixels of a sample, counted along its rows. */
struct stretch {
    int64_t start, end;
};

struct chunk {
    _Alignas(64) float of[3][CHUNK];
};

/* Puts the span's values into the chunk, from place `at` on. */
static void load(const struct ingredient *from, struct stretch span, const struct dsp *dsp,
                 struct chunk *chunk, int64_t at)
{
    const struct store *expand = &from->mixing->mixer->stage.expand;
    int64_t area = (int64_t)from->size.width * from->size.height;
    int count = (int)(span.end - span.start);
    const uint8_t *levels = (const uint8_t *)from->planes + span.start;
    if (from->has_values)
        for (int c = 0; c < store_channels(expand); c++)
            memcpy(chunk->of[c] + at, (const float *)from->planes + c * area + span.start,
                   count * sizeof(float));
    else if (expand->gray)
        store_gray_row(expand, levels, count, chunk->of[0] + at);
    else
        dsp->store_row(expand, (const uint8_t *[]){levels, levels + area, levels + 2 * area}, count,
                       chunk->of[0] + at, sizeof(chunk->of[0]));
}

static void paste(const struct ingredient *from, struct rect box, struct stretch span,
                  const struct dsp *dsp, struct chunk *chunk)
{
    int64_t width = from->size.width;
    for (int64_t y = MAX(box.y, span.start / width); y < box.y + box.height && y * width < span.end;
         y++) {
        int64_t left = y * width + box.x;
        struct stretch part = {MAX(left, span.start), MIN(left + box.width, span.end)};
        if (part.start < part.end)
            load(from, part, dsp, chunk, part.start - span.start);
    }
}

static void write_mixture(const struct ingredient *own, const struct ingredient *partner,
                          const struct dsp *dsp)
{
    const struct mixer *mixer = own->mixing->mixer;
    const struct store *store = mixer->store;
    int64_t area = (int64_t)own->size.width * own->size.height;
    for (int64_t start = 0; start < area; start += CHUNK) {
        struct stretch span = {start, MIN(start + CHUNK, area)};
        struct chunk chunk, others;
        load(own, span, dsp, &chunk, 0);
        if (own->mix.kind == MIX_BOX)
            paste(partner, own->mix.box, span, dsp, &chunk);
        if (own->mix.kind == MIX_WEIGHTED) {
            load(partner, span, dsp, &others, 0);
            for (int c = 0; c < store_channels(store); c++)
                mixer->stage.dsp.blend(chunk.of[c], others.of[c], span.end - start,
                                       own->mix.weights);
        }
        mixer->stage.dsp.store_row(
            store, (const float *[]){chunk.of[0], chunk.of[1], chunk.of[2]}, span.end - start,
            (uint8_t *)own->out + start * store_pixel_step(store), area * pixel_size(store->type));
    }
    dsp->store_fence();
}

static void count_arrival(struct mixing *mixing, uint32_t i, const struct dsp *dsp)
{
    struct ingredient *own = &mixing->of[i], *partner = &mixing->of[own->partner];
    if (--own->awaited > 0)
        return;
    /* Otherwise the batch fails when it is stacked, and names the files. */
    if (own->size.width == partner->size.width && own->size.height == partner->size.height)
        write_mixture(own, partner, dsp);
    if (--own->users == 0)
        let_go(own);
    if (--partner->users == 0)
        let_go(partner);
}

void mixing_arrive(struct ingredient *ingredient, const struct dsp *dsp)
{
    struct mixing *mixing = ingredient->mixing;
    uint32_t i = (uint32_t)(ingredient - mixing->of);
    count_arrival(mixing, i, dsp);
    count_arrival(mixing, taker_of(mixing, i), dsp);
}
