/* For any CPU, and the reference that the other instruction sets must match bit for bit. */
#include <math.h>

#define LANES 4
#include "../loops/types.h"

INLINE void multiply_wide(u32v a, uint32_t b, u32v *high, u32v *low)
{
    u32v upper = {0};
    for (int i = 0; i < LANES; i++)
        upper[i] = (uint32_t)((uint64_t)a[i] * b >> 32);
    *high = upper;
    *low = a * b;
}

INLINE f32v fused_multiply_add(f32v a, f32v b, f32v c)
{
    for (int i = 0; i < LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

INLINE f32v lesser(f32v a, f32v b) { return (f32v)choose(a < b, (u32v)a, (u32v)b); }
INLINE f32v greater(f32v a, f32v b) { return (f32v)choose(a > b, (u32v)a, (u32v)b); }
INLINE f32v from_unsigned(u32v x) { return __builtin_convertvector(x, f32v); }
INLINE u32v widen(u16v x) { return __builtin_convertvector(x, u32v); }
INLINE u16v narrow(u32v x) { return __builtin_convertvector(x, u16v); }
INLINE u32v spread_words(const void *in) { return splat_bits(LOAD(uint16_t, in)); }

INLINE i32v widen_bytes(const void *in)
{
    const int8_t *bytes = in;
    return (i32v){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE f32v from_float16(u16v bits)
{
    u32v x = widen(bits) & 0x7FFF, sign = widen(bits) >> 15 << 31;
    u32v subnormal = (u32v)(__builtin_convertvector((i32v)x, f32v) * 0x1p-24f);
    u32v normal = (x << 13) + choose(x >= 0x7C00, splat_bits(224 << 23), splat_bits(112 << 23));
    return (f32v)(choose(x < 0x400, subnormal, normal) | sign);
}

INLINE u16v to_float16(f32v value)
{
    u32v x = (u32v)value << 1 >> 1, sign = (u32v)value >> 31 << 15;
    /* Floats near one half are one subnormal step apart, so the addition does the rounding. */
    u32v subnormal = (u32v)((f32v)x + 0.5f) - (u32v)splat(0.5f);
    u32v normal = (x - (112 << 23) + 0xFFF + ((x >> 13) & 1)) >> 13;
    u32v finite = choose((f32v)x < 0x1p-14f, subnormal, normal);
    u32v special = choose(value == value, splat_bits(0x7C00), splat_bits(0x7E00));
    return narrow(choose((f32v)x < 0x1p16f, finite, special) | sign);
}

INLINE void store_low_bytes(void *out, u32v x)
{
    for (int i = 0; i < LANES; i++)
        ((uint8_t *)out)[i] = (uint8_t)x[i];
}

INLINE int store_kept(int64_t *out, i64v wanted, i64v x)
{
    out[0] = x[0];
    out[wanted[0] < 0] = x[1];
    return (wanted[0] < 0) + (wanted[1] < 0);
}

#include "../loops/all.h"

const struct loops portable_loops = LOOPS("portable");
