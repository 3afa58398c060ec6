/* Quantises the updates tile by tile, straight into their windows. */
#include "loops.h"
#include "parallel.h"

enum { TILE = 2048, ELEMENTS_PER_ITEM = 1 << 18, WINDOWS_AHEAD = 8 };

struct scattering {
    struct quant_scatter job;
    const struct loops *loops;
    int64_t channels, window_size, item_size;
};

/* The scales and zero points of `count` elements, of which the first has channel `first`. */
struct tile_factors {
    int64_t first, count;
    float scales[TILE], zero_points[TILE];
};

/* Short rows repeat their factors, so that one call quantises many of them. */
static void load_factors(const struct scattering *s, const struct view *view, enum dtype dtype,
                         const struct tile_factors *range, float *out)
{
    char staged[TILE * sizeof(float)];
    int64_t loaded = min64(range->count, s->channels);
    s->loops->to_float(dtype, view_read(view, range->first, loaded, staged), loaded, out);
    for (; loaded < range->count; loaded *= 2)
        memcpy(out + loaded, out, (size_t)min64(loaded, range->count - loaded) * sizeof *out);
}

static void prepare_factors(const struct scattering *s, int64_t first, struct tile_factors *factors)
{
    const struct quant_scatter *job = &s->job;
    factors->first = first;
    factors->count = s->channels > TILE ? min64(TILE, s->channels - first)
                                        : min64(TILE - TILE % s->channels, s->window_size);
    load_factors(s, &job->scales, job->scale_dtype, factors, factors->scales);
    if (job->zero_points.data)
        load_factors(s, &job->zero_points, job->zero_point_dtype, factors, factors->zero_points);
    else /* Adding this zero changes nothing, not even the sign of a zero. */
        for (int64_t i = 0; i < factors->count; i++)
            factors->zero_points[i] = -0.0f;
}

static void scatter_item(void *context, int worker, int64_t item)
{
    (void)worker;
    const struct scattering *s = context;
    const struct quant_scatter *job = &s->job;
    int64_t begin = item * s->item_size;
    int64_t left = min64(s->item_size, job->windows * s->window_size - begin);
    int64_t window = begin / s->window_size, position = begin % s->window_size;
    struct view target = job->window, update = job->update;
    struct tile_factors factors;
    prepare_factors(s, 0, &factors);

    while (left) {
        if (s->channels > TILE && factors.first != position % s->channels)
            prepare_factors(s, position % s->channels, &factors);
        int64_t count = min64(factors.count, min64(left, s->window_size - position));
        target.data = job->window.data + job->offsets[window];
        update.data = job->update.data + window * job->update_step;
        if (window + WINDOWS_AHEAD < job->windows)
            __builtin_prefetch(job->window.data + job->offsets[window + WINDOWS_AHEAD], 1);

        char staged_in[2 * TILE], staged_out[TILE], *dense = view_dense(&target, position, count);
        s->loops->quantize(job->update_dtype, job->target_dtype, job->multiplies,
                           view_read(&update, position, count, staged_in), factors.scales,
                           factors.zero_points, count, dense ? dense : staged_out);
        if (!dense)
            view_scatter(&target, position, count, staged_out);

        left -= count;
        position += count;
        if (position == s->window_size) {
            position = 0;
            window++;
        }
    }
}

void quant_scatter(const struct quant_scatter *job, int threads)
{
    int64_t channels = view_size(&job->scales);
    struct scattering s = {*job, current_loops(), channels, view_size(&job->update),
                           ceil_div(ELEMENTS_PER_ITEM, channels) * channels};
    s.job.window = view_merged(&job->window);
    s.job.update = view_merged(&job->update);
    s.job.scales = view_merged(&job->scales);
    s.job.zero_points = view_merged(&job->zero_points);
    int64_t total = job->windows * s.window_size;
    run_parallel(scatter_item, &s, ceil_div(total, s.item_size), workers_for(3 * total, threads));
}
