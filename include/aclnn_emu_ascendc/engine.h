/* Private: all that a kernel knows of the emulator. The Ascend C headers describe each call in one
 * of these records, and the engine in csrc/ascendc checks it and carries it out. */
#ifndef ACLNN_EMU_ASCENDC_ENGINE_H
#define ACLNN_EMU_ASCENDC_ENGINE_H

#include <stdint.h>

/* Kernels are linked into programs, which outlive a release: records only ever grow at the end. */

/* The values are those of aclDataType. */
enum ac_type {
    AC_OPAQUE = -1, AC_F32 = 0, AC_F16 = 1, AC_I8 = 2, AC_I32 = 3, AC_U8 = 4, AC_I16 = 6,
    AC_U16 = 7, AC_U32 = 8, AC_I64 = 9, AC_U64 = 10, AC_F64 = 11, AC_BF16 = 27, AC_I4 = 29
};

enum ac_operation {
    /* These keep every bit, whatever the type. */
    AC_MOVE, AC_SELECT, AC_AND, AC_OR, AC_NOT,
    /* Arithmetic, element by element. */
    AC_ADD = 16, AC_SUB, AC_MUL, AC_DIV, AC_MAX, AC_MIN, AC_MUL_ADD, AC_ABS, AC_RELU,
    AC_LEAKY_RELU, AC_SIGN, AC_POWER, AC_SHIFT_LEFT, AC_SHIFT_RIGHT, AC_PROGRESSION, AC_CAST,
    AC_COMPARE, AC_FMOD, AC_SIGMOID, AC_SILU, AC_RECIPROCAL, AC_RSQRT, AC_FRAC, AC_GELU, AC_SWISH,
    /* Functions of the C library. */
    AC_EXP = 64, AC_LN, AC_LOG2, AC_LOG10, AC_SQRT, AC_ERF, AC_ERFC, AC_LGAMMA, AC_FLOOR, AC_CEIL,
    AC_RINT, AC_TRUNC, AC_SIN, AC_COS, AC_TAN, AC_ASIN, AC_ACOS, AC_ATAN, AC_SINH, AC_COSH,
    AC_TANH, AC_ASINH, AC_ACOSH, AC_ATANH,
    /* Reductions. The mode is AC_ADD, AC_MAX or AC_MIN. */
    AC_REDUCE_ALL = 128, AC_REDUCE_REPEATS, AC_REDUCE_BLOCKS, AC_REDUCE_PAIRS,
    /* Rearrangements. */
    AC_GATHER = 160, AC_GATHER_MASK, AC_FILL_BLOCKS, AC_BROADCAST, AC_TRANSPOSE_BLOCKS,
    /* Pairs of a score and an index. */
    AC_SORT = 192, AC_MERGE,
    /* Functions of each row. */
    AC_SOFTMAX = 224, AC_MEAN
};

enum ac_rounding {
    AC_DEFAULT_ROUNDING,
    AC_TO_EVEN,
    AC_DOWN,
    AC_UP,
    AC_AWAY,
    AC_TO_ZERO,
    AC_TO_ODD
};
enum ac_comparison { AC_LT, AC_GT, AC_EQ, AC_LE, AC_GE, AC_NE };
enum ac_order { AC_VALUE_INDEX, AC_INDEX_VALUE, AC_ONLY_VALUE, AC_ONLY_INDEX };
enum ac_queue_step { AC_ALLOCATE, AC_ENQUEUE, AC_DEQUEUE, AC_FREE, AC_COUNT_QUEUED, AC_COUNT_FREE };
enum ac_filler { AC_FILL_NOTHING, AC_FILL_FIRST, AC_FILL_VALUE };
enum { AC_NO_BUFFER = 0, AC_BY_ADDRESS = -1, AC_BY_MASK = -1 };

/* A place in the unified buffer (UB), and the buffer that it was reached from. */
struct ac_local {
    int64_t offset;
    int32_t buffer;
};

/* A place in global memory (GM), and the allocation that it was reached from. */
struct ac_global {
    uint8_t *address;
    struct ac_region *region;
};

/* A tensor, or a scalar's bits. One with no width is absent. Strides count 32-byte blocks. */
struct ac_operand {
    int32_t type, width; /* in bits */
    int32_t is_scalar;
    uint64_t scalar;
    struct ac_local at;
    int64_t block_stride, repeat_stride;
};

/* It covers `count` elements, or if that is AC_BY_MASK, what the core's mask and `repeats` say. */
struct ac_vector {
    const char *name;
    int32_t operation, mode;
    int64_t count, repeats;
    struct ac_operand dst, src[3];
    int64_t options[4];     /* as the operation defines them */
    const uint64_t *blocks; /* addresses: a transposition's 16 targets and 16 sources; 4 to merge */
};

/* One end of a copy. The pitch runs from a row's start to the next one's, in bytes. */
struct ac_side {
    int32_t is_global;
    struct ac_global global;
    struct ac_local local;
    int64_t pitch;
};

struct ac_copy {
    const char *name;
    struct ac_side dst, src;
    int64_t rows, length;
    int64_t dropped;     /* bytes that were asked for, and that rounding took from the length */
    int64_t left, right; /* bytes of padding around a row in UB */
    int32_t filler, element_size;
    uint64_t value;
};

/* The state of one core that a kernel reads and sets directly. */
struct ac_registers {
    int64_t block_index, block_count, ub_size;
    uint8_t *ub, *system_workspace, *user_workspace;
    void *pipe;
    uint64_t mask[2];
    int32_t mask_is_count;
    int32_t atomic_operation, atomic_type; /* AC_MOVE for plain writes */
    float dequantization_scale;
    uint64_t reduced_value, reduced_index; /* of the last reduction, as bits */
    uint64_t gathered;                     /* how many elements the last GatherMask kept */
    volatile int32_t is_in_library;        /* so the time limit must wait */
    uint16_t merged[4];                    /* how many pairs the last MrgSort took from each list */
    int64_t cycles;
};

struct ac_engine {
    struct ac_registers *core;
    void (*vector)(const struct ac_vector *call);
    void (*copy)(const struct ac_copy *call);

    struct ac_global (*locate)(const void *address);
    void (*read)(const char *name, struct ac_global from, void *to, int64_t size);
    void (*write)(const char *name, struct ac_global to, const void *from, int64_t size);
    /* For a pointer or reference that the kernel will use unseen. */
    uint8_t *(*expose)(struct ac_global at);
    uint8_t *(*element)(const char *name, struct ac_local at, int64_t size, int is_written);

    /* Returns the first of `count` buffers, which names the queue too. A TBuf has depth -1. */
    int32_t (*add_buffers)(int64_t offset, int64_t size, int32_t count, int32_t depth);
    /* Returns a buffer or a count. `caller` is the place to name if the buffer is never freed. */
    int32_t (*queue)(int step, int32_t queue, int32_t buffer, void *caller);
    int64_t (*buffer_offset)(int32_t buffer);

    void (*barrier)(int64_t cores);
    void (*trap)(const char *name, const char *reason);
};

typedef void (*ac_entry)(const struct ac_engine *engine, void *arguments);

/* A kernel in a binary that the program loads. */
struct ac_kernel {
    ac_entry entry;
    uint64_t parameter_count;
    const struct ac_parameter {
        uint64_t size, alignment, is_pointer;
    } *parameters;
};

#endif
