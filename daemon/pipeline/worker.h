/* Between pool.c, which is the loop thread's side of the pool, and worker.c, which is the workers'.
 */
#pragma once

#include "daemon/pipeline/pool.h"

void *worker_main(void *worker);

/* These need the pool's lock. */
void hand_out_cores(struct pool *pool);
void dequeue_work(struct work *work);
