#include "daemon/pipeline/offload/balance.h"

#include "proto/base.h"

#define WINDOW_OFFERS (2 * WHOLE_SHARE) /* at least, and whole turns of the share */
#define WINDOW_NS 1000000000LL
#define LEAST_GAIN 1.04
#define PLAIN_GAIN 1.12 /* needs no second look */
#define LEAST_KEPT 0.98
#define LOOKS 4    /* windows that a trial has to pass, each with those before it */
#define DOUBT 0.02 /* by how much it may miss before the last */
#define SAME_PACE 1.1
#define NEW_PACE 1.2
#define FIRST_WAIT 4    /* windows */
#define MOST_FAILURES 7 /* that lengthen the wait */
#define PAUSE_FACTOR 16 /* a step that is so much longer than most is a checkpoint or the like */

/* Each leaves the CPUs at least an eighth less than the one before. */
static const unsigned shares[] = {0, 2, 4, 6, 8, 10, 12, 13, 14, 15, WHOLE_SHARE};

unsigned balance_share(const struct balance *balance)
{
    return shares[balance->level + balance->trial];
}

void balance_pause(struct balance *balance)
{
    balance->settled = 0;
}

static void put_off(struct direction *direction)
{
    direction->windows_left = FIRST_WAIT << direction->failures;
    direction->failures = MIN(direction->failures + 1, MOST_FAILURES - 1);
}

/* Slots that fill would flatter the offers, and slots that drain the takings. */
static double rate_of(struct window window)
{
    return 1e9 * (double)MIN(window.taken, window.offers) / (double)window.ns;
}

/* False if it needs another window. */
static bool judge_trial(struct balance *balance, double rate)
{
    bool up = balance->trial > 0, last = ++balance->window.looks == LOOKS;
    double gain = rate / balance->rate, least = up ? LEAST_GAIN : LEAST_KEPT;
    if (!last && gain > least - DOUBT && gain < PLAIN_GAIN)
        return false;
    bool kept = gain >= least;
    put_off(up == kept ? &balance->down : &balance->up);
    if (gain >= PLAIN_GAIN)
        (up ? &balance->up : &balance->down)->failures = 0;
    if (kept) {
        balance->level += balance->trial;
        balance->rate = balance->usual_rate = rate;
    }
    balance->trial = 0;
    return true;
}

static bool within(double a, double b, double ratio)
{
    return a <= b * ratio && b <= a * ratio;
}

static void note_rate(struct balance *balance, double rate)
{
    if (!within(rate, balance->usual_rate, NEW_PACE)) {
        balance->up = balance->down = (struct direction){0};
        balance->rate = balance->usual_rate = rate;
    }
    balance->rate += (rate - balance->rate) / LOOKS;
    balance->up.windows_left -= balance->up.windows_left > 0;
    balance->down.windows_left -= balance->down.windows_left > 0;
}

static bool begin_trial(struct balance *balance, int direction)
{
    if (balance->level + direction < 0 || balance->level + direction >= (int)COUNT_OF(shares))
        return false;
    balance->trial = direction;
    balance->window = (struct window){0};
    balance_pause(balance);
    return true;
}

static bool end_window(struct balance *balance)
{
    struct window window = balance->window;
    double rate = rate_of(window);
    unsigned before = balance_share(balance);
    int level = balance->level, tried = balance->trial;
    if (!tried)
        note_rate(balance, rate);
    else if (!judge_trial(balance, rate))
        return false;

    balance->window = (struct window){0};
    if (balance_share(balance) != before)
        balance_pause(balance);
    if (tried && balance->level == level) /* that window was not at today's level */
        return false;
    bool hungry = 4 * window.hungry >= window.offers;
    return (hungry && !balance->up.windows_left && begin_trial(balance, 1)) ||
           (!balance->down.windows_left && begin_trial(balance, -1));
}

void balance_join(struct balance *balance, const struct balance *leader)
{
    if (!balance->trial && within(balance->rate, leader->rate, SAME_PACE))
        begin_trial(balance, leader->trial);
}

bool balance_observe(struct balance *balance, int64_t now_ns, unsigned waiting, unsigned slots)
{
    int64_t ns = now_ns - balance->last_ns, longest = PAUSE_FACTOR * balance->typical_ns;
    int64_t taken = 1 + (int64_t)balance->last_waiting - waiting;
    balance->last_ns = now_ns;
    balance->last_waiting = waiting;
    if (balance->settled++ == 0)
        return false;
    balance->typical_ns += ((longest ? MIN(ns, longest) : ns) - balance->typical_ns) / 8;
    if (balance->settled <= slots + 2)
        return false;
    if (ns > longest) {
        balance_pause(balance);
        return false;
    }
    struct window *window = &balance->window;
    window->offers++;
    window->hungry += waiting == 0;
    window->taken += taken;
    window->ns += ns;
    return window->offers >= WINDOW_OFFERS * (window->looks + 1) &&
           window->offers % WHOLE_SHARE == 0 && window->ns >= WINDOW_NS * (window->looks + 1) &&
           end_window(balance);
}
