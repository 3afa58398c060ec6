#include "index_scan.h"

#include "parallel.h"

enum { INDICES_PER_ITEM = 1 << 16 };

struct bounding {
    struct view index;
    int64_t size;
    struct bounds found[MAX_WORKERS];
};

static void bound_item(void *context, int worker, int64_t item)
{
    struct bounding *b = context;
    struct bounds bounds = b->found[worker];
    int64_t end = min64((item + 1) * INDICES_PER_ITEM, b->size), staged[LIST_TILE];
    for (int64_t at = item * INDICES_PER_ITEM; at < end; at += LIST_TILE) {
        int64_t count = min64(LIST_TILE, end - at);
        const char *entries = view_read(&b->index, at, count, staged);
        current_loops()->widen_bounds(b->index.itemsize, entries, count, &bounds);
    }
    b->found[worker] = bounds;
}

struct bounds index_bounds(const struct view *index, int threads)
{
    struct bounding b = {.index = view_merged(index), .size = view_size(index)};
    struct bounds all = {INT64_MAX, INT64_MIN};
    int workers = workers_for(b.size * index->itemsize, threads);
    for (int worker = 0; worker < workers; worker++)
        b.found[worker] = all;
    run_parallel(bound_item, &b, ceil_div(b.size, INDICES_PER_ITEM), workers);
    for (int worker = 0; worker < workers; worker++)
        all = (struct bounds){min64(all.least, b.found[worker].least),
                              max64(all.greatest, b.found[worker].greatest)};
    return all;
}

static void scan_indices(struct scan *scan, int64_t count)
{
    const struct index_put *job = scan->job;
    int64_t offsets[LIST_TILE + LIST_SLACK], staged[LIST_TILE];
    memset(offsets, 0, (size_t)(count + LIST_SLACK) * sizeof *offsets);
    for (const struct axis *axis = job->axes; axis < job->axes + job->axis_count; axis++) {
        const char *entries = view_read(&axis->index, scan->position, count, staged);
        current_loops()->add_offsets(axis, entries, count, offsets);
    }
    struct walk sources;
    walk_start(&sources, &job->value_steps, scan->position, count);
    current_loops()->select_offsets(offsets, scan->keys, &sources, &scan->moves);
}

static void scan_mask(struct scan *scan, int64_t count)
{
    const struct index_put *job = scan->job;
    char staged[LIST_TILE];
    int64_t step = job->value_steps.strides[0];
    struct walk targets;
    walk_start(&targets, &job->mask_steps, scan->position, count);
    current_loops()->select_true(view_read(&job->mask, scan->position, count, staged), &targets,
                                 scan->taken * step, step, &scan->moves);
    scan->taken += scan->moves.count;
}

static int64_t count_true(const struct view *mask, int64_t end)
{
    int64_t total = 0;
    char staged[LIST_TILE];
    for (int64_t at = 0; at < end; at += LIST_TILE) {
        int64_t count = min64(LIST_TILE, end - at);
        const char *entries = view_read(mask, at, count, staged);
        uint16_t in_tile = 0;
        for (int64_t i = 0; i < count; i++)
            in_tile += entries[i] != 0;
        total += in_tile;
    }
    return total;
}

struct range all_keys(const struct index_put *job)
{
    if (job->axis_count)
        return (struct range){job->offsets.least, job->offsets.greatest + 1};
    return (struct range){0, view_size(&job->mask)};
}

void scan_start(struct scan *scan, const struct index_put *job, struct range keys)
{
    bool masked = !job->axis_count;
    scan->job = job;
    scan->keys = keys;
    scan->position = masked ? keys.begin : 0;
    scan->end = masked ? keys.end : view_size(&job->value_steps);
    scan->taken = masked && job->value_steps.strides[0] ? count_true(&job->mask, keys.begin) : 0;
}

bool scan_next(struct scan *scan)
{
    int64_t count = min64(LIST_TILE, scan->end - scan->position);
    if (count <= 0)
        return false;
    (scan->job->axis_count ? scan_indices : scan_mask)(scan, count);
    scan->position += count;
    return true;
}

int64_t first_position_of(const struct index_put *job, int64_t offset)
{
    struct scan scan;
    scan_start(&scan, job, all_keys(job));
    for (int64_t first = 0; scan_next(&scan); first = scan.position)
        for (int64_t i = 0; i < scan.moves.count; i++)
            if (scan.moves.targets[i] == offset)
                return first + i;
    return 0;
}
