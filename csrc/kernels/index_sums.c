#include "index_sums.h"

/* Twice as many buckets as cells keeps the probes short. */
enum { BUCKETS_PER_CELL = 2, PROBES_AHEAD = 16, MOST_CELLS = 1 << 30 };

struct table {
    const struct index_put *job;
    struct sums_plan plan;
    int64_t cell_size;
    char *sums;
    enum operation add, store;
    struct run values_to_sums, target_to_sums, sums_to_target;

    int64_t used; /* no later cell is taken */
    /* If hashed: */
    int64_t *owners;   /* by cell: the slice's offset */
    uint32_t *buckets; /* a cell's number plus one, or zero */
    /* If not: */
    int64_t origin; /* the offset of cell 0 */
    bool *taken;    /* by cell */
};

static int sum_size_of(enum dtype dtype) { return dtype == DT_DOUBLE ? 8 : 4; }

struct sums_plan plan_sums(const struct index_put *job, int64_t length, int64_t allowed)
{
    int64_t positions = view_size(&job->value_steps), slices = job->axis_count ? 1 : positions;
    uint64_t strides = UINT64_C(1) << 62;
    for (int a = 0; a < job->axis_count; a++) {
        slices *= job->axes[a].size;
        strides |= (uint64_t)job->axes[a].stride;
    }
    struct sums_plan plan = {.shift = __builtin_ctzll(strides)};
    int64_t places = ((job->offsets.greatest - job->offsets.least) >> plan.shift) + 1;
    int64_t sum_bytes = length * sum_size_of(job->dtype), needed = min64(positions, slices);
    int64_t direct_bytes = sum_bytes + 1, hashed_bytes = sum_bytes + 8 + 4 * BUCKETS_PER_CELL;
    plan.hashed = !job->axis_count || places * direct_bytes > 2 * needed * hashed_bytes;

    int64_t cell_bytes = plan.hashed ? hashed_bytes : direct_bytes;
    plan.cells = min64(plan.hashed ? needed : places, min64(allowed / cell_bytes + 1, MOST_CELLS));
    plan.bytes = plan.cells * cell_bytes;
    return plan;
}

INLINE uint64_t first_bucket(const struct table *t, int64_t owner)
{
    uint64_t hash = (uint64_t)owner * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15 >> 32;
    return hash * (uint64_t)(BUCKETS_PER_CELL * t->plan.cells) >> 32;
}

/* The cell of a slice, new if need be; -1 if none is left. */
INLINE int64_t hashed_cell(struct table *t, int64_t owner)
{
    uint64_t bucket = first_bucket(t, owner), buckets = BUCKETS_PER_CELL * (uint64_t)t->plan.cells;
    for (; t->buckets[bucket]; bucket = bucket + 1 == buckets ? 0 : bucket + 1)
        if (t->owners[t->buckets[bucket] - 1] == owner)
            return t->buckets[bucket] - 1;
    if (t->used == t->plan.cells)
        return -1;
    t->owners[t->used++] = owner;
    t->buckets[bucket] = (uint32_t)t->used;
    return t->used - 1;
}

/* Points the moves at cells. Lists in `fresh` the move from the target to each cell not seen
   before. False if the cells ran out. */
static bool redirect(struct table *table, struct move_list *restrict moves,
                     struct move_list *restrict fresh)
{
    struct table t = *table;
    fresh->count = 0;
    for (int64_t i = 0; i < moves->count; i++) {
        int64_t owner = moves->targets[i], cell;
        bool is_new;
        if (t.plan.hashed) {
            int64_t coming = moves->targets[min64(i + PROBES_AHEAD, moves->count - 1)],
                    used = t.used;
            __builtin_prefetch(&t.buckets[first_bucket(&t, coming)]);
            if ((cell = hashed_cell(&t, owner)) < 0)
                return false;
            is_new = cell == used;
        } else {
            cell = (owner - t.origin) >> t.plan.shift;
            is_new = !t.taken[cell];
            t.taken[cell] = true;
        }
        moves->targets[i] = fresh->targets[fresh->count] = cell * t.cell_size;
        fresh->sources[fresh->count] = owner;
        fresh->count += is_new;
    }
    table->used = t.used;
    return true;
}

/* Negative zero is the sum of nothing: adding to it keeps every value, zeros of both signs too. */
static void clear_cells(const struct table *t, const struct move_list *cells)
{
    static const float single = -0.0f;
    static const double wide = -0.0;
    struct run run = t->values_to_sums;
    bool is_wide = run.target_stride == 8;
    run.source = is_wide ? (const char *)&wide : (const char *)&single;
    run.source_stride = 0;
    static const int64_t no_offsets[LIST_TILE];
    current_loops()->move(is_wide ? COPY_64 : COPY_32, &run, cells->targets, no_offsets,
                          cells->count, NULL);
}

static void apply(enum operation operation, const struct run *run, const struct move_list *list)
{
    current_loops()->move(operation, run, list->targets, list->sources, list->count, NULL);
}

static bool collect(struct table *t, struct range keys)
{
    if (t->plan.hashed) {
        t->used = 0;
        memset(t->buckets, 0, (size_t)t->plan.cells * BUCKETS_PER_CELL * sizeof *t->buckets);
    } else {
        t->origin = ceil_div(keys.begin, INT64_C(1) << t->plan.shift) << t->plan.shift;
        t->used = ceil_div(max64(0, keys.end - t->origin), INT64_C(1) << t->plan.shift);
        memset(t->taken, 0, (size_t)t->used);
    }
    struct scan scan;
    struct move_list fresh;
    for (scan_start(&scan, t->job, keys); scan_next(&scan);) {
        if (!redirect(t, &scan.moves, &fresh))
            return false;
        clear_cells(t, &fresh);
        if (t->job->mode == PUT_ADD)
            apply(t->add, &t->target_to_sums, &fresh);
        apply(t->add, &t->values_to_sums, &scan.moves);
    }
    return true;
}

static void store_cells(const struct table *t)
{
    int64_t cells[LIST_TILE], owners[LIST_TILE];
    for (int64_t cell = 0; cell < t->used;) {
        int64_t count = 0;
        for (; count < LIST_TILE && cell < t->used; cell++) {
            cells[count] = cell * t->cell_size;
            owners[count] = t->plan.hashed ? t->owners[cell] : t->origin + (cell << t->plan.shift);
            count += t->plan.hashed || t->taken[cell];
        }
        if (t->job->mode == PUT_ADD_TO_TOTAL)
            current_loops()->move(t->add, &t->target_to_sums, cells, owners, count, NULL);
        current_loops()->move(t->store, &t->sums_to_target, owners, cells, count, NULL);
    }
}

static struct table table_for(const struct index_put *job, const struct run *run,
                              const struct sums_plan *plan, void *scratch)
{
    int sum_size = sum_size_of(job->dtype);
    struct table t = {.job = job, .plan = *plan, .cell_size = run->length * sum_size};
    if (plan->hashed) {
        t.owners = scratch;
        t.buckets = (uint32_t *)(t.owners + plan->cells);
        t.sums = (char *)(t.buckets + BUCKETS_PER_CELL * plan->cells);
    } else {
        t.sums = scratch;
        t.taken = (bool *)(t.sums + plan->cells * t.cell_size);
    }
    t.values_to_sums = (struct run){t.sums, run->source, sum_size, run->source_stride, run->length};
    t.target_to_sums = (struct run){t.sums, run->target, sum_size, run->target_stride, run->length};
    t.sums_to_target = (struct run){run->target, t.sums, run->target_stride, sum_size, run->length};
    switch (job->dtype) {
    case DT_FLOAT16: t.add = ADD_FLOAT16_TO_FLOAT, t.store = ROUND_TO_FLOAT16; break;
    case DT_BF16: t.add = ADD_BF16_TO_FLOAT, t.store = ROUND_TO_BF16; break;
    case DT_DOUBLE: t.add = ADD_DOUBLE, t.store = COPY_64; break;
    default: t.add = ADD_FLOAT, t.store = COPY_32;
    }
    return t;
}

void put_through_sums(const struct index_put *job, const struct run *run, struct range keys,
                      const struct sums_plan *plan, void *scratch)
{
    struct table t = table_for(job, run, plan, scratch);
    int64_t width = plan->hashed ? keys.end - keys.begin : plan->cells << plan->shift;
    while (keys.begin < keys.end) {
        width = min64(width, keys.end - keys.begin);
        if (!collect(&t, (struct range){keys.begin, keys.begin + width})) {
            width /= 2; /* nothing has reached the target yet */
            continue;
        }
        store_cells(&t);
        keys.begin += width;
        if (plan->hashed && t.used < plan->cells / 3)
            width *= 2;
    }
}
