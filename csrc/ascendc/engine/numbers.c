/* Converts between the element types and the doubles and 64-bit integers that we compute in. */
#include "internal.h"

#include <math.h>

bool is_real(int type)
{
    return type == AC_F32 || type == AC_F16 || type == AC_BF16 || type == AC_F64;
}

int width_of(int type)
{
    switch (type) {
    case AC_I4: return 4;
    case AC_I8: case AC_U8: return 8;
    case AC_F16: case AC_BF16: case AC_I16: case AC_U16: return 16;
    case AC_F32: case AC_I32: case AC_U32: return 32;
    default: return 64;
    }
}

int unsigned_type(int width)
{
    return width == 8 ? AC_U8 : width == 16 ? AC_U16 : width == 32 ? AC_U32 : AC_U64;
}

union single {
    float value;
    uint32_t bits;
};

static inline float from_half(uint16_t half)
{
    union single result = {.bits = (half & 0x7FFFu) << 13};
    result.value *= 0x1p112f;
    result.bits |= ((half & 0x7C00) == 0x7C00 ? 0x7F800000u : 0) | (half & 0x8000u) << 16;
    return result.value;
}

static inline uint16_t to_half(float value)
{
    uint32_t bits = (union single){value}.bits, size = bits & 0x7FFFFFFF;
    /* Adding a half leaves the digits of a subnormal result, rounded, in the lowest bits. */
    uint32_t subnormal = (union single){fabsf(value) + 0.5f}.bits & 0x7FF;
    uint32_t normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
    uint32_t finite = size < 0x38800000 ? subnormal : MIN(normal, 0x7C00);
    return (size > 0x7F800000 ? 0x7FFF : finite) | (bits >> 16 & 0x8000);
}

static inline float from_bfloat(uint16_t bfloat)
{
    return (union single){.bits = (uint32_t)bfloat << 16}.value;
}

static inline uint16_t to_bfloat(float value)
{
    uint32_t bits = (union single){value}.bits;
    return value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* Each type: its code, how it is stored, its lanes, and the ways in and out of them. */
#define TYPES(X) \
    X(AC_F32, float, real, , ) X(AC_F64, double, real, , ) \
    X(AC_F16, uint16_t, real, from_half, to_half) \
    X(AC_BF16, uint16_t, real, from_bfloat, to_bfloat) \
    X(AC_I8, int8_t, integer, , ) X(AC_U8, uint8_t, integer, , ) \
    X(AC_I16, int16_t, integer, , ) X(AC_U16, uint16_t, integer, , ) \
    X(AC_I32, int32_t, integer, , ) X(AC_U32, uint32_t, integer, , ) \
    X(AC_I64, int64_t, integer, , ) X(AC_U64, uint64_t, integer, , )

#define WIDEN(code, Stored, field, in, out) \
    case code: \
        for (int i = 0; i < count; ++i) { \
            Stored element; \
            memcpy(&element, (const uint8_t *)bytes + i * sizeof element, sizeof element); \
            lanes->field[i] = in(element); \
        } \
        break;

void widen(int type, const void *restrict bytes, union lanes *restrict lanes, int count)
{
    switch (type) {
        TYPES(WIDEN)
    case AC_I4:
        for (int i = 0; i < count; ++i) {
            lanes->integer[i] = ((((const uint8_t *)bytes)[i / 2] >> i % 2 * 4 & 15) ^ 8) - 8;
        }
    }
}

#define NARROW(code, Stored, field, in, out) \
    case code: \
        for (int i = 0; i < count; ++i) { \
            Stored element = out(lanes->field[i]); \
            memcpy((uint8_t *)bytes + i * sizeof element, &element, sizeof element); \
        } \
        break;

void narrow(int type, const union lanes *restrict lanes, void *restrict bytes, int count)
{
    switch (type) {
        TYPES(NARROW)
    case AC_I4:
        for (int i = 0; i < count; ++i) {
            uint8_t *pair = (uint8_t *)bytes + i / 2;
            *pair = (*pair & 0xF0 >> i % 2 * 4) | (lanes->integer[i] & 15) << i % 2 * 4;
        }
    }
}

double rounded(int type, double value)
{
    switch (type) {
    case AC_F32: return (float)value;
    case AC_F16: return from_half(to_half(value));
    case AC_BF16: return from_bfloat(to_bfloat(value));
    default: return value;
    }
}

/* A long double holds every 64-bit integer, so nothing is rounded twice. */
static long double whole(long double value, int rounding)
{
    switch (rounding) {
    case AC_DOWN: return floorl(value);
    case AC_UP: return ceill(value);
    case AC_AWAY: return roundl(value);
    case AC_TO_ZERO: return truncl(value);
    case AC_TO_ODD: return fmodl(floorl(value), 2) != 0 ? floorl(value) : ceill(value);
    default: return rintl(value);
    }
}

static double to_real(int type, long double value, int rounding)
{
    int digits = type == AC_F16 ? 11 : type == AC_BF16 ? 8 : type == AC_F32 ? 24 : 53;
    int top = type == AC_F16 ? 15 : type == AC_F64 ? 1023 : 127;
    if (value == 0 || !isfinite(value)) {
        return value;
    }
    int unit = MAX(ilogbl(value), 1 - top) - digits + 1;
    long double result = ldexpl(whole(ldexpl(value, -unit), rounding), unit);
    if (result == 0 || ilogbl(result) <= top) {
        return result;
    }
    bool stays_finite = rounding == AC_TO_ZERO || rounding == AC_TO_ODD ||
                        rounding == (value > 0 ? AC_DOWN : AC_UP);
    return copysign(stays_finite ? ldexp(2 - ldexp(1, 1 - digits), top) : INFINITY, value);
}

static int64_t saturated(int type, long double value)
{
    bool is_signed = type != unsigned_type(width_of(type));
    uint64_t highest = UINT64_MAX >> (64 - width_of(type) + is_signed);
    int64_t lowest = is_signed ? -(int64_t)highest - 1 : 0;
    if (value != value || value <= lowest) {
        return value != value ? 0 : lowest;
    }
    return value >= highest ? (int64_t)highest
           : value < 0      ? (int64_t)value
                            : (int64_t)(uint64_t)value;
}

void convert(int to, int from, int rounding, union lanes *lanes, int count)
{
    bool is_to_even = rounding <= AC_TO_EVEN, is_widening = width_of(to) > width_of(from);
    if (is_real(to) && is_real(from) && to != from && from != AC_F64 &&
        (is_to_even || is_widening)) {
        return; /* storing the lanes rounds them so */
    }
    for (int i = 0; i < count; ++i) {
        long double value = is_real(from)    ? lanes->real[i]
                            : from == AC_U64 ? (long double)(uint64_t)lanes->integer[i]
                                             : (long double)lanes->integer[i];
        if (from == AC_I32 && to == AC_F16) {
            value *= core->registers.dequantization_scale;
        }
        if (!is_real(to)) {
            lanes->integer[i] = saturated(to, whole(value, rounding));
        } else if (to != from) {
            lanes->real[i] = to_real(to, value, rounding);
        } else if (rounding != AC_DEFAULT_ROUNDING) {
            lanes->real[i] = whole(value, rounding);
        }
    }
}
