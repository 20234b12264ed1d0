#include "daemon/server/pacing.h"

#define PRICE 10                      /* of the loop's time, in time that has to pass */
#define CREDIT_NS INT64_C(2000000000) /* what a quiet client can save up */

void pacing_init(struct pacing *pacing, uv_loop_t *loop)
{
    list_init(&pacing->held);
    uv_timer_init(loop, &pacing->timer);
}

void paced_init(struct paced *paced, int64_t *user_clock, void (*resume)(struct paced *paced))
{
    *paced = (struct paced){.own_clock = INT64_MIN, .user_clock = user_clock, .resume = resume};
    list_init(&paced->link);
}

static int64_t *clock_of(struct paced *paced)
{
    return paced->alone ? &paced->own_clock : paced->user_clock;
}

static int64_t fully_rested(void)
{
    return clock_ns(CLOCK_MONOTONIC) - CREDIT_NS;
}

/* Streams that flood together divide one share between them. */
void pacing_charge(struct pacing *pacing, struct paced *paced, int64_t cpu_ns)
{
    int64_t *clock = clock_of(paced), rested = fully_rested();
    *clock = MAX(*clock, rested) + cpu_ns * PRICE * (paced->alone ? 1 + pacing->held_alone : 1);
}

static void release(struct pacing *pacing, struct paced *paced)
{
    pacing->held_alone -= paced->alone && paced_is_held(paced);
    list_remove(&paced->link);
}

static void on_timer(uv_timer_t *timer);

static void wake_by(struct pacing *pacing, int64_t due)
{
    int64_t left_ns = due - clock_ns(CLOCK_MONOTONIC);
    uint64_t ms = divide_up(MAX(left_ns, 1), 1000000);
    if (!uv_is_active((uv_handle_t *)&pacing->timer) || ms < uv_timer_get_due_in(&pacing->timer))
        uv_timer_start(&pacing->timer, on_timer, ms, 0);
}

/* A client that is resumed may close any other, so the search begins again after each. */
static void on_timer(uv_timer_t *timer)
{
    struct pacing *pacing = CONTAINER_OF(timer, struct pacing, timer);
    int64_t now = clock_ns(CLOCK_MONOTONIC), due = INT64_MAX;
    for (struct list *at = pacing->held.next; at != &pacing->held;) {
        struct paced *paced = CONTAINER_OF(at, struct paced, link);
        if (*clock_of(paced) > now) {
            due = MIN(due, *clock_of(paced));
            at = at->next;
            continue;
        }
        release(pacing, paced);
        paced->resume(paced);
        at = pacing->held.next;
    }
    if (!list_empty(&pacing->held))
        wake_by(pacing, due);
}

bool pacing_hold(struct pacing *pacing, struct paced *paced)
{
    if (!paced_is_held(paced) && *clock_of(paced) > clock_ns(CLOCK_MONOTONIC)) {
        list_append(&pacing->held, &paced->link);
        pacing->held_alone += paced->alone;
        wake_by(pacing, *clock_of(paced));
    }
    return paced_is_held(paced);
}

void pacing_leave(struct pacing *pacing, struct paced *paced)
{
    int64_t rested = fully_rested();
    release(pacing, paced);
    if (paced->own_clock > rested)
        *paced->user_clock = MAX(*paced->user_clock, rested) + paced->own_clock - rested;
}
