/* Lays Philox's words out over a view. Values depend on position alone, so any split agrees. */
#include <string.h>

#include "loops.h"
#include "parallel.h"

enum { BLOCKS_PER_ITEM = 128 * PHILOX_TILE, TILE_WORDS = 4 * PHILOX_TILE };

struct filling {
    struct uniform job;
    const struct loops *loops;
    int64_t blocks;
};

/* Toward zero. A value can round up to `to`, one past the type's range, and then saturates. */
INLINE int64_t truncated(float x, int64_t least, int64_t greatest)
{
    return x >= (float)greatest ? greatest : x <= (float)least ? least : (int64_t)x;
}

static void convert(enum dtype dtype, const float *in, int64_t count, void *out)
{
#define EACH(type, result)                                                                         \
    for (int64_t i = 0; i < count; i++)                                                            \
        STORE(type, (char *)out + i * sizeof(type), (type)(result));                               \
    break
    switch (dtype) {
    case DT_INT8: EACH(int8_t, truncated(in[i], INT8_MIN, INT8_MAX));
    case DT_UINT8: EACH(uint8_t, truncated(in[i], 0, UINT8_MAX));
    case DT_INT16: EACH(int16_t, truncated(in[i], INT16_MIN, INT16_MAX));
    case DT_INT32: EACH(int32_t, truncated(in[i], INT32_MIN, INT32_MAX));
    case DT_INT64: EACH(int64_t, truncated(in[i], INT64_MIN, INT64_MAX));
    default: EACH(double, in[i]);
    }
#undef EACH
}

/* Stores the values of `count` words from `position` on, as far as the job reaches. */
static void emit(const struct filling *filling, const uint32_t *words, int64_t position,
                 int64_t count)
{
    const struct uniform *job = &filling->job;
    count = min64(count, job->count - position);
    if (count <= 0)
        return;
    position += job->first;
    float floats[TILE_WORDS];
    char staged[TILE_WORDS * sizeof(double)];
    char *dense = view_dense(&job->out, position, count), *out = dense ? dense : staged;
    if (job->dtype == job->distribution.generated) {
        filling->loops->distribute(&job->distribution, words, count, out);
    } else {
        filling->loops->distribute(&job->distribution, words, count, (char *)floats);
        convert(job->dtype, floats, count, out);
    }
    if (!dense)
        view_scatter(&job->out, position, count, staged);
}

/* The next two fill from up to `count` blocks, and return how many they took. */

static int64_t fill_linear(const struct filling *filling, int64_t block, int64_t count)
{
    const struct uniform *job = &filling->job;
    uint64_t low = job->counter_low + (uint64_t)block;
    uint64_t high = job->counter_high + (low < job->counter_low);
    uint32_t counter[4] = {(uint32_t)low, low >> 32, (uint32_t)high, high >> 32};
    count = min64(count, (INT64_C(1) << 32) - counter[0]);

    struct philox_tile tile;
    uint32_t words[TILE_WORDS];
    filling->loops->philox(job->seed, counter, 0, PHILOX_TILE, &tile);
    filling->loops->interleave(&tile, words);
    emit(filling, words, 4 * block, 4 * count);
    return count;
}

static int64_t fill_threaded(const struct filling *filling, int64_t block, int64_t count)
{
    const struct uniform *job = &filling->job;
    int64_t grid = job->threads_per_grid, step = block / grid, thread = block % grid;
    uint64_t low = job->counter_low + (uint64_t)step;
    uint32_t counter[4] = {(uint32_t)low, low >> 32, (uint32_t)thread, 0};
    count = min64(count, grid - thread);

    struct philox_tile tile;
    filling->loops->philox(job->seed, counter, 2, count, &tile);
    for (int word = 0; word < 4; word++)
        emit(filling, tile.words[word], (4 * step + word) * grid + thread, count);
    return count;
}

static void fill_item(void *context, int worker, int64_t item)
{
    (void)worker;
    const struct filling *filling = context;
    int64_t block = item * BLOCKS_PER_ITEM, end = min64(block + BLOCKS_PER_ITEM, filling->blocks);
    while (block < end) {
        int64_t count = min64(PHILOX_TILE, end - block);
        block += filling->job.threads_per_grid ? fill_threaded(filling, block, count)
                                               : fill_linear(filling, block, count);
    }
}

void fill_uniform(const struct uniform *job, int threads)
{
    struct filling filling = {*job, current_loops(), ceil_div(job->count, 4)};
    filling.job.out = view_merged(&job->out);
    int64_t grid = job->threads_per_grid;
    if (grid)
        filling.blocks = job->count / (4 * grid) * grid + min64(job->count % (4 * grid), grid);
    run_parallel(fill_item, &filling, ceil_div(filling.blocks, BLOCKS_PER_ITEM),
                 workers_for(32 * filling.blocks, threads));
}

void philox_blocks(uint64_t seed, uint64_t low, uint64_t high, bool steps_high, int64_t count,
                   uint32_t *out)
{
    const struct loops *loops = current_loops();
    int stepping = steps_high ? 2 : 0;
    struct philox_tile tile = {0};
    uint32_t words[TILE_WORDS];
    while (count > 0) {
        uint32_t counter[4] = {(uint32_t)low, low >> 32, (uint32_t)high, high >> 32};
        int64_t taken = min64(min64(count, PHILOX_TILE), (INT64_C(1) << 32) - counter[stepping]);
        loops->philox(seed, counter, stepping, taken, &tile);
        loops->interleave(&tile, words);
        memcpy(out, words, (size_t)taken * sizeof(counter));
        out += 4 * taken;
        count -= taken;
        if (steps_high)
            high += (uint64_t)taken;
        else if ((low += (uint64_t)taken) == 0)
            high++;
    }
}
