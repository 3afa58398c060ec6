#include "loops.h"
#include "parallel.h"

enum { PART = 1 << 16 }; /* elements */

static void combine_part(void *context, int worker, int64_t item)
{
    const struct combination *job = context;
    (void)worker;
    current_loops()->combine(job, (struct range){item * PART, min64((item + 1) * PART, job->count)});
}

void combine_halves(const struct combination *job, int threads)
{
    int64_t parts = (job->count + PART - 1) / PART;
    run_parallel(combine_part, (void *)job, parts, workers_for(3 * job->count, threads));
}
