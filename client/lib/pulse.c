#include "client/lib/pulse.h"

#include <fcntl.h>
#include <stdio.h>
#include <xxhash.h>

#include "client/lib/report.h"
#include "proto/parse.h"

#define DEFAULT_LIMIT_SECONDS 60
#define WARN_AT_FRACTION 6 /* of the limit */
#define PING_AFTER_MS 250
#define LONGEST_GAP_MS (2 * PULSE_LOOK_MS) /* between looks, that counts in full */
#define SLOW_MACHINE_FACTOR 10

/* 0 for none. */
static int read_limit(int64_t *limit_ms, struct error *err)
{
    uint64_t seconds = DEFAULT_LIMIT_SECONDS;
    const char *setting = getenv("STOKER_SILENCE_SECONDS");
    if (setting && *setting && parse_number(setting, 0, INT32_MAX, &seconds, err) < 0)
        return error_context(err, "STOKER_SILENCE_SECONDS");
    *limit_ms = (int64_t)seconds * 1000;
    return 0;
}

static int64_t warning_time(int64_t limit_ms)
{
    return (limit_ms ?: DEFAULT_LIMIT_SECONDS * (int64_t)1000) / WARN_AT_FRACTION;
}

static bool is_called(pid_t pid, const char *name)
{
    char path[64], line[32] = "";
    snprintf(path, sizeof(path), "/proc/%d/comm", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 && strcmp(line, name) == 0;
}

void pulse_note_listener(struct pulse *pulse, pid_t pid)
{
    pulse->pid = is_called(pid, "systemd\n") ? 0 : pid;
}

/* The number is that of the daemon's own PID namespace, so it may be anybody's here. */
void pulse_note_welcome(struct pulse *pulse, const Pb__Welcome *welcome)
{
    pid_t said = (pid_t)welcome->pid;
    if (said != pulse->pid && !is_called(pulse->pid, "stokerd\n"))
        pulse->pid = is_called(said, "stokerd\n") ? said : 0;
}

void pulse_note_message(struct pulse *pulse)
{
    pulse->looked_at = pulse->silent_ms = pulse->allowance_ms = 0;
    pulse->pinged = pulse->warned = pulse->runnable = false;
}

void pulse_note_pong(struct pulse *pulse, const Pb__Pong *pong)
{
    struct error reported_by_silence;
    int64_t limit_ms;
    if (pong->stuck_path.len == 0 || read_limit(&limit_ms, &reported_by_silence) < 0 ||
        pong->stuck_seconds * 1000 < (double)warning_time(limit_ms))
        return;
    uint64_t hash = XXH3_64bits(pong->stuck_path.data, pong->stuck_path.len);
    if (hash != pulse->stuck_named)
        report_warning("%.*s: the read has not returned in %.0f seconds; still waiting, so check "
                       "the mount that holds it",
                       WIRE_TEXT_ARGS(pong->stuck_path), pong->stuck_seconds);
    pulse->stuck_named = hash;
}

/* The letter that `ps` shows for the daemon's loop thread, or 0. */
static char state_of(pid_t pid)
{
    char path[64], line[128] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *end = fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
    return end && end[1] ? end[2] : '\0';
}

struct symptom {
    char text[256];
};

static struct symptom describe(const struct pulse *pulse)
{
    struct symptom symptom;
    char cause[96] = "";
    char state = state_of(pulse->pid);
    if (state == 'T')
        snprintf(cause, sizeof(cause), ", since it is stopped (kill -CONT %d resumes it)",
                 pulse->pid);
    else if (state)
        snprintf(cause, sizeof(cause), " (it is process %d)", pulse->pid);
    snprintf(symptom.text, sizeof(symptom.text),
             "the daemon on %.107s has not answered for %d seconds%s", pulse->address.sun_path,
             (int)divide_up(pulse->silent_ms - pulse->silent_ms % 500, 1000), cause);
    return symptom;
}

/* A daemon that waits for a CPU or for swap is not frozen, but one that spins looks the same. */
static void count_silence(struct pulse *pulse)
{
    int64_t now = now_ms(),
            gap = pulse->looked_at ? MIN(now - pulse->looked_at, LONGEST_GAP_MS) : 0;
    pulse->looked_at = now;
    pulse->silent_ms += gap;
    if (pulse->pinged && now - pulse->probed_at >= PING_AFTER_MS) {
        char state = state_of(pulse->pid);
        pulse->runnable = state == 'R' || state == 'D';
        pulse->probed_at = now;
    }
    if (pulse->runnable || !pulse->pinged)
        pulse->allowance_ms += gap - gap / SLOW_MACHINE_FACTOR;
}

int pulse_note_silence(struct pulse *pulse, struct error *err)
{
    count_silence(pulse);
    if (!pulse->pinged)
        return pulse->pinged = pulse->silent_ms >= PING_AFTER_MS;
    int64_t limit_ms, held_against = pulse->silent_ms - pulse->allowance_ms;
    if (read_limit(&limit_ms, err) < 0)
        return -1;
    if (!pulse->warned && held_against >= MAX(warning_time(limit_ms), PING_AFTER_MS)) {
        report_warning("%s; still waiting", describe(pulse).text);
        pulse->warned = true;
    } else if (limit_ms && held_against >= limit_ms) {
        return error_set(
            err, ERROR_DAEMON,
            "%s; end it so that another can take over, or raise STOKER_SILENCE_SECONDS",
            describe(pulse).text);
    }
    return 0;
}
