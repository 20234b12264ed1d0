/* One GPU that streams are using: its context and its thread. Any thread but the loop's, except for
 * card_submit(). */
#pragma once

#include <pthread.h>

#include "daemon/gpu/module.h"
#include "proto/list.h"

struct card {
    struct gpu_id id;
    char note[PATH_MAX];
    struct list link; /* this and `users` are under the lock of all cards */
    unsigned users;

    pthread_mutex_t opening; /* held while the context is made, which takes up to seconds */
    struct context context;
    char address[32]; /* on the PCI bus, or "" */
    pthread_t thread;
    struct module module; /* that thread's */

    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct list queue;
    void (*run)(struct list *item);
    bool stopping;
};

/* The card's thread calls `run` on each item that is submitted, in order. */
struct card *card_acquire(const struct gpu_id *id, const char *notes,
                          void (*run)(struct list *item), struct error *err);
struct card *card_ref(struct card *card);
void card_unref(struct card *card);

void card_submit(struct card *card, struct list *item);

/* Call it after CUDA calls. If one of them has poisoned the driver, this does not return. */
void card_check_health(const struct card *card, const char *last_failure);
