#include "daemon/server/pacing.h"

#define PRICE 10                      /* of the loop's time, in time that has to pass */
#define FEE_NS 20000                  /* for polling, timers and the work that comes back later */
#define CREDIT_NS INT64_C(2000000000) /* what a quiet client can save up */

void pacing_init(struct pacing *pacing, uv_loop_t *loop)
{
    list_init(&pacing->held);
    uv_timer_init(loop, &pacing->timer);
}

void paced_init(struct paced *paced, struct user *user, void (*resume)(struct paced *paced))
{
    *paced = (struct paced){.user = user, .own_clock = INT64_MAX, .resume = resume};
    list_init(&paced->link);
}

/* The streams' parts add up to half, so that the user's debt is paid off even while all flood. */
void paced_charge(struct paced *paced, int64_t cpu_ns, bool has_stream)
{
    struct user *user = paced->user;
    int64_t now = clock_ns(CLOCK_MONOTONIC), rested = now - CREDIT_NS;
    int64_t price = (cpu_ns + FEE_NS) * PRICE;
    user->loop_clock = MAX(user->loop_clock, rested) + price;
    if (paced->own_clock != INT64_MAX)
        paced->own_clock =
            MIN(MAX(paced->own_clock, rested) + 2 * price * user->errands, now + CREDIT_NS);
    else if (has_stream)
        paced->own_clock = rested;
}

static int64_t due_at(const struct paced *paced)
{
    return MIN(paced->own_clock, paced->user->loop_clock);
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
        if (due_at(paced) > now) {
            due = MIN(due, due_at(paced));
            at = at->next;
            continue;
        }
        paced_leave(paced);
        paced->resume(paced);
        at = pacing->held.next;
    }
    if (!list_empty(&pacing->held))
        wake_by(pacing, due);
}

bool pacing_hold(struct pacing *pacing, struct paced *paced)
{
    if (!paced_is_held(paced) && due_at(paced) > clock_ns(CLOCK_MONOTONIC)) {
        list_append(&pacing->held, &paced->link);
        wake_by(pacing, due_at(paced));
    }
    return paced_is_held(paced);
}
