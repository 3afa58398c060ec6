/* The element types that C++ lacks, and the code of every type for the engine. */
#pragma once

#include "language.h"

namespace aclnn_emu_ascendc {

/* A float of 16 bits. It computes as a float does, and is rounded when it is made. */
template <int Fraction> class Narrow {
public:
    static constexpr int BIAS = (1 << (14 - Fraction)) - 1, INFINITE = (2 * BIAS + 1) << Fraction;
    uint16_t bits;

    Narrow() = default;
    template <class T, class = decltype(static_cast<double>(std::declval<T>()))>
    constexpr Narrow(T value) : bits(Encode(static_cast<double>(value))) {}

    static constexpr Narrow FromBits(int bits)
    {
        Narrow made{};
        made.bits = static_cast<uint16_t>(bits);
        return made;
    }

    constexpr operator float() const
    {
        uint32_t sign = (bits & 0x8000u) << 16, rest = (bits & 0x7FFFu) << (23 - Fraction);
        if ((bits & INFINITE) == INFINITE) {
            return __builtin_bit_cast(float, sign | rest | 0x7F800000u);
        }
        return __builtin_bit_cast(float, sign | rest) *
               __builtin_bit_cast(float, (254 - BIAS) << 23);
    }

    constexpr Narrow operator-() const { return FromBits(bits ^ 0x8000); }
    constexpr Narrow &operator+=(float other) { return *this = float(*this) + other; }
    constexpr Narrow &operator-=(float other) { return *this = float(*this) - other; }
    constexpr Narrow &operator*=(float other) { return *this = float(*this) * other; }
    constexpr Narrow &operator/=(float other) { return *this = float(*this) / other; }

private:
    /* To the nearest, and ties to even. */
    static constexpr uint16_t Encode(double value)
    {
        uint64_t raw = __builtin_bit_cast(uint64_t, value), one = 1;
        int sign = raw >> 48 & 0x8000, exponent = int(raw >> 52 & 0x7FF) - 1023 + BIAS;
        int shift = 52 - Fraction + (exponent < 1 ? 1 - exponent : 0);
        if (value != value || shift > 53) {
            return value != value ? 0x7FFF : sign;
        }
        uint64_t digits = (raw & ((one << 52) - 1)) | one << 52;
        uint64_t size = (digits + (one << (shift - 1)) - 1 + (digits >> shift & 1)) >> shift;
        size += exponent < 1 ? 0 : uint64_t(exponent - 1) << Fraction;
        return sign | (size < INFINITE ? size : INFINITE);
    }
};

template <int F> constexpr Narrow<F> operator+(Narrow<F> a, Narrow<F> b) { return a += b; }
template <int F> constexpr Narrow<F> operator-(Narrow<F> a, Narrow<F> b) { return a -= b; }
template <int F> constexpr Narrow<F> operator*(Narrow<F> a, Narrow<F> b) { return a *= b; }
template <int F> constexpr Narrow<F> operator/(Narrow<F> a, Narrow<F> b) { return a /= b; }

}  // namespace aclnn_emu_ascendc

template <int F> struct std::numeric_limits<aclnn_emu_ascendc::Narrow<F>> : numeric_limits<float> {
    using Type = aclnn_emu_ascendc::Narrow<F>;
    static constexpr int digits = F + 1;
    static constexpr Type min() { return Type::FromBits(1 << F); }
    static constexpr Type max() { return Type::FromBits(Type::INFINITE - 1); }
    static constexpr Type lowest() { return -max(); }
    static constexpr Type epsilon() { return 1.0 / (1 << F); }
    static constexpr Type infinity() { return Type::FromBits(Type::INFINITE); }
    static constexpr Type quiet_NaN() { return Type::FromBits(0x7FFF); }
};

using half = aclnn_emu_ascendc::Narrow<10>;
using bfloat16_t = aclnn_emu_ascendc::Narrow<7>;
using float16_t = half;
using float32_t = float;
#define __bf16 bfloat16_t

/* These can only be moved, except that Cast takes int4b_t. */
struct int4b_t { uint8_t pair; };
struct hifloat8_t { uint8_t bits; };
struct fp8_e4m3fn_t { uint8_t bits; };
struct fp8_e5m2_t { uint8_t bits; };
struct fp8_e8m0_t { uint8_t bits; };
struct complex32 { half real, imag; };
struct complex64 { float real, imag; };

namespace aclnn_emu_ascendc {

template <class T> constexpr int WIDTH = std::is_same_v<T, int4b_t> ? 4 : 8 * sizeof(T);

template <class T> constexpr ac_type TypeOf()
{
    constexpr ac_type SIGNED[] = {AC_I8, AC_I16, AC_I32, AC_OPAQUE, AC_I64};
    constexpr ac_type UNSIGNED[] = {AC_U8, AC_U16, AC_U32, AC_OPAQUE, AC_U64};
    if constexpr (std::is_integral_v<T>) {
        return (std::is_signed_v<T> ? SIGNED : UNSIGNED)[sizeof(T) / 2];
    }
    return std::is_same_v<T, float>        ? AC_F32
           : std::is_same_v<T, half>       ? AC_F16
           : std::is_same_v<T, bfloat16_t> ? AC_BF16
           : std::is_same_v<T, double>     ? AC_F64
           : std::is_same_v<T, int4b_t>    ? AC_I4
                                           : AC_OPAQUE;
}

template <class T> constexpr ac_type TYPE = TypeOf<T>();

template <class T> uint64_t BitsOf(const T &value)
{
    uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value < sizeof bits ? sizeof value : sizeof bits);
    return bits;
}

template <class T> T FromBits(uint64_t bits)
{
    T value;
    std::memcpy(static_cast<void *>(&value), &bits, sizeof value);
    return value;
}

}  // namespace aclnn_emu_ascendc

namespace AscendC {
using ::bfloat16_t, ::half, ::int4b_t;
}
