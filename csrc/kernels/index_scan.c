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
    int64_t end = min64((item + 1) * INDICES_PER_ITEM, b->size), staged[SCAN_TILE];
    for (int64_t at = item * INDICES_PER_ITEM; at < end; at += SCAN_TILE) {
        int64_t count = min64(SCAN_TILE, end - at);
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

INLINE int64_t offset_along(const struct axis *axis, const char *entries, int64_t i)
{
    int64_t index = axis->index.itemsize == 4 ? LOAD(int32_t, entries + 4 * i)
                                              : LOAD(int64_t, entries + 8 * i);
    return (index + (axis->size & (index >> 63))) * axis->stride;
}

/* The offsets that all axes but the first contribute. */
static void resolve_later_axes(const struct index_put *job, int64_t position, int64_t count,
                               int64_t *restrict offsets)
{
    int64_t staged[SCAN_TILE];
    memset(offsets, 0, (size_t)count * sizeof *offsets);
    for (int a = 1; a < job->axis_count; a++) {
        const struct axis axis = job->axes[a];
        const char *entries = view_read(&axis.index, position, count, staged);
        for (int64_t i = 0; i < count; i++)
            offsets[i] += offset_along(&axis, entries, i);
    }
}

/* Here and below, a move is always stored and conditionally kept: a branch would be a coin toss. */
static void scan_indices(struct scan *scan, int64_t count)
{
    const struct index_put *job = scan->job;
    const struct axis axis = job->axes[0];
    const bool several = job->axis_count > 1;
    const int64_t begin = scan->keys.begin, width = scan->keys.end - begin;
    int64_t later[SCAN_TILE], staged[SCAN_TILE];
    if (several)
        resolve_later_axes(job, scan->position, count, later);
    const char *entries = view_read(&axis.index, scan->position, count, staged);

    struct move *kept = scan->moves;
    struct walk row;
    for (walk_start(&row, &job->value_steps, scan->position, count); row.length; walk_next(&row)) {
        int64_t source = row.offset, stride = row.stride;
        for (int64_t i = row.done, end = i + row.length; i < end; i++, source += stride) {
            __builtin_prefetch((const void *)((uintptr_t)entries + i * axis.index.itemsize + 2048));
            int64_t target = offset_along(&axis, entries, i) + (several ? later[i] : 0);
            *kept = (struct move){target, source};
            kept += (uint64_t)(target - begin) < (uint64_t)width;
        }
    }
    scan->count = kept - scan->moves;
}

static void scan_mask(struct scan *scan, int64_t count)
{
    const struct index_put *job = scan->job;
    char staged[SCAN_TILE];
    const char *entries = view_read(&job->mask, scan->position, count, staged);

    struct move *kept = scan->moves;
    struct walk row;
    for (walk_start(&row, &job->mask_steps, scan->position, count); row.length; walk_next(&row)) {
        int64_t target = row.offset, stride = row.stride;
        for (int64_t i = row.done, end = i + row.length; i < end; i++, target += stride) {
            kept->target = target;
            kept += entries[i] != 0;
        }
    }
    const int64_t found = kept - scan->moves, taken = scan->taken, step = job->value_steps.strides[0];
    for (int64_t i = 0; i < found; i++)
        scan->moves[i].source = (taken + i) * step;
    scan->taken += scan->count = found;
}

static int64_t count_true(const struct view *mask, int64_t end)
{
    int64_t total = 0;
    char staged[SCAN_TILE];
    for (int64_t at = 0; at < end; at += SCAN_TILE) {
        int64_t count = min64(SCAN_TILE, end - at);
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
    int64_t count = min64(SCAN_TILE, scan->end - scan->position);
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
        for (int64_t i = 0; i < scan.count; i++)
            if (scan.moves[i].target == offset)
                return first + i;
    return 0;
}
