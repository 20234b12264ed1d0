/* Between pool.c, which is the loop thread's side of the pool, and worker.c, which is the workers'.
 */
#pragma once

#include "daemon/pipeline/pool.h"

void *worker_main(void *worker);

/* These need the pool's lock. */
void hand_out_cores(struct pool *pool);
void dequeue_work(struct work *work);

/* So do these, of placement.c. The first is for the loop thread. */
void place_workers(struct pool *pool);
bool may_serve_anywhere(const struct pool *pool, const struct share *share);
bool may_serve(const struct pool *pool, const struct share *share, int home);
int64_t clock_seen_from(const struct pool *pool, const struct share *share, int home);

/* These do not. */
pthread_cond_t *bell_of(struct pool *pool, int home);
void wake_all_workers(struct pool *pool);

/* Up to `count` of that node, and as many that have no home. With NO_NODE, of every node. */
void wake_workers(struct pool *pool, int node, unsigned count);
