#include "daemon/pipeline/depth.h"

#include "proto/base.h"

#define WINDOW_OFFERS 32U
#define MOST_SETBACKS 7
#define REST_LASTS 4 /* turns of the ring */

void depth_bound(struct depth *depth, struct depth_bounds bounds)
{
    if (bounds.usual > depth->bounds.usual)
        depth->slots = MAX(depth->slots, bounds.usual);
    bounds.usual = MAX(bounds.usual, depth->bounds.usual);
    depth->bounds = bounds;
}

void depth_restart(struct depth *depth)
{
    depth->settling = depth->bounds.least;
    depth->rest_fades = 0;
}

void depth_note_rest(struct depth *depth)
{
    depth->rest_fades = REST_LASTS * depth->slots;
    depth->window.rested = true;
}

/* Below the usual depth some workers may be idle although the stream never rests. */
static void grow(struct depth *depth)
{
    unsigned slots = depth->bounds.usual;
    if (depth->slots >= slots && depth->rest_fades > 0)
        slots = MIN(depth->slots + depth->slots / 2, depth->bounds.most);
    depth->rest_fades = 0;
    if (slots <= depth->slots)
        return;
    depth->slots = slots;
    depth->setbacks = MIN(depth->setbacks + 1, MOST_SETBACKS);
    depth->window = (struct depth_window){0};
}

/* Gives up half of the batches that were never needed. A ring that was never full gained nothing by
 * growing either. */
static void shrink(struct depth *depth)
{
    unsigned unneeded = depth->window.fewest_waiting / 2;
    if (unneeded > 0)
        depth->slots = MAX(depth->slots - MIN(depth->slots, unneeded), depth->bounds.least);
    else if (!depth->window.rested)
        depth->slots = MIN(depth->slots, depth->bounds.usual);
    depth->setbacks -= unneeded > 0 && depth->setbacks > 0;
    depth->window = (struct depth_window){0};
}

void depth_note_offer(struct depth *depth, unsigned waiting)
{
    if (depth->settling > 0) {
        depth->settling--;
        return;
    }
    struct depth_window *window = &depth->window;
    window->fewest_waiting = window->offers++ ? MIN(window->fewest_waiting, waiting) : waiting;
    if (waiting == 0)
        grow(depth);
    depth->rest_fades -= depth->rest_fades > 0;
    if (window->offers >= WINDOW_OFFERS << depth->setbacks)
        shrink(depth);
}
