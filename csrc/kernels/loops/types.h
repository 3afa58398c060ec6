/* Vectors of LANES elements, on which C's operators work lane by lane.

   A file of isa/ defines LANES, includes this, defines the operations declared below, and then
   includes all.h. */
#include "../loops.h"

typedef float f32v __attribute__((vector_size(4 * LANES)));
typedef int32_t i32v __attribute__((vector_size(4 * LANES)));
typedef uint32_t u32v __attribute__((vector_size(4 * LANES)));
typedef int64_t i64v __attribute__((vector_size(4 * LANES))); /* half as many lanes */
typedef uint64_t u64v __attribute__((vector_size(4 * LANES)));
typedef uint16_t u16v __attribute__((vector_size(2 * LANES)));

INLINE void multiply_wide(u32v a, uint32_t b, u32v *high, u32v *low);
INLINE f32v fused_multiply_add(f32v a, f32v b, f32v c);
/* Neither operand is NaN. */
INLINE f32v lesser(f32v a, f32v b);
INLINE f32v greater(f32v a, f32v b);
INLINE f32v from_unsigned(u32v x);
INLINE f32v from_float16(u16v bits);
/* To nearest even. Of NaNs, only the positive quiet one must convert alike everywhere. */
INLINE u16v to_float16(f32v x);
INLINE u32v widen(u16v x);
INLINE i32v widen_bytes(const void *in);
/* Reads half a byte for each lane, and gives lane i the word that holds its half. */
INLINE u32v spread_words(const void *in);
/* Every lane fits. */
INLINE u16v narrow(u32v x);
INLINE void store_low_bytes(void *out, u32v x);
/* Packs and counts the lanes of `x` in which `wanted` is negative. May write a whole vector. */
INLINE int store_kept(int64_t *out, i64v wanted, i64v x);

/* `mask` is the result of a comparison. */
INLINE u32v choose(i32v mask, u32v yes, u32v no) { return ((u32v)mask & yes) | (~(u32v)mask & no); }
/* Subtracting zero keeps the sign of a zero, which adding would not. */
INLINE f32v splat(float x) { return x - (f32v){0}; }
INLINE u32v splat_bits(uint32_t x) { return x + (u32v){0}; }

INLINE u32v lane_numbers(void)
{
    static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return LOAD(u32v, numbers);
}

/* CPUs disagree on the bits of a NaN. */
INLINE f32v plain_nan(f32v x)
{
    return (f32v)choose(x == x, (u32v)x, (u32v)splat(__builtin_nanf("")));
}
