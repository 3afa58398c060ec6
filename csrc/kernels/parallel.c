#include "parallel.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "view.h"

/* Starting and joining a thread costs about a third of this. */
enum { BYTES_PER_WORKER = 1 << 20 };

struct queue {
    work_item *work;
    void *context;
    int64_t items;
    _Atomic int64_t next_item;
    _Atomic int next_worker;
};

int workers_for(int64_t bytes, int threads)
{
    return (int)max64(1, min64(bytes / BYTES_PER_WORKER, min64(threads, MAX_WORKERS)));
}

static void *drain(void *argument)
{
    struct queue *queue = argument;
    int worker = queue->next_worker++;
    for (int64_t item; (item = queue->next_item++) < queue->items;)
        queue->work(queue->context, worker, item);
    return NULL;
}

void run_parallel(work_item *work, void *context, int64_t items, int workers)
{
    struct queue queue = {work, context, items, 0, 0};
    pthread_t threads[MAX_WORKERS];
    int started = 0, wanted = (int)min64(workers, items) - 1;
    if (wanted > 0) {
        /* The program's signal handlers must run on the program's threads. */
        sigset_t all, saved;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        while (started < wanted && pthread_create(&threads[started], NULL, drain, &queue) == 0)
            started++;
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
    }
    drain(&queue);
    while (started)
        pthread_join(threads[--started], NULL);
}
