#include "daemon/pipeline/meter.h"

#define MARK_EVERY_NS ((int64_t)500000000)
#define RECENT_NS (10 * MARK_EVERY_NS)

_Static_assert(METER_MARKS > RECENT_NS / MARK_EVERY_NS + 1, "the marks must cover what is recent");

static void mark(struct meter *meter)
{
    meter->marks[meter->mark_count++ % METER_MARKS] = meter->now;
}

static const struct reading *mark_before(const struct meter *meter, uint64_t steps)
{
    return &meter->marks[(meter->mark_count - 1 - steps) % METER_MARKS];
}

void meter_init(struct meter *meter, const struct share *share)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    *meter = (struct meter){.share = share, .opened_at = now, .taken_at = now, .now.at = now};
    mark(meter);
}

/* The client may have written anything, so its figures are held to what can be true. */
static void read_trainer(struct meter *meter, const struct gauges *gauges, int64_t now, bool dry)
{
    struct reading *total = &meter->now;
    uint64_t said_taken = gauge_read(&gauges->taken), said_waited = gauges_waited_ns(gauges, now);
    int64_t taken = (int64_t)MIN(said_taken, meter->offered);
    if (taken > total->taken) {
        total->taken = taken;
        meter->taken_at = now;
    }
    int64_t waited = (int64_t)MIN(said_waited, (uint64_t)(total->waited + now - total->at));
    if (waited <= total->waited)
        return;
    if (meter->making && dry)
        total->hungry += waited - total->waited;
    total->waited = waited;
}

/* A CPU clock is too dear to read at every stage, so the stopwatches divide the jobs' CPU time. */
static void read_workers(struct meter *meter)
{
    struct reading *total = &meter->now;
    total->disk_wait = MAX(total->disk_wait, meter->share->wait_ns);
    total->read = MAX(total->read, meter->share->read_ns);
    int64_t decode = meter->stages.decode_ns - meter->decode_seen;
    int64_t augment = meter->stages.augment_ns - meter->augment_seen;
    int64_t cpu = meter->share->cpu_ns - total->read - total->decode - total->augment;
    if (cpu <= 0 || decode + augment <= 0)
        return;
    int64_t augment_cpu = (int64_t)((double)cpu * (double)augment / (double)(decode + augment));
    total->augment += augment_cpu;
    total->decode += cpu - augment_cpu;
    total->working += decode + augment;
    meter->decode_seen += decode;
    meter->augment_seen += augment;
}

void meter_update(struct meter *meter, const struct gauges *gauges, int64_t now, bool making,
                  bool dry)
{
    read_trainer(meter, gauges, now, dry);
    read_workers(meter);
    meter->now.busy += meter->making ? now - meter->now.at : 0;
    meter->now.at = now;
    meter->making = making;
    if (now - mark_before(meter, 0)->at >= MARK_EVERY_NS)
        mark(meter);
}

/* Every trainer waits for its first batch, which says nothing about the others. */
void meter_note_offer(struct meter *meter, uint32_t samples)
{
    if (meter->offered == 0) {
        meter->mark_count = 0;
        mark(meter);
    }
    meter->offered += samples;
}

void meter_note_gpu(struct meter *meter, int64_t handed_at, int64_t now)
{
    meter->now.gpu += now - MAX(handed_at, meter->gpu_done_at);
    meter->gpu_done_at = now;
}

/* The oldest mark that is recent, unless that leaves too short a time to judge by. */
static const struct reading *choose_mark(const struct meter *meter)
{
    uint64_t steps = 0, kept = MIN(meter->mark_count, METER_MARKS);
    while (steps + 1 < kept && (meter->now.at - mark_before(meter, steps + 1)->at <= RECENT_NS ||
                                meter->now.at - mark_before(meter, steps)->at < MARK_EVERY_NS))
        steps++;
    return mark_before(meter, steps);
}

struct reading meter_recent(const struct meter *meter)
{
    const struct reading *now = &meter->now, *then = choose_mark(meter);
    return (struct reading){
        .at = now->at - then->at,
        .taken = now->taken - then->taken,
        .waited = now->waited - then->waited,
        .hungry = now->hungry - then->hungry,
        .busy = now->busy - then->busy,
        .gpu = now->gpu - then->gpu,
        .disk_wait = now->disk_wait - then->disk_wait,
        .read = now->read - then->read,
        .decode = now->decode - then->decode,
        .augment = now->augment - then->augment,
        .working = now->working - then->working,
    };
}
