/* Reading indices and masks. Which moves are kept is a coin toss, so nothing branches on it. */

enum { WIDE_LANES = LANES / 2 };
_Static_assert((int)WIDE_LANES <= (int)LIST_SLACK, "a whole vector may be stored at a list's end");

INLINE int64_t load_index(int itemsize, const char *entries, int64_t i)
{
    return itemsize == 4 ? LOAD(int32_t, entries + 4 * i) : LOAD(int64_t, entries + 8 * i);
}

/* Asks for the tile after this one: the CPU's own guesses stop at the end of each page. */
INLINE void prefetch_next(const char *tile, int64_t size)
{
    for (int64_t byte = 0; byte < size; byte += CACHE_LINE)
        __builtin_prefetch((const void *)((uintptr_t)tile + size + byte), 0, 2);
}

static void widen_bounds(int itemsize, const char *entries, int64_t count, struct bounds *bounds)
{
    prefetch_next(entries, count * itemsize);
    int64_t least = bounds->least, greatest = bounds->greatest;
    for (int64_t i = 0; i < count; i++) {
        least = min64(least, load_index(itemsize, entries, i));
        greatest = max64(greatest, load_index(itemsize, entries, i));
    }
    *bounds = (struct bounds){least, greatest};
}

static void add_offsets(const struct axis *axis, const char *entries, int64_t count,
                        int64_t *restrict offsets)
{
    prefetch_next(entries, count * axis->index.itemsize);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = load_index(axis->index.itemsize, entries, i);
        offsets[i] += (index + (axis->size & (index >> 63))) * axis->stride;
    }
}

INLINE i64v progression(int64_t first, int64_t step)
{
    i64v terms = {0};
    for (int i = 0; i < WIDE_LANES; i++)
        terms[i] = first + i * step;
    return terms;
}

static void select_offsets(const int64_t *offsets, struct range keys, struct walk *sources,
                           struct move_list *list)
{
    int64_t kept = 0;
    for (; sources->length; walk_next(sources)) {
        const int64_t stride = sources->stride, end = sources->done + sources->length;
        i64v source = progression(sources->offset, stride),
             position = progression(sources->done, 1);
        for (int64_t at = sources->done; at < end; at += WIDE_LANES) {
            i64v target = LOAD(i64v, offsets + at);
            /* Negative in the lanes where all three bounds hold. */
            i64v wanted = (keys.begin - 1 - target) & (target - keys.end) & (position - end);
            store_kept(list->sources + kept, wanted, source);
            kept += store_kept(list->targets + kept, wanted, target);
            source += WIDE_LANES * stride;
            position += WIDE_LANES;
        }
    }
    list->count = kept;
}

static void select_true(const char *mask, struct walk *targets, int64_t source, int64_t source_step,
                        struct move_list *list)
{
    int64_t kept = 0;
    const i64v own_byte = (i64v)(((u64v){0} + 0xFF) << (u64v)progression(0, 8));
    for (; targets->length; walk_next(targets)) {
        const int64_t stride = targets->stride, end = targets->done + targets->length;
        i64v target = progression(targets->offset, stride);
        for (int64_t at = targets->done; at < end; at += WIDE_LANES) {
            int64_t bytes = 0; /* the first is the lowest */
            if (at + WIDE_LANES <= end)
                memcpy(&bytes, mask + at, WIDE_LANES);
            else
                for (int64_t i = 0; at + i < end; i++)
                    bytes |= (int64_t)(mask[at + i] != 0) << 8 * i;
            kept += store_kept(list->targets + kept, (bytes & own_byte) != 0, target);
            target += WIDE_LANES * stride;
        }
    }
    for (int64_t i = 0; i < kept; i++)
        list->sources[i] = source + i * source_step;
    list->count = kept;
}
