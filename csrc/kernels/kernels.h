/* The kernels' interface. build.py hands this file to cffi, without its preprocessor lines. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 8 };

/* The values of aclDataType. */
enum dtype {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_UINT8 = 4,
    DT_INT16 = 6,
    DT_INT64 = 9,
    DT_DOUBLE = 11,
    DT_BOOL = 12,
    DT_BF16 = 27,
    DT_INT4 = 29,
    DT_HIFLOAT8 = 34,
    DT_FLOAT8_E5M2 = 35,
    DT_FLOAT8_E4M3FN = 36
};

/* Strides are in bytes, and `data` may be unaligned. No view is empty. An output overlaps neither
   itself nor an input. */
struct view {
    char *data;
    int itemsize;
    int rank;
    int64_t shape[MAX_RANK];
    int64_t strides[MAX_RANK];
};

/* How a random word becomes a value. */
struct distribution {
    enum dtype generated; /* FLOAT, FLOAT16 or BF16 */
    bool curand;          /* cuRAND's unit interval and a fused multiply-add; else the low bits */
    bool round_product;   /* without `curand`: round to `generated` between multiply and add */
    float from, to, span;
};

struct uniform {
    struct view out;
    enum dtype dtype;
    int64_t first, count; /* the row-major positions to fill; the stream starts at `first` */
    uint64_t seed, counter_low, counter_high;
    int64_t threads_per_grid; /* of the threaded layout; 0 selects the linear one */
    struct distribution distribution;
};

void fill_uniform(const struct uniform *job, int threads);

/* The four words of each of `count` blocks. The 128-bit counter starts at (`low`, `high`) and
   counts up; with `steps_high`, its high half does. */
void philox_blocks(uint64_t seed, uint64_t low, uint64_t high, bool steps_high, int64_t count,
                   uint32_t *out);

/* Window `i` of the updates starts `i * update_step` bytes after `update`, and lands `offsets[i]`
   bytes after `window`. Windows are disjoint. */
struct quant_scatter {
    struct view window, update, scales;
    struct view zero_points; /* absent if `data` is null */
    enum dtype target_dtype, update_dtype, scale_dtype, zero_point_dtype;
    bool multiplies; /* by the scales; else it divides */
    int64_t windows, update_step;
    const int64_t *offsets;
};

void quant_scatter(const struct quant_scatter *job, int threads);

struct bounds {
    int64_t least, greatest;
};

/* The extremes of an INT32 or INT64 view. */
struct bounds index_bounds(const struct view *index, int threads);

/* One indexed dimension of the target. Every entry of `index` lies in [-size, size). */
struct axis {
    struct view index;
    int64_t size, stride;
};

enum put_mode {
    PUT_ASSIGN,       /* the last value wins */
    PUT_ASSIGN_CHECK, /* the same, and look for a place that is given different values */
    PUT_ADD,          /* ((target + v0) + v1) + ... */
    PUT_ADD_TO_TOTAL  /* (v0 + v1 + ...) + target */
};

/* Each position of the indices, or each true entry of the mask, names one slice of the target. */
struct index_put {
    enum dtype dtype;
    enum put_mode mode;
    struct view target_slice, value_slice; /* of one shape */
    struct view value_steps;               /* where each position's value slice starts */
    int axis_count;                        /* 0 selects the mask */
    struct axis axes[MAX_RANK];            /* with indices of the shape of `value_steps` */
    struct bounds offsets;                 /* no slice starts outside these byte offsets */
    struct view mask, mask_steps;          /* where each entry's target slice starts */
    int64_t scratch_budget;                /* bytes */
};

enum { PUT_DONE = -1, PUT_OUT_OF_MEMORY = -2 };

/* Returns one of the above, or a position whose slice was given different values. */
int64_t index_put(const struct index_put *job, int threads);

/* Dense elements of FLOAT16 or BF16, to FLOAT or from it. A NaN may lose its payload. */
void convert_halves(enum dtype from, enum dtype to, const char *in, int64_t count, char *out);

enum arithmetic { SUM, DIFFERENCE, PRODUCT, QUOTIENT };

/* Dense elements of FLOAT16 or BF16. Here the output may be one of the inputs. */
struct combination {
    enum arithmetic how;
    enum dtype dtype;
    const char *left, *right;
    char *out;
    int64_t count;
};

/* Computes in FLOAT, and rounds once. Any NaN becomes the positive quiet one. */
void combine_halves(const struct combination *job, int threads);

/* Dense elements of 16 bits, each of which is a position in the table. `out` may be `in`. */
struct lookup {
    const char *table, *in;
    char *out;
    int64_t count;
};

void look_up_halves(const struct lookup *job, int threads);

/* Dense FLOAT, where `out` may be an input. Any NaN becomes the positive quiet one. A gate is
   in / (1 + e^exponents), and null exponents stand for -in. */
void gate_floats(const char *in, const char *exponents, int64_t count, char *out);
void softmax_rows(const char *in, int64_t rows, int64_t length, char *out);

/* Matrices of `depth` by `columns`. A line is a row or a column, whose elements are dense within
   each strip of 2^`strip_shift`. FRACTAL_NZ has many strips, and a plain matrix one. */
struct weight {
    enum dtype dtype; /* FLOAT, FLOAT16, BF16, INT8 or INT4 */
    int64_t depth, columns;
    bool lines_are_columns;
    int64_t line_step, strip_step; /* bytes */
    int strip_shift;
    struct view batch; /* where each matrix starts */
};

/* FLOAT numbers, one for each column and each group of a weight's rows. Steps are in bytes. */
struct factors {
    const char *data;
    int64_t group_step, column_step;
};

/* Lines and strips hold whole chunks. So many products of INT8 are exact in a chunk of FLOAT. */
enum { CHUNK = 16, GROUP_STEP = 32, EXACT_DEPTH = 16384 };

/* `left` and `out` are dense FLOAT, with a matrix for each of the weight's batch. */
struct thin_product {
    const struct weight *weight;
    const char *left, *right;
    char *out;
    int64_t rows;
    int64_t group;                  /* a multiple of GROUP_STEP, or the depth */
    struct factors scales, offsets; /* an integer weight stands for (weight + offset) * scale */
    bool is_exact;                  /* `left` holds INT8 values, and `out` is INT32 */
};

/* Its time grows with the rows, so it suits only a few. Any NaN becomes the positive quiet one. */
void thin_product(const struct thin_product *job, int threads);

/* Whether this CPU has a fused multiply-add. If not, NumPy is faster than the kernels that use it. */
bool has_fast_products(void);

enum { PANEL_BYTES = 262144, LONGEST_LINE = 134217727 };

/* Many rows of BF16 or INT8 times a weight of that dtype. A row is a whole number of 4-byte words,
   and lines are at most LONGEST_LINE bytes apart. `left` is dense, and so is `out`, which is FLOAT
   or INT32. Both have a matrix for each of the weight's batch. */
struct wide_product {
    const struct weight *weight;
    const char *left, *right;
    char *out;
    int64_t rows;
    char *scratch; /* PANEL_BYTES for each thread, and once more */
};

/* Only some CPUs have it. It returns false, with `out` undefined, if it met tiny BF16 numbers. */
bool has_wide_product(enum dtype dtype);
bool wide_product(const struct wide_product *job, int threads);

/* For tests. Choice 0 is the portable one, and the last is the default. Returns the name of the
   instruction set now in use, or null, with no change, if this CPU has no such choice. */
const char *use_instruction_set(int choice);
