/* What the engine's files share. */
#ifndef ACLNN_EMU_ASCENDC_INTERNAL_H
#define ACLNN_EMU_ASCENDC_INTERNAL_H

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>
#include <ucontext.h>

#include "engine.h"
#include "launch.h"

enum { BLOCK = 32, REPEAT = 256, MAX_UB = 256 << 10 };
/* Stands for bytes that nothing wrote. As a float of any width it is finite and large. */
enum { JUNK = 0x5A };

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(size, unit) (((size) + (unit) - 1) / (unit) * (unit))

/* cores.c */
struct core {
    struct ac_registers registers;
    enum { IDLE, READY, WAITING } state;
    ucontext_t context;
    uint8_t *stack, *ub;
    int64_t awaited; /* how many cores its barrier needs */
    struct ac_finding at_barrier;
    struct buffer *buffers;
    int32_t buffer_count, buffer_room;
    const uint8_t *watched; /* an address that it may be polling */
    int64_t reads, polls;
    const uint8_t *heard_from, *heard_to; /* what it last read of another core's writes */
};
extern struct ac_launch *launch;
extern struct core *core;
void give_way(void);
void ask_for_region(const void *address);
_Noreturn void stop(enum ac_outcome outcome);

/* guard.c: returns what `run` does, or AC_FAILED after a crash or at the time limit. */
int guarded(int (*run)(void));

/* findings.c. `fail` also ends the launch. */
#define PRINTS(at) __attribute__((format(printf, at, at + 1)))
void trace(struct ac_finding *finding);
void record(const struct ac_finding *finding);
PRINTS(4) void report(const char *rule, const char *call, struct ac_region *, const char *, ...);
PRINTS(3) _Noreturn void fail(const char *rule, const char *call, const char *format, ...);

/* marks.c */
void mark(struct ac_marks *marks, int64_t size, int64_t start, int64_t end);
void unmark_all(struct ac_marks *marks);
void move_marks(struct ac_marks *to, struct ac_marks *from, int64_t size);
/* The first byte from `start` on whose mark is as wanted, or `end`. */
int64_t find_mark(const struct ac_marks *marks, bool wanted, int64_t start, int64_t end);

/* global_memory.c */
struct ac_global locate(const void *address);
uint8_t *expose(struct ac_global at);
void read_global(const char *name, struct ac_global from, void *to, int64_t size);
void write_global(const char *name, struct ac_global to, const void *from, int64_t size);
void accumulate_global(const char *name, struct ac_global to, const uint8_t *from, int64_t size);
void end_turn(void);
void order_all_writes(void);

/* buffers.c */
uint8_t *local_bytes(const char *name, struct ac_local at, int64_t size, int is_written);
void require_aligned(const char *name, struct ac_local at, int64_t alignment);
int32_t add_buffers(int64_t offset, int64_t size, int32_t count, int32_t depth);
int32_t step_queue(int step, int32_t queue, int32_t buffer, void *caller);
int64_t buffer_offset(int32_t buffer);
void report_leaks(void);

static inline struct ac_local moved(struct ac_local at, int64_t bytes)
{
    at.offset += bytes;
    return at;
}

/* numbers.c: one repeat's elements, widened. */
union lanes {
    double real[REPEAT];
    int64_t integer[REPEAT];
};
bool is_real(int type);
int width_of(int type);
int unsigned_type(int width);
void widen(int type, const void *bytes, union lanes *lanes, int count);
void narrow(int type, const union lanes *lanes, void *bytes, int count);
double rounded(int type, double value);
void convert(int to, int from, int rounding, union lanes *lanes, int count);

/* repeats.c: walks a vector call one repeat at a time. */
struct pass {
    const struct ac_vector *call;
    int64_t total; /* elements, or AC_BY_MASK */
    int64_t index;
    int full, count; /* lanes in a whole repeat, and up to the last one selected in this one */
    bool has_holes;
};
struct pass first_pass(const struct ac_vector *call, int width);
bool next_pass(struct pass *pass);
bool is_selected(const struct pass *pass, int lane);
void load(const struct pass *pass, const struct ac_operand *from, int type, union lanes *lanes);
void store(const struct pass *pass, const struct ac_operand *to, int type, const union lanes *);

/* arithmetic.c: the result replaces the first of three operands. */
void compute(const struct ac_vector *call, int type, union lanes *operands, int count);

/* limits.c */
void check_vector_limits(const struct ac_vector *call);
void check_copy_limits(const struct ac_copy *call);

void copy(const struct ac_copy *call);
void elementwise(const struct ac_vector *call);
void reduce(const struct ac_vector *call);
void rearrange(const struct ac_vector *call);
void sort_pairs(const struct ac_vector *call);
void compute_rows(const struct ac_vector *call);

#endif
