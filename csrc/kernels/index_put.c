/* IndexPut. Slices are cut into runs, and each run is written for all positions in index order.
   Threads share out the runs or the target, never the positions, so every split agrees. */
#include <stdlib.h>

#include "index_sums.h"
#include "parallel.h"

enum { LONGEST_RUN = 4096, SHORTEST_SCAN = 32 };

struct putting {
    struct index_put job;
    enum operation operation;
    /* A slice is rows of `row.length` elements, each cut into `runs_per_row` runs. */
    struct view target_rows, value_rows;
    struct run row;
    int64_t runs_per_row, runs;
    struct range keys;
    int64_t items;
    bool split_keys;
    char *scratch;
    int64_t scratch_per_worker;
    struct sums_plan sums;               /* no cells if the target is updated in place */
    int key_shift;                       /* for the marks */
    int64_t first_conflict[MAX_WORKERS]; /* a run, or `runs` for none */
};

static enum operation operation_of(const struct index_put *job)
{
    int log_size = __builtin_ctz((unsigned)job->target_slice.itemsize);
    if (job->mode == PUT_ASSIGN || job->mode == PUT_ASSIGN_CHECK)
        return (enum operation)(COPY_8 + log_size);
    switch (job->dtype) {
    case DT_BOOL: return OR_BOOL;
    case DT_FLOAT: return ADD_FLOAT;
    case DT_DOUBLE: return ADD_DOUBLE;
    default: return (enum operation)(ADD_8 + log_size);
    }
}

static bool needs_sums(const struct index_put *job)
{
    if (job->dtype == DT_FLOAT16 || job->dtype == DT_BF16)
        return job->mode == PUT_ADD || job->mode == PUT_ADD_TO_TOTAL;
    return job->mode == PUT_ADD_TO_TOTAL && (job->dtype == DT_FLOAT || job->dtype == DT_DOUBLE);
}

static int64_t smallest_indexed_stride(const struct index_put *job)
{
    int64_t smallest = INT64_MAX;
    for (int a = 0; a < job->axis_count; a++)
        if (job->axes[a].size > 1)
            smallest = min64(smallest, job->axes[a].stride);
    for (int d = 0; !job->axis_count && d < job->mask_steps.rank; d++)
        smallest = min64(smallest, job->mask_steps.strides[d]);
    return smallest;
}

/* Takes dimension `first` of the slice as the row, with those that continue it in both operands.
   Without one, at -1, a row is a single element. */
static void take_row(struct putting *p, int first)
{
    struct view target = p->job.target_slice, values = p->job.value_slice;
    struct run row = {NULL, NULL, first < 0 ? target.itemsize : target.strides[first],
                      first < 0 ? target.itemsize : values.strides[first], 1};
    for (int d = 0; first >= 0 && d < target.rank; d++)
        if (target.shape[d] > 1 && target.strides[d] == row.length * row.target_stride &&
            values.strides[d] == row.length * row.source_stride) {
            row.length *= target.shape[d];
            target.shape[d] = values.shape[d] = 1;
            d = -1;
        }
    p->row = row;
    p->target_rows = view_merged(&target);
    p->value_rows = view_merged(&values);
    p->runs_per_row = ceil_div(row.length, LONGEST_RUN);
    p->runs = p->runs_per_row * view_size(&target);
}

/* The slice's densest dimension makes the best inner loop, unless the indices step more finely
   still, as in x[:, i], or the two together are too short to pay for starting a scan. */
static void choose_row(struct putting *p, int64_t positions)
{
    const struct view *slice = &p->job.target_slice;
    int64_t finest = smallest_indexed_stride(&p->job), most = 1;
    int densest = -1, longest = -1;
    for (int d = 0; d < slice->rank; d++) {
        if (slice->shape[d] > 1 && slice->strides[d] < finest)
            finest = slice->strides[densest = d];
        if (slice->shape[d] > most)
            most = slice->shape[longest = d];
    }
    take_row(p, densest);
    if (p->row.length * positions < SHORTEST_SCAN && p->row.length < most)
        take_row(p, longest);
}

static struct run run_at(const struct putting *p, int64_t number)
{
    int64_t row = number / p->runs_per_row, first = number % p->runs_per_row * LONGEST_RUN;
    struct run run = p->row;
    run.target =
        p->target_rows.data + view_offset(&p->target_rows, row) + first * run.target_stride;
    run.source = p->value_rows.data + view_offset(&p->value_rows, row) + first * run.source_stride;
    run.length = min64(LONGEST_RUN, run.length - first);
    return run;
}

static bool run_differs(const struct run *run, int64_t to, int64_t from, int itemsize)
{
    const char *target = run->target + to, *source = run->source + from;
    if (run->target_stride == itemsize && run->source_stride == itemsize)
        return memcmp(target, source, (size_t)(run->length * itemsize));
    for (int64_t i = 0; i < run->length; i++)
        if (memcmp(target + i * run->target_stride, source + i * run->source_stride, itemsize))
            return true;
    return false;
}

/* Once a run is written, a value that the target does not hold has lost to a different one.
   Returns the offset of the first such slice, or -1. */
static int64_t find_loser(const struct putting *p, const struct run *run, struct scan *scan,
                          struct range keys)
{
    for (scan_start(scan, &p->job, keys); scan_next(scan);)
        for (int64_t i = 0; i < scan->moves.count; i++)
            if (run_differs(run, scan->moves.targets[i], scan->moves.sources[i],
                            p->target_rows.itemsize))
                return scan->moves.targets[i];
    return -1;
}

static struct range share(struct range whole, int64_t item, int64_t items)
{
    int64_t size = ceil_div(whole.end - whole.begin, items), begin = whole.begin + item * size;
    return (struct range){min64(begin, whole.end), min64(begin + size, whole.end)};
}

static void put_item(void *context, int worker, int64_t item)
{
    struct putting *p = context;
    struct range keys = p->keys, runs = {0, p->runs};
    struct range *split = p->split_keys ? &keys : &runs;
    *split = share(*split, item, p->items);
    void *scratch = p->scratch ? p->scratch + worker * p->scratch_per_worker : NULL;
    bool check = p->job.mode == PUT_ASSIGN_CHECK;
    struct marks marks = {scratch, keys.begin, p->key_shift, .repeated = !scratch};
    if (check && scratch)
        memset(scratch, 0, (size_t)p->scratch_per_worker);

    struct scan scan;
    for (int64_t number = runs.begin; number < runs.end && keys.begin < keys.end; number++) {
        struct run run = run_at(p, number);
        if (p->sums.cells) {
            put_through_sums(&p->job, &run, keys, &p->sums, scratch);
            continue;
        }
        for (scan_start(&scan, &p->job, keys); scan_next(&scan);)
            current_loops()->move(p->operation, &run, scan.moves.targets, scan.moves.sources,
                                  scan.moves.count,
                                  check && !marks.repeated && number == runs.begin ? &marks : NULL);
        if (check && marks.repeated && number < p->first_conflict[worker] &&
            find_loser(p, &run, &scan, keys) >= 0)
            p->first_conflict[worker] = number;
    }
}

static int plan_split(struct putting *p, int64_t positions, int threads)
{
    int64_t slice_bytes = view_size(&p->job.target_slice) * p->job.target_slice.itemsize;
    int workers = workers_for(positions * (slice_bytes + 16), threads);
    p->split_keys = p->runs < min64(positions, 8 * workers);
    /* Every share of the keys reads all the indices, which soon outweighs short slices. */
    if (p->split_keys && p->job.axis_count)
        workers = (int)min64(workers, 4 + slice_bytes / 32);
    p->items = p->split_keys ? workers : min64(workers, p->runs);
    return (int)p->items;
}

static void plan_scratch(struct putting *p, int64_t positions, int workers)
{
    const struct index_put *job = &p->job;
    int64_t allowed = job->scratch_budget / workers, length = min64(LONGEST_RUN, p->row.length);
    if (needs_sums(job)) {
        p->sums = plan_sums(job, length, allowed);
        p->scratch_per_worker = p->sums.bytes;
    } else if (job->mode == PUT_ASSIGN_CHECK) {
        /* A bitmap proves most indices free of repeats. Where it would cost more than the work,
           the values are compared instead. */
        p->key_shift = 63 - __builtin_clzll((uint64_t)smallest_indexed_stride(job));
        struct range keys = share(p->keys, 0, p->split_keys ? p->items : 1);
        int64_t bytes = ((keys.end - keys.begin) >> p->key_shift) / 8 + 1;
        if (bytes <= min64(allowed, positions * (16 + length)))
            p->scratch_per_worker = bytes;
    }
    p->scratch_per_worker = ceil_div(p->scratch_per_worker, 64) * 64;
}

static int64_t conflicting_position(const struct putting *p, int workers)
{
    int64_t first = p->runs;
    for (int worker = 0; worker < workers; worker++)
        first = min64(first, p->first_conflict[worker]);
    if (first == p->runs)
        return PUT_DONE;
    struct scan scan;
    struct run run = run_at(p, first);
    return first_position_of(&p->job, find_loser(p, &run, &scan, p->keys));
}

int64_t index_put(const struct index_put *job, int threads)
{
    struct putting p = {.job = *job, .operation = operation_of(job), .keys = all_keys(job)};
    p.job.value_steps = view_merged(&job->value_steps);
    p.job.mask = view_merged(&job->mask);
    p.job.mask_steps = view_merged(&job->mask_steps);
    for (int a = 0; a < job->axis_count; a++)
        p.job.axes[a].index = view_merged(&job->axes[a].index);

    int64_t positions = view_size(&job->value_steps);
    bool one_value = p.job.value_steps.rank == 1 && p.job.value_steps.strides[0] == 0;
    if (job->mode == PUT_ASSIGN_CHECK && (!job->axis_count || positions == 1 || one_value))
        p.job.mode = PUT_ASSIGN;
    if (job->mode == PUT_ADD_TO_TOTAL && !job->axis_count)
        p.job.mode = PUT_ADD;

    choose_row(&p, positions);
    int workers = plan_split(&p, positions, threads);
    plan_scratch(&p, positions, workers);
    if (p.scratch_per_worker && !(p.scratch = malloc((size_t)(workers * p.scratch_per_worker))))
        return PUT_OUT_OF_MEMORY;
    for (int worker = 0; worker < workers; worker++)
        p.first_conflict[worker] = p.runs;
    run_parallel(put_item, &p, p.items, workers);
    free(p.scratch);
    return conflicting_position(&p, workers);
}
