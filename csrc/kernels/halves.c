/* Dense FLOAT16 and BF16, element by element. */
#include "loops.h"
#include "parallel.h"

enum { PART = 1 << 16 }; /* elements */

static struct range part_of(int64_t item, int64_t count)
{
    return (struct range){item * PART, min64((item + 1) * PART, count)};
}

void convert_halves(enum dtype from, enum dtype to, const char *in, int64_t count, char *out)
{
    current_loops()->recode(from, to, in, count, out);
}

static void combine_part(void *context, int worker, int64_t item)
{
    const struct combination *job = context;
    (void)worker;
    current_loops()->combine(job, part_of(item, job->count));
}

void combine_halves(const struct combination *job, int threads)
{
    run_parallel(combine_part, (void *)job, ceil_div(job->count, PART),
                 workers_for(3 * job->count, threads));
}

static void look_up_part(void *context, int worker, int64_t item)
{
    const struct lookup job = *(const struct lookup *)context;
    struct range part = part_of(item, job.count);
    (void)worker;
#pragma GCC unroll 4
    for (int64_t at = part.begin; at < part.end; at++)
        STORE(uint16_t, job.out + 2 * at,
              LOAD(uint16_t, job.table + 2 * LOAD(uint16_t, job.in + 2 * at)));
}

void look_up_halves(const struct lookup *job, int threads)
{
    run_parallel(look_up_part, (void *)job, ceil_div(job->count, PART),
                 workers_for(8 * job->count, threads));
}
