/* The inner loops. They are written once, in loops/, and compiled by each file of isa/. */
#pragma once
#include "view.h"

/* Blocks per call of `philox`, at most. */
enum { PHILOX_TILE = 128 };

struct philox_tile {
    uint32_t words[4][PHILOX_TILE];
};

/* Byte offsets of one run of elements in the target and in the source. */
struct move {
    int64_t target, source;
};

/* `count` runs of `length` elements each. */
struct moves {
    char *target;
    const char *source;
    int64_t target_stride, source_stride, length;
    const struct move *list;
    int64_t count;
};

/* What a move does to each element. A sum that is NaN becomes the positive quiet NaN, since CPUs
   disagree on its bits. */
enum operation {
    COPY_8, COPY_16, COPY_32, COPY_64,
    ADD_8, ADD_16, ADD_32, ADD_64,
    OR_BOOL, ADD_FLOAT, ADD_DOUBLE,
    ADD_FLOAT16_TO_FLOAT, ADD_BF16_TO_FLOAT,
    ROUND_TO_FLOAT16, ROUND_TO_BF16
};

struct loops {
    const char *name;
    /* Philox4x32-10 of `count` counters that differ in word `stepping`, 0 or 2. It must not wrap. */
    void (*philox)(uint64_t seed, const uint32_t counter[4], int stepping, int64_t count,
                   struct philox_tile *out);
    void (*interleave)(const struct philox_tile *tile, uint32_t *out);
    void (*distribute)(const struct distribution *how, const uint32_t *words, int64_t count,
                       char *out);
    /* From FLOAT, BF16 or INT32. */
    void (*to_float)(enum dtype dtype, const char *in, int64_t count, float *out);
    void (*quantize)(enum dtype from, enum dtype to, const char *in, const float *scales,
                     const float *zero_points, int64_t count, char *out);
    void (*widen_bounds)(int itemsize, const char *in, int64_t count, struct bounds *bounds);
    void (*move)(enum operation operation, const struct moves *moves);
};

extern const struct loops portable_loops, avx2_loops, neon_loops;

const struct loops *current_loops(void);
