/* Threads that live for one call. A pool would not survive fork, and would outlive the program. */
#pragma once
#include <stdint.h>

enum { MAX_WORKERS = 64 };

/* How many of `threads` are worth starting for work that takes about as long as copying `bytes`. */
int workers_for(int64_t bytes, int threads);

/* `worker` is below the number of workers, and no two running calls share it. Must not allocate:
   that would give each thread an arena in the program's heap. */
typedef void work_item(void *context, int worker, int64_t item);

/* Runs items 0 to `items` - 1, on the calling thread among others. Each worker's items ascend. */
void run_parallel(work_item *work, void *context, int64_t items, int workers);
