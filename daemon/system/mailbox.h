/* How other threads hand results to the loop thread, and how the loop gets rid of work that may
 * block. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "proto/error.h"
#include "proto/list.h"

/* Embedded in whatever it stands for. `deliver` runs on the loop thread. */
struct letter {
    struct list link;
    void (*deliver)(struct letter *letter);
};

struct mailbox {
    uv_async_t bell;
    pthread_mutex_t lock;
    struct list letters;
    unsigned tasks; /* not yet delivered; loop thread only */
};

int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop, struct error *err);

/* Any thread. The letter is the loop's from now on. */
void mailbox_post(struct mailbox *mailbox, struct letter *letter);

/* A call that may block for ever, as on a dead mount. It gets a thread of its own, so that it holds
 * up nothing else. */
struct task {
    void (*run)(struct task *task);    /* on that thread */
    void (*finish)(struct task *task); /* then on the loop thread */
    const char *name;                  /* of the thread */
    struct letter letter;
    struct mailbox *mailbox;
    pthread_t thread;
};

/* Loop thread only. */
int task_start(struct task *task, struct mailbox *mailbox, struct error *err);
