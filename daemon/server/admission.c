#include "daemon/server/admission.h"

#include <sys/resource.h>

#include "daemon/server/server.h"

#define BYTES_PER_WEIGHT (64 * KIB) /* of an unfinished frame */
#define FRAME_WEIGHT (FRAME_MAX_SIZE / BYTES_PER_WEIGHT + 2 * (uint64_t)FRAME_MAX_FDS)
#define WORKING_WEIGHT 3 /* the socket, the process and the dataset's folder */
#define MOST_WEIGHT 8192
#define MANY_FOR_A_PROCESS 16

static bool is_working(const struct client *client)
{
    return client->stream || client->sweep || client->errand || !list_empty(&client->scan.link);
}

static unsigned unfinished_weight(const struct client *client)
{
    const struct frame_reader *reader = &client->reader;
    return reader->fd_count + (reader->end - reader->start) / BYTES_PER_WEIGHT;
}

static void set_weight(struct client *client, unsigned weight)
{
    client->server->weight += weight - client->weight;
    client->caller.user->weight += weight - client->weight;
    client->weight = weight;
}

void admission_leave(struct client *client)
{
    set_weight(client, 0);
}

/* Half of the descriptors are left to slots on their way to clients, and to the workers. */
static uint64_t capacity(struct server *server)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        server->engine.descriptor_limit = files.rlim_cur;
    return MIN(server->engine.descriptor_limit / 2, MOST_WEIGHT);
}

static struct user *heaviest_user(struct server *server, struct user *heaviest)
{
    LIST_FOR_EACH (at, &server->users) {
        struct user *user = CONTAINER_OF(at, struct user, link);
        heaviest = user->weight > heaviest->weight ? user : heaviest;
    }
    return heaviest;
}

/* Of the user's clients: the one with the largest unfinished frame, else the oldest idle one, from
 * the newcomer's own process if that has many. NULL if all are at work. */
static struct client *choose_victim(const struct client *newcomer, const struct user *user)
{
    struct client *largest = NULL, *oldest = NULL, *oldest_sibling = NULL;
    unsigned siblings = 0, most = 0;
    LIST_FOR_EACH (at, &newcomer->server->clients) {
        struct client *client = CONTAINER_OF(at, struct client, link);
        if (client->caller.user != user)
            continue;
        if (unfinished_weight(client) > most && client != newcomer) {
            most = unfinished_weight(client);
            largest = client;
        }
        if (is_working(client))
            continue;
        oldest = oldest ?: client;
        if (client->caller.who.pid == newcomer->caller.who.pid && siblings++ == 0)
            oldest_sibling = client;
    }
    return largest ?: siblings >= MANY_FOR_A_PROCESS ? oldest_sibling : oldest;
}

/* NULL if nobody has to go, or nobody can. */
static struct client *find_excess(struct client *client, struct error *err)
{
    struct server *server = client->server;
    struct user *user = client->caller.user;
    uint64_t limit = server->engine.policy->limits.connections;
    if (user->connections > limit || user->weight > WORKING_WEIGHT * limit + FRAME_WEIGHT) {
        error_format(err, ERROR_SYSTEM, 0,
                     "user %u has too many connections for this daemon's limit of %u; close some, "
                     "or have connections raised under [limits] in its configuration",
                     user->uid, (unsigned)limit);
        return choose_victim(client, user);
    }
    if (server->weight <= capacity(server))
        return NULL;
    error_format(err, ERROR_SYSTEM, 0,
                 "the daemon has too many connections; close some, or start it with a higher limit "
                 "on open files (see ulimit -n)");
    return choose_victim(client, heaviest_user(server, user)) ?: choose_victim(client, user);
}

bool admission_review(struct client *client)
{
    unsigned before = client->weight;
    set_weight(client, (is_working(client) ? WORKING_WEIGHT : 1) + unfinished_weight(client));
    struct error err;
    for (struct client *victim; client->weight > before && (victim = find_excess(client, &err));) {
        outbox_fail(&victim->outbox, &err, 0);
        client_close(victim);
        if (victim == client)
            return false;
    }
    return true;
}
