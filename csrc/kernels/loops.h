/* The inner loops. They are written once, in loops/, and compiled by each file of isa/. */
#pragma once
#include "view.h"

/* Blocks per call of `philox`, at most. */
enum { PHILOX_TILE = 192 };

struct philox_tile {
    uint32_t words[4][PHILOX_TILE];
};

struct range {
    int64_t begin, end;
};

enum { LIST_TILE = 1024, LIST_SLACK = 8 };

/* A move takes one run of elements from a byte offset in the source to one in the target. */
struct move_list {
    int64_t count;
    int64_t targets[LIST_TILE + LIST_SLACK], sources[LIST_TILE + LIST_SLACK];
};

/* What the moves of a list share. */
struct run {
    char *target;
    const char *source;
    int64_t target_stride, source_stride, length;
};

/* A bitmap of the slices written so far. */
struct marks {
    uint64_t *bits;
    int64_t origin; /* the target offset of bit 0 */
    int shift;      /* distinct offsets rarely agree from this bit up */
    bool repeated;  /* whether a bit was set twice */
};

/* What a move does to each element. A sum that is NaN becomes the positive quiet NaN, since CPUs
   disagree on its bits. */
enum operation {
    COPY_8,
    COPY_16,
    COPY_32,
    COPY_64,
    ADD_8,
    ADD_16,
    ADD_32,
    ADD_64,
    OR_BOOL,
    ADD_FLOAT,
    ADD_DOUBLE,
    ADD_FLOAT16_TO_FLOAT,
    ADD_BF16_TO_FLOAT,
    ROUND_TO_FLOAT16,
    ROUND_TO_BF16
};

struct loops {
    const char *name;
    /* Philox4x32-10 of `count` counters that count up in word `stepping`, 0 or 2, with no carry. */
    void (*philox)(uint64_t seed, const uint32_t counter[4], int stepping, int64_t count,
                   struct philox_tile *out);
    void (*interleave)(const struct philox_tile *tile, uint32_t *out);
    void (*distribute)(const struct distribution *how, const uint32_t *words, int64_t count,
                       char *out);
    /* From FLOAT, BF16 or INT32. */
    void (*to_float)(enum dtype dtype, const char *in, int64_t count, float *out);
    void (*quantize)(enum dtype from, enum dtype to, bool multiplies, const char *in,
                     const float *scales, const float *zero_points, int64_t count, char *out);
    void (*widen_bounds)(int itemsize, const char *in, int64_t count, struct bounds *bounds);
    void (*add_offsets)(const struct axis *axis, const char *entries, int64_t count,
                        int64_t *offsets);
    /* Lists the moves to those of `offsets`, which ends in slack, that lie in `keys`. */
    void (*select_offsets)(const int64_t *offsets, struct range keys, struct walk *sources,
                           struct move_list *list);
    void (*select_true)(const char *mask, struct walk *targets, int64_t source, int64_t source_step,
                        struct move_list *list);
    /* In the order given. `marks` may be null, and only copies keep them. */
    void (*move)(enum operation operation, const struct run *run, const int64_t *targets,
                 const int64_t *sources, int64_t count, struct marks *marks);
    void (*recode)(enum dtype from, enum dtype to, const char *in, int64_t count, char *out);
    void (*combine)(const struct combination *job, struct range part);
    void (*gate)(const char *in, const char *exponents, int64_t count, char *out);
    void (*softmax)(const char *in, int64_t count, char *out);
    /* Of the first matrix. */
    void (*multiply_thin)(const struct thin_product *job, struct range columns);
};

extern const struct loops portable_loops, avx2_loops, avx512_loops, neon_loops;

const struct loops *current_loops(void);
