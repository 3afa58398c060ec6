/* Shares the matrices of a batch, and their columns, among threads. */
#include "loops.h"
#include "parallel.h"

enum { PART = 1024 }; /* columns */

static void multiply_part(void *context, int worker, int64_t item)
{
    (void)worker;
    struct thin_product job = *(const struct thin_product *)context;
    const struct weight *weight = job.weight;
    int64_t parts = ceil_div(weight->columns, PART), matrix = item / parts;
    int64_t first = item % parts * PART;
    job.left += 4 * matrix * job.rows * weight->depth;
    job.right += view_offset(&weight->batch, matrix);
    job.out += 4 * matrix * job.rows * weight->columns;
    current_loops()->multiply_thin(&job, (struct range){first, min64(first + PART, weight->columns)});
}

void thin_product(const struct thin_product *job, int threads)
{
    const struct weight *weight = job->weight;
    int64_t matrices = view_size(&weight->batch);
    int64_t work = matrices * job->rows * weight->depth * weight->columns;
    run_parallel(multiply_part, (void *)job, matrices * ceil_div(weight->columns, PART),
                 workers_for(work, threads));
}
