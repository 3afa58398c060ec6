/* A few rows times a weight, which widens only in registers.

   A chunk is several vectors where these are short, so that every instruction set adds the same
   numbers in the same order. */

#include "../weights.h"

/* WAYS chains of additions are in flight. Where there are too few, the last one is repeated. */
enum { CHUNK_VECTORS = CHUNK / LANES, WAYS = 4 };

INLINE f32v load_weights(enum dtype dtype, const char *chunk, int vector, f32v offset, f32v scale)
{
    const char *in = chunk + bytes_of(dtype, vector * LANES);
    if (dtype != DT_INT8 && dtype != DT_INT4)
        return load_floats(dtype, in, float_size(dtype), LANES);
    i32v whole = dtype == DT_INT8 ? widen_bytes(in)
                                  : (i32v)(spread_words(in) << (28 - lane_numbers() % 8 * 4)) >> 28;
    return (__builtin_convertvector(whole, f32v) + offset) * scale;
}

INLINE const char *factor_at(const struct factors *factors, int64_t group, int64_t column)
{
    return factors->data + group * factors->group_step + column * factors->column_step;
}

/* Several short lines at once are no pattern that the CPU foresees. */
INLINE void prefetch(const char *address, int64_t ahead)
{
    __builtin_prefetch((const void *)((uintptr_t)address + (uintptr_t)ahead), 0, 2);
}

INLINE void store_total(bool is_exact, const f32v sums[CHUNK_VECTORS], char *out)
{
    typedef float quad __attribute__((vector_size(16)));
    quad parts[4];
    memcpy(parts, sums, sizeof parts);
    quad x = (parts[0] + parts[2]) + (parts[1] + parts[3]);
    if (is_exact) {
        int32_t total = 0;
        for (int lane = 0; lane < CHUNK; lane++)
            total += (int32_t)parts[lane / 4][lane % 4];
        STORE(int32_t, out, total);
    } else {
        float total = (x[0] + x[2]) + (x[1] + x[3]);
        STORE(float, out, total == total ? total : __builtin_nanf(""));
    }
}

/* Where lines are columns: all the depth of WAYS columns, for one row. A plain weight has whole
   steps of its groups, and neither strips nor offsets. */
INLINE void multiply_columns(enum dtype dtype, bool is_plain, const struct thin_product *job,
                             int64_t row, int64_t first)
{
    const struct weight *weight = job->weight;
    const char *left = job->left + 4 * row * weight->depth, *lines[WAYS];
    int64_t columns[WAYS], step = is_plain ? GROUP_STEP : CHUNK;
    for (int way = 0; way < WAYS; way++) {
        columns[way] = min64(first + way, weight->columns - 1);
        lines[way] = job->right + columns[way] * weight->line_step;
    }
    f32v sums[WAYS][CHUNK_VECTORS] = {0}, offsets[WAYS], scales[WAYS];
    for (int64_t k = 0, group = 0; k < weight->depth; group++) {
        for (int way = 0; way < WAYS; way++) {
            offsets[way] = is_plain ? -(f32v){0} /* which the compiler need not add */
                                    : splat(LOAD(float, factor_at(&job->offsets, group, columns[way])));
            scales[way] = splat(LOAD(float, factor_at(&job->scales, group, columns[way])));
        }
        for (int64_t end = min64(k + job->group, weight->depth); k < end; k += step) {
            int64_t at = is_plain ? bytes_of(dtype, k) : along_line(dtype, weight, k);
#pragma GCC unroll 4
            for (int way = 0; way < WAYS; way++) {
                prefetch(lines[way] + at, 2 * WAYS * weight->line_step);
#pragma GCC unroll 8
                for (int v = 0; v < step / LANES; v++)
                    sums[way][v % CHUNK_VECTORS] = fused_multiply_add(
                        load_weights(dtype, lines[way] + at, v, offsets[way], scales[way]),
                        LOAD(f32v, left + 4 * (k + v * LANES)), sums[way][v % CHUNK_VECTORS]);
            }
        }
    }
    for (int way = 0; way < WAYS; way++)
        store_total(job->is_exact, sums[way], job->out + 4 * (row * weight->columns + columns[way]));
}

/* Where lines are rows: adds the share of some depths to WAYS chunks of columns, for one row. */
INLINE void multiply_rows(enum dtype dtype, const struct thin_product *job, int64_t row,
                          int64_t first, struct range depths)
{
    const struct weight *weight = job->weight;
    const char *left = job->left + 4 * row * weight->depth, *chunks[WAYS];
    int64_t group = depths.begin / job->group, ahead = along_line(dtype, weight, WAYS * CHUNK);
    f32v sums[WAYS][CHUNK_VECTORS] = {0}, offsets[WAYS][CHUNK_VECTORS], scales[WAYS][CHUNK_VECTORS];
    for (int way = 0; way < WAYS; way++) {
        int64_t column = min64(first + way * CHUNK, weight->columns - CHUNK);
        chunks[way] = job->right + along_line(dtype, weight, column);
        for (int v = 0; v < CHUNK_VECTORS; v++, column += LANES) {
            offsets[way][v] = load_floats(DT_FLOAT, factor_at(&job->offsets, group, column),
                                          job->offsets.column_step, LANES);
            scales[way][v] = load_floats(DT_FLOAT, factor_at(&job->scales, group, column),
                                         job->scales.column_step, LANES);
        }
    }
    for (int64_t k = depths.begin; k < depths.end; k++) {
        f32v x = splat(LOAD(float, left + 4 * k));
#pragma GCC unroll 4
        for (int way = 0; way < WAYS; way++) {
            const char *chunk = chunks[way] + k * weight->line_step;
            prefetch(chunk, ahead);
            for (int v = 0; v < CHUNK_VECTORS; v++)
                sums[way][v] = fused_multiply_add(
                    load_weights(dtype, chunk, v, offsets[way][v], scales[way][v]), x, sums[way][v]);
        }
    }
    for (int way = 0; way < WAYS && first + way * CHUNK < weight->columns; way++)
        for (int v = 0; v < CHUNK_VECTORS; v++) {
            char *out = job->out + 4 * (row * weight->columns + first + way * CHUNK + v * LANES);
            u32v before = depths.begin ? LOAD(u32v, out) : (u32v){0};
            if (job->is_exact)
                STORE(u32v, out, before + (u32v)__builtin_convertvector(sums[way][v], i32v));
            else
                STORE(f32v, out, plain_nan((f32v)before + sums[way][v]));
        }
}

/* The rows are the inner loop, so the weight comes from memory once. */
INLINE void multiply_thin_as(enum dtype dtype, const struct thin_product *job, struct range columns)
{
    int64_t depth = job->weight->depth;
    const struct factors *offsets = &job->offsets;
    bool is_plain = (dtype == DT_INT8 || dtype == DT_INT4) && !job->weight->strip_step &&
                    depth % GROUP_STEP == 0 && !offsets->group_step && !offsets->column_step &&
                    LOAD(float, offsets->data) == 0;
    if (job->weight->lines_are_columns)
        for (int64_t first = columns.begin; first < columns.end; first += WAYS)
            for (int64_t row = 0; row < job->rows; row++)
                is_plain ? multiply_columns(dtype, true, job, row, first)
                         : multiply_columns(dtype, false, job, row, first);
    else
        for (int64_t k = 0; k < depth; k += GROUP_STEP)
            for (int64_t first = columns.begin; first < columns.end; first += WAYS * CHUNK)
                for (int64_t row = 0; row < job->rows; row++)
                    multiply_rows(dtype, job, row, first,
                                  (struct range){k, min64(k + GROUP_STEP, depth)});
}

static void multiply_thin(const struct thin_product *job, struct range columns)
{
    switch (job->weight->dtype) {
    case DT_FLOAT: multiply_thin_as(DT_FLOAT, job, columns); break;
    case DT_FLOAT16: multiply_thin_as(DT_FLOAT16, job, columns); break;
    case DT_BF16: multiply_thin_as(DT_BF16, job, columns); break;
    case DT_INT8: multiply_thin_as(DT_INT8, job, columns); break;
    default: multiply_thin_as(DT_INT4, job, columns);
    }
}
