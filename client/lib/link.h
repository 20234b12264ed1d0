/* The way to a daemon: finds or starts one, and does so again when it dies. Every call can be left
 * at its deadline and taken up again. */
#pragma once

#include "client/lib/session.h"

struct link {
    struct sockaddr_un address; /* named, or else that answered, or else the personal one */
    bool named;
    bool on_system, shuns_system; /* the shared daemon, whose roots may not cover the dataset */
    struct session *session;      /* NULL while there is no daemon */
    bool fresh;                   /* the session is new; its owner clears this */
    bool was_up;
    unsigned losses; /* since its owner, on making progress, last cleared this */
    int64_t trying_since, spawned_at;
};

/* `socket` may be NULL or "": then $STOKER_SOCKET names it, or nothing does. */
int link_init(struct link *link, const char *socket, struct error *err);

/* Connects if a daemon is running. Returns 1, or 0 with `err` filled if there is none. */
int link_find(struct link *link, struct error *err);

/* Returns 1 once there is a session of this process's own, or 0 at the deadline. */
int link_up(struct link *link, int64_t deadline, struct error *err);

/* Like session_receive(), but a daemon that has gone, or leaves the dataset to another, gives
 * LINK_LOST: call link_up() again. A Failure that belongs to no Request becomes the error. After
 * any error there is no session. */
int link_receive(struct link *link, int64_t deadline, struct incoming *incoming, struct error *err);
#define LINK_LOST 2

void link_down(struct link *link);
