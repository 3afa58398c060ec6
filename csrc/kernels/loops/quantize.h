/* Scaling, and saturating conversion to the 8-bit types. A code is the low byte of its lane. */
#include "../hifloat8.h"

static void to_float(enum dtype dtype, const char *in, int64_t count, float *out)
{
    int size = float_size(dtype);
    FOR_EACH_VECTOR(count, {
        const char *from = in + at * size;
        f32v x = dtype == DT_INT32 ? __builtin_convertvector((i32v)load_words(from, 4, lanes), f32v)
                                   : load_floats(dtype, from, size, lanes);
        store_floats(DT_FLOAT, out + at, 4, lanes, x);
    });
}

INLINE f32v magnitude(f32v y, float limit)
{
    return lesser((f32v)((u32v)y << 1 >> 1), splat(limit));
}
INLINE u32v sign_bit(f32v y) { return (u32v)y >> 31 << 7; }

INLINE u32v int8_code(f32v y)
{
    /* Floats near this constant are one apart, so the addition rounds to an integer. */
    return (u32v)(lesser(greater(y, splat(-128)), splat(127)) + 0x1.8p23f);
}

INLINE u32v float8_code(f32v y, int mantissa_bits, int bias, float largest)
{
    f32v x = magnitude(y, largest);
    u32v normal = shift_rounding((u32v)x, 23 - mantissa_bits) - ((127u - bias) << mantissa_bits);
    /* As for INT8, with a constant near which floats are one subnormal step apart. */
    u32v subnormal = (u32v)(x + (f32v)splat_bits((151u - bias - mantissa_bits) << 23));
    return choose((i32v)x < (128 - bias) << 23, subnormal, normal) | sign_bit(y);
}

/* Not the code yet, but its place in `hifloat8_codes`. */
INLINE u32v hifloat8_key(f32v y)
{
    f32v x = greater(magnitude(y, HIFLOAT8_LARGEST), splat(HIFLOAT8_NEGLIGIBLE));
    u32v key = ((u32v)x >> HIFLOAT8_IGNORED_BITS) - (uint32_t)HIFLOAT8_FIRST_KEY;
    return key + ((u32v)y >> 31) * (uint32_t)HIFLOAT8_NEGATIVE;
}

INLINE u32v code_of(enum dtype dtype, f32v y)
{
    y = (f32v)((i32v)y & (y == y));
    switch (dtype) {
    case DT_FLOAT8_E4M3FN: return float8_code(y, 3, 7, 448);
    case DT_FLOAT8_E5M2: return float8_code(y, 2, 15, 57344);
    case DT_HIFLOAT8: return hifloat8_key(y);
    default: return int8_code(y);
    }
}

INLINE void quantize_as(enum dtype from, enum dtype to, bool multiplies, const char *in,
                        const float *scales, const float *zero_points, int64_t count, char *out)
{
    FOR_EACH_VECTOR(count, {
        __builtin_prefetch((const void *)((uintptr_t)in + 2 * at + 2048));
        f32v x = load_floats(from, in + 2 * at, 2, lanes);
        f32v scale = load_floats(DT_FLOAT, scales + at, 4, lanes);
        f32v scaled = multiplies ? x * scale : x / scale;
        u32v code = code_of(to, scaled + load_floats(DT_FLOAT, zero_points + at, 4, lanes));
        if (to == DT_HIFLOAT8)
            for (int64_t i = 0; i < lanes; i++)
                out[at + i] = (char)hifloat8_codes[code[i]];
        else if (lanes == LANES)
            store_low_bytes(out + at, code);
        else
            for (int64_t i = 0; i < lanes; i++)
                out[at + i] = (char)code[i];
    });
}

static void quantize(enum dtype from, enum dtype to, bool multiplies, const char *in,
                     const float *scales, const float *zero_points, int64_t count, char *out)
{
#define CASE(target)                                                                               \
    case target:                                                                                   \
        if (from == DT_BF16)                                                                       \
            quantize_as(DT_BF16, target, multiplies, in, scales, zero_points, count, out);         \
        else                                                                                       \
            quantize_as(DT_FLOAT16, target, multiplies, in, scales, zero_points, count, out);      \
        break
    switch (to) {
        CASE(DT_FLOAT8_E4M3FN);
        CASE(DT_FLOAT8_E5M2);
        CASE(DT_HIFLOAT8);
    default: CASE(DT_INT8);
    }
#undef CASE
}
