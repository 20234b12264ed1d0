#include "daemon/pipeline/reuse/window.h"

#define ALIGNMENT 64

/* Each output's data follows. A sample that waits to be mixed has its planes in place of its image.
 */
struct head {
    bool narrowed, has_values;
    struct mix mix;
    struct size size;
    struct part {
        struct shape shape;
        uint64_t offset, bytes;
    } parts[];
};

bool window_is_shared(const struct source *source)
{
    return source->reuse->has_follower || !shelf_is_empty(source->reuse->shelves[SHELF_WINDOW]);
}

struct identity window_key(const struct source *source, struct identity sample,
                           const struct draws *draws, const struct ingredient *ingredient)
{
    const uint64_t facts[5] = {draws->seed, draws->epoch, draws->position,
                               ingredient ? ingredient->batch_position : 0,
                               ingredient ? ingredient->partner_position : 0};
    return reuse_key(source->reuse, SHELF_WINDOW, sample, facts);
}

/* These come from the batch. */
static bool is_mixers(const struct plan *plan, unsigned output)
{
    return plan->mixer.pairing && (output == plan->mixer.partners || output == plan->mixer.weights);
}

static bool is_mixed(const struct plan *plan, unsigned output)
{
    return plan->mixer.pairing && output == plan->views->output;
}

/* Lays out the pieces, or with none those that the plan foresees. NULL without room. */
static struct head *reserve(const struct source *source, struct claim *claim,
                            const struct pieces *pieces)
{
    const struct plan *plan = &source->plan;
    struct part parts[MAX_OUTPUTS];
    uint64_t end = sizeof(struct head) + plan->outputs.count * sizeof(*parts);
    for (unsigned k = 0; k < plan->outputs.count; k++) {
        const struct output *output = &plan->outputs.of[k];
        struct shape shape = pieces ? pieces->of[k].shape : output->shape;
        uint64_t bytes = pieces && is_mixed(plan, k) ? mixing_kept_bytes(pieces->ingredient)
                                                     : piece_bytes(output, &shape);
        parts[k] = (struct part){shape, round_up(end, ALIGNMENT), bytes};
        end = parts[k].offset + bytes;
    }
    struct head *head = claim_reserve(claim, source->reuse->shelves[SHELF_WINDOW], end, 0);
    if (head)
        memcpy(head->parts, parts, plan->outputs.count * sizeof(*parts));
    return head;
}

bool window_prepare(const struct source *source, struct claim *claim, struct piece *aside)
{
    struct head *head = reserve(source, claim, NULL);
    for (unsigned k = 0; head && k < source->plan.outputs.count; k++)
        aside[k] = (struct piece){.data = (uint8_t *)head + head->parts[k].offset};
    return head;
}

struct kept window_keep(const struct source *source, struct claim *claim,
                        const struct pieces *pieces, bool narrowed)
{
    const struct plan *plan = &source->plan;
    const struct ingredient *ingredient = pieces->ingredient;
    bool aside = claim->room.data;
    struct head *head = aside ? (struct head *)claim->room.data : reserve(source, claim, pieces);
    if (!head)
        return (struct kept){0};
    head->narrowed = narrowed;
    if (ingredient) {
        head->has_values = ingredient->has_values;
        head->mix = ingredient->mix;
        head->size = ingredient->size;
    }
    for (unsigned k = 0; !aside && k < plan->outputs.count; k++)
        memcpy((uint8_t *)head + head->parts[k].offset,
               ingredient && is_mixed(plan, k) ? ingredient->planes : pieces->of[k].data,
               head->parts[k].bytes);
    struct kept kept = claim_publish(claim);
    if (!aside)
        kept_release(&kept);
    return kept;
}

int window_copy(const struct source *source, struct kept kept, const struct pieces *pieces,
                bool *narrowed, struct error *err)
{
    const struct plan *plan = &source->plan;
    const struct head *head = (const struct head *)kept.data;
    *narrowed = head->narrowed;
    for (unsigned k = 0; k < plan->outputs.count; k++) {
        if (is_mixers(plan, k))
            continue;
        void *out = pieces_claim(pieces, k, head->parts[k].shape, err);
        if (out && is_mixed(plan, k)) {
            pieces->ingredient->mix = head->mix;
            out = mixing_set_aside(pieces->ingredient, head->size, head->has_values, out, err);
        }
        if (!out)
            return -1;
        const uint8_t *in = kept.data + head->parts[k].offset;
        if (window_needs_aside(plan))
            source->engine->dsp.copy_out(out, in, head->parts[k].bytes);
        else /* it will be read again at once */
            memcpy(out, in, head->parts[k].bytes);
    }
    return 0;
}
