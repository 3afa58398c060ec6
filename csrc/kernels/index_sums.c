#include "index_sums.h"

/* Twice as many buckets as cells keeps the probes short. */
enum { BUCKETS_PER_CELL = 2, PROBES_AHEAD = 16 };

struct table {
    const struct index_put *job;
    struct moves run;
    enum operation add, store;
    int64_t sum_size, capacity, used;
    int64_t *owners;   /* by cell: the slice's offset in the target */
    uint32_t *buckets; /* a cell's number plus one, or zero */
    char *sums;
};

static int64_t sum_size_of(enum dtype dtype) { return dtype == DT_DOUBLE ? 8 : 4; }

int64_t sums_scratch_size(enum dtype dtype, int64_t length, int64_t cells)
{
    return cells * (8 + 4 * BUCKETS_PER_CELL + length * sum_size_of(dtype));
}

INLINE int64_t cell_offset(const struct table *t, int64_t cell)
{
    return cell * t->run.length * t->sum_size;
}

INLINE uint64_t first_bucket(const struct table *t, int64_t owner)
{
    uint64_t hash = (uint64_t)owner * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15 >> 32;
    return hash * (uint64_t)(BUCKETS_PER_CELL * t->capacity) >> 32;
}

/* The cell of a slice, new if need be; -1 if none is left. */
INLINE int64_t cell_of(struct table *t, int64_t owner)
{
    uint64_t bucket = first_bucket(t, owner), buckets = (uint64_t)(BUCKETS_PER_CELL * t->capacity);
    for (; t->buckets[bucket]; bucket = bucket + 1 == buckets ? 0 : bucket + 1)
        if (t->owners[t->buckets[bucket] - 1] == owner)
            return t->buckets[bucket] - 1;
    if (t->used == t->capacity)
        return -1;
    t->owners[t->used++] = owner;
    t->buckets[bucket] = (uint32_t)t->used;
    return t->used - 1;
}

/* Negative zero is the sum of nothing: adding to it keeps every value, zeros of both signs too. */
static void clear_cells(const struct table *t, int64_t first)
{
    char *end = t->sums + cell_offset(t, t->used), *at = t->sums + cell_offset(t, first);
    if (t->sum_size == 4)
        for (; at < end; at += 4)
            STORE(float, at, -0.0f);
    else
        for (; at < end; at += 8)
            STORE(double, at, -0.0);
}

static void add_to_cells(const struct table *t, const char *source, int64_t stride,
                         const struct move *list, int64_t count)
{
    struct moves moves = {t->sums, source, t->sum_size, stride, t->run.length, list, count};
    current_loops()->move(t->add, &moves);
}

/* Adds the target to cells `first` to `first + count`, at most a tile of them. */
static void add_target(const struct table *t, int64_t first, int64_t count)
{
    struct move list[SCAN_TILE];
    for (int64_t i = 0; i < count; i++)
        list[i] = (struct move){cell_offset(t, first + i), t->owners[first + i]};
    add_to_cells(t, t->run.target, t->run.target_stride, list, count);
}

static bool collect(struct table *t, struct range keys)
{
    struct scan scan;
    t->used = 0;
    memset(t->buckets, 0, (size_t)t->capacity * BUCKETS_PER_CELL * sizeof *t->buckets);
    for (scan_start(&scan, t->job, keys); scan_next(&scan);) {
        int64_t first_new = t->used;
        for (int64_t i = 0; i < scan.count; i++) {
            int64_t coming = scan.moves[min64(i + PROBES_AHEAD, scan.count - 1)].target;
            __builtin_prefetch(&t->buckets[first_bucket(t, coming)]);
            int64_t cell = cell_of(t, scan.moves[i].target);
            if (cell < 0)
                return false;
            scan.moves[i].target = cell_offset(t, cell);
        }
        clear_cells(t, first_new);
        if (t->job->mode == PUT_ADD)
            add_target(t, first_new, t->used - first_new);
        add_to_cells(t, t->run.source, t->run.source_stride, scan.moves, scan.count);
    }
    return true;
}

static void store_cells(const struct table *t)
{
    struct move list[SCAN_TILE];
    for (int64_t first = 0; first < t->used; first += SCAN_TILE) {
        int64_t count = min64(SCAN_TILE, t->used - first);
        if (t->job->mode == PUT_ADD_TO_TOTAL)
            add_target(t, first, count);
        for (int64_t i = 0; i < count; i++)
            list[i] = (struct move){t->owners[first + i], cell_offset(t, first + i)};
        struct moves moves = {t->run.target, t->sums, t->run.target_stride, t->sum_size,
                              t->run.length, list,    count};
        current_loops()->move(t->store, &moves);
    }
}

void put_through_sums(const struct index_put *job, struct moves run, struct range keys,
                      void *scratch, int64_t cells)
{
    struct table t = {.job = job, .run = run, .sum_size = sum_size_of(job->dtype), .capacity = cells};
    t.owners = scratch;
    t.buckets = (uint32_t *)(t.owners + cells);
    t.sums = (char *)(t.buckets + BUCKETS_PER_CELL * cells);
    switch (job->dtype) {
    case DT_FLOAT16: t.add = ADD_FLOAT16_TO_FLOAT, t.store = ROUND_TO_FLOAT16; break;
    case DT_BF16: t.add = ADD_BF16_TO_FLOAT, t.store = ROUND_TO_BF16; break;
    case DT_DOUBLE: t.add = ADD_DOUBLE, t.store = COPY_64; break;
    default: t.add = ADD_FLOAT, t.store = COPY_32;
    }

    for (int64_t width = keys.end - keys.begin; keys.begin < keys.end;) {
        width = min64(width, keys.end - keys.begin);
        if (!collect(&t, (struct range){keys.begin, keys.begin + width})) {
            width /= 2;
            continue;
        }
        store_cells(&t);
        keys.begin += width;
        if (t.used < cells / 3)
            width *= 2;
    }
}
