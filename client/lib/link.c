#include "client/lib/link.h"

#include <poll.h>
#include <stdio.h>

#include "client/lib/report.h"
#include "client/lib/spawn.h"
#include "proto/parse.h"

#define RETRY_MS 10
#define RESPAWN_MS 500
#define MAX_LOSSES 10
#define DEFAULT_PATIENCE_SECONDS 30

/* The program may leave its folder before it connects again. A name that is relative because the
 * whole path is too long for a socket has to stay so. */
static void anchor(struct sockaddr_un *address)
{
    char here[sizeof(address->sun_path)], whole[sizeof(here)] = "";
    if (*address->sun_path != '/' && getcwd(here, sizeof(here)) &&
        snprintf(whole, sizeof(whole), "%s/%s", here, address->sun_path) < (int)sizeof(whole))
        memcpy(address->sun_path, whole, sizeof(whole));
}

int link_init(struct link *link, const char *socket, struct error *err)
{
    const char *name = socket && *socket ? socket : address_named();
    *link = (struct link){.named = name != NULL};
    if (!name)
        return 0;
    if (address_from_path(&link->address, name, err) < 0)
        return -1;
    anchor(&link->address);
    return 0;
}

void link_down(struct link *link)
{
    session_close(TAKE(link->session));
}

static bool answers(struct link *link, bool (*address_of)(struct sockaddr_un *address))
{
    struct error passed_over;
    struct sockaddr_un address;
    if (!address_of(&address) || session_connect(&address, &link->session, &passed_over) <= 0)
        return false;
    link->address = address;
    return true;
}

static bool system_answers(struct link *link)
{
    return link->on_system = !link->shuns_system && answers(link, address_of_system);
}

static int find(struct link *link, bool system_first, struct error *err)
{
    link->on_system = false;
    if (!link->named) {
        if (answers(link, address_of_user) || (system_first && system_answers(link)))
            return 1;
        if (address_of_personal(&link->address, err) < 0)
            return -1;
    }
    return session_connect(&link->address, &link->session, err);
}

/* Someone who has a daemon of their own at work means that one. */
int link_find(struct link *link, struct error *err)
{
    int result = find(link, false, err);
    return result == 0 && !link->named && system_answers(link) ? 1 : result;
}

static int check_patience(const struct link *link, struct error *err)
{
    struct error refusal = *err;
    uint64_t seconds = DEFAULT_PATIENCE_SECONDS;
    const char *setting = getenv("STOKER_RECONNECT_SECONDS");
    if (setting && *setting && parse_number(setting, 0, INT32_MAX, &seconds, err) < 0)
        return error_context(err, "STOKER_RECONNECT_SECONDS");
    if (now_ms() - link->trying_since <= (int64_t)seconds * 1000 + (link->named ? 0 : RESPAWN_MS))
        return 0;
    error_format(err, ERROR_DAEMON, 0, "gave up after %u seconds: %s", (unsigned)seconds,
                 refusal.message);
    if (!link->named)
        error_append_log(err, &link->address);
    return -1;
}

/* A named socket is waited for only if it has answered before. */
static int try_once(struct link *link, struct error *err)
{
    int result = find(link, true, err);
    if (result != 0)
        return result;
    if ((link->named && !link->was_up) || check_patience(link, err) < 0)
        return -1;
    if (link->named || (link->spawned_at && now_ms() - link->spawned_at < RESPAWN_MS))
        return 0;
    link->spawned_at = now_ms();
    return spawn_daemon(&link->address, err) < 0 ? -1 : find(link, true, err);
}

int link_up(struct link *link, int64_t deadline, struct error *err)
{
    if (link->session && !session_is_inherited(link->session))
        return 1;
    link_down(link);
    link->trying_since = link->trying_since ?: now_ms();
    int result;
    while ((result = try_once(link, err)) == 0)
        if (now_ms() >= deadline || poll(NULL, 0, RETRY_MS) < 0)
            return 0;
    link->trying_since = link->spawned_at = 0;
    link->fresh = result > 0;
    link->was_up |= result > 0;
    return result;
}

static int count_loss(struct link *link, struct error *err)
{
    if (++link->losses <= MAX_LOSSES)
        return LINK_LOST;
    error_format(err, ERROR_DAEMON, 0, "the daemon on %s went away %u times without an answer",
                 link->address.sun_path, link->losses);
    if (!link->named)
        error_append_log(err, &link->address);
    link->losses = 0;
    return -1;
}

static bool any_outside_roots(Pb__BadSample *const *samples, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (samples[i]->outside_roots)
            return true;
    return false;
}

/* Which daemon a client happens to find must not decide which samples are replaced. */
static bool is_outside_roots(const Pb__DaemonMessage *message)
{
    switch (message->body_case) {
    case PB__DAEMON_MESSAGE__BODY_FAILURE:
        return message->failure->outside_roots ||
               any_outside_roots(message->failure->bad_samples, message->failure->n_bad_samples);
    case PB__DAEMON_MESSAGE__BODY_READY:
        return any_outside_roots(message->ready->bad_samples, message->ready->n_bad_samples);
    case PB__DAEMON_MESSAGE__BODY_CHECK_PROGRESS:
        return any_outside_roots(message->check_progress->bad_samples,
                                 message->check_progress->n_bad_samples);
    default:
        return false;
    }
}

int link_receive(struct link *link, int64_t deadline, struct incoming *incoming, struct error *err)
{
    int result = session_receive(link->session, deadline, incoming, err);
    if (result < 0) {
        link_down(link);
        return err->code == ERROR_DAEMON && result != SESSION_FROZEN ? count_loss(link, err) : -1;
    }
    if (result > 0 && link->on_system && is_outside_roots(incoming->message)) {
        link_down(link);
        link->shuns_system = true;
        return LINK_LOST;
    }
    if (result > 0 && incoming->message->body_case == PB__DAEMON_MESSAGE__BODY_FAILURE &&
        incoming->message->failure->request == 0) {
        link_down(link);
        return error_from_failure(err, incoming->message->failure);
    }
    return result;
}
