#include "daemon/pipeline/verdict.h"

#include <stdarg.h>
#include <stdio.h>

#define SECOND ((int64_t)1000000000)
#define LEAST_TO_JUDGE (SECOND / 2)
#define LONGEST_STEP (30 * SECOND) /* a trainer that takes nothing for longer is not training */
#define STANDSTILL (5 * SECOND)    /* on a mount that is only slow, a read may queue for seconds */
#define NOTICEABLE 0.1             /* of the trainer's time */
#define SATURATED 0.75             /* of the time that batches were being made */
#define CROWDED 0.6                /* of their time at work, workers had a CPU for less */

const char *limit_name(enum limit limit)
{
    static const char *const names[] = {
        [LIMIT_UNKNOWN] = "unknown", [LIMIT_IDLE] = "idle", [LIMIT_TRAINER] = "trainer",
        [LIMIT_CPUS] = "cpus",       [LIMIT_DISK] = "disk", [LIMIT_GPU] = "gpu",
    };
    return names[limit];
}

PRINTF_LIKE(2) static struct verdict say(enum limit limit, const char *format, ...)
{
    struct verdict verdict = {.limit = limit};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(verdict.advice, sizeof(verdict.advice), format, arguments);
    va_end(arguments);
    return verdict;
}

static double ratio(int64_t part, int64_t whole)
{
    return whole > 0 ? (double)part / (double)whole : 0;
}

static struct verdict on_trainer(const struct reading *recent)
{
    if (ratio(recent->waited, recent->at) < 2 * NOTICEABLE)
        return say(LIMIT_TRAINER, "The loader keeps up, so only a faster training step will help.");
    return say(LIMIT_TRAINER,
               "The loader keeps up, but next() spends time on the trainer's side: on its queued "
               "GPU work, on copies of batches while it holds too many, or for want of a CPU.");
}

static struct verdict on_disk(const struct evidence *evidence)
{
    switch (evidence->cache) {
    case PB__CACHE__CACHE_NONE:
        return say(LIMIT_DISK, "Reads are slow: drop cache=\"none\", so that later epochs need "
                               "fewer, or copy the dataset to a local SSD.");
    case PB__CACHE__CACHE_DISK:
        return say(LIMIT_DISK, "Reads are slow: later epochs come from the disk cache, if "
                               "--cache-dir is on a local SSD with room for the dataset.");
    default:
        return say(LIMIT_DISK, "Reads are slow: copy the dataset to a local SSD, or pass "
                               "cache=\"disk\" to keep it on one.");
    }
}

static struct verdict on_gpu(const struct evidence *evidence)
{
    if (evidence->kernels_forced)
        return say(LIMIT_GPU, "Batches wait for the GPU's kernels: pass compute=\"auto\", so that "
                              "the CPUs make their share.");
    return say(LIMIT_GPU, "Batches wait for the GPU, or for the copy to it: a smaller dtype, such "
                          "as \"uint8\", leaves less to copy.");
}

static struct verdict on_cpus(const struct evidence *evidence)
{
    const struct reading *recent = &evidence->recent;
    int64_t cpu = recent->decode + recent->augment;
    if (evidence->kernels_barred)
        return say(LIMIT_CPUS,
                   "The CPUs are behind: pass compute=\"auto\", so that the GPU helps.");
    if (evidence->threads < evidence->cpus)
        return say(LIMIT_CPUS, "The daemon uses %u of its %u CPUs: start it with more --threads.",
                   evidence->threads, evidence->cpus);
    if (evidence->others_working > evidence->threads / 3.0)
        return say(LIMIT_CPUS, "Other loaders share the daemon's CPUs: run fewer at once, or give "
                               "the job more CPUs.");
    if (ratio(cpu, recent->working) < CROWDED)
        return say(
            LIMIT_CPUS,
            "Other programs take %.0f%% of the workers' CPUs: stop them, lower the trainer's "
            "OMP_NUM_THREADS, or give the job more CPUs.",
            100 - 100 * ratio(cpu, recent->working));
    if (recent->augment > recent->decode)
        return say(LIMIT_CPUS,
                   "The transform takes %.0f%% of the CPU time: crop or resize before its costly "
                   "steps, drop some, or give the job more CPUs.",
                   100 * ratio(recent->augment, cpu + recent->read));
    const char *remedy = evidence->cache == PB__CACHE__CACHE_NONE ? "drop cache=\"none\""
                         : evidence->decodes_fast                 ? "store smaller images"
                                                  : "pass decode=\"fast\" for large photos";
    return say(LIMIT_CPUS, "Decoding takes %.0f%% of the CPU time: %s, or give the job more CPUs.",
               100 * ratio(recent->decode, cpu + recent->read), remedy);
}

/* Long waits for files do not tell by themselves, since more reads are put in flight to hide them.
 * They are the limit only if workers go without work. Time at work is by the clock, so that workers
 * whom a busy machine keeps from a CPU do not look as if they had none. */
static struct verdict on_loader(const struct evidence *evidence)
{
    const struct reading *recent = &evidence->recent;
    double at_work = ratio(recent->working, recent->busy) + evidence->others_working;
    if (at_work >= SATURATED * evidence->threads)
        return on_cpus(evidence);
    if (ratio(recent->gpu, recent->busy) >= SATURATED)
        return on_gpu(evidence);
    if (recent->disk_wait > recent->working + recent->read)
        return on_disk(evidence);
    if (recent->working > 0)
        return on_cpus(evidence);
    return say(LIMIT_UNKNOWN, "No sample has been finished lately: look again in a few seconds.");
}

struct verdict verdict_on(const struct evidence *evidence)
{
    const struct reading *recent = &evidence->recent;
    bool hungry = ratio(recent->hungry, recent->at) >= NOTICEABLE;
    if (hungry && evidence->stuck && (recent->working == 0 || evidence->since_taken > STANDSTILL))
        return say(LIMIT_DISK, "A read has not returned: check the mount that holds the file.");
    if (evidence->starved)
        return say(LIMIT_UNKNOWN, "The daemon has no memory for a batch: start it with a larger "
                                  "--memory, or use a smaller batch_size.");
    if (recent->taken == 0 && !evidence->in_pass)
        return say(LIMIT_IDLE, "No pass is under way, so there is nothing to do.");
    if (recent->taken == 0 && recent->waited == 0 && evidence->since_taken > LONGEST_STEP)
        return say(LIMIT_IDLE, "The trainer has stopped taking batches in the middle of a pass.");
    if (recent->at < LEAST_TO_JUDGE)
        return say(LIMIT_UNKNOWN, "It has only just begun: look again in a second.");
    return hungry ? on_loader(evidence) : on_trainer(recent);
}
