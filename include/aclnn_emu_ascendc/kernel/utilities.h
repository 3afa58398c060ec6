/* Scalar helpers and type traits. */
#pragma once

#include "arithmetic.h"

namespace AscendC {

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b ? (a + b - 1) / b : 0; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }

template <class T> constexpr float ToFloat(const T &value) { return static_cast<float>(value); }
constexpr bfloat16_t ToBfloat16(float value) { return value; }

/* A float becomes a half by rounding to odd, or else an integer. */
template <class From, class To, RoundMode mode> To ScalarCast(From value)
{
    if constexpr (std::is_integral_v<To>) {
        double whole = mode == RoundMode::CAST_FLOOR   ? std::floor(value)
                       : mode == RoundMode::CAST_CEIL  ? std::ceil(value)
                       : mode == RoundMode::CAST_ROUND ? std::round(value)
                       : mode == RoundMode::CAST_TRUNC ? std::trunc(value)
                                                       : std::rint(value);
        return whole != whole ? 0 : std::fmin(std::fmax(whole, INT32_MIN), INT32_MAX);
    } else {
        To near = value;
        if constexpr (mode == RoundMode::CAST_ODD && sizeof(To) == 2) {
            float error = std::fabs(value) - std::fabs(near);
            near.bits += near.bits % 2 ? 0 : (error > 0) - (error < 0);
        }
        return near;
    }
}

/* Time is not modelled. Each call is a microsecond after the last, so that a timed loop ends. */
inline int64_t GetSystemCycle() { return emu::Core().cycles += 50; }

inline void InitSocState()
{
    emu::Core().atomic_operation = AC_MOVE;
    SetMaskNorm();
    ResetMask();
}

template <class From, class To = uint64_t> To GetScalarBitcodeValue(From value)
{
    return emu::FromBits<To>(emu::BitsOf(value));
}

template <class A, class B> using IsSameType = std::is_same<A, B>;
template <bool condition, class A, class B> using Conditional = std::conditional<condition, A, B>;
template <class T, class... Types> constexpr bool SupportType()
{
    return (std::is_same_v<T, Types> || ...);
}

namespace Std {

using std::conditional, std::conditional_t, std::enable_if, std::enable_if_t, std::false_type,
    std::integral_constant, std::is_floating_point, std::is_floating_point_v, std::is_integral,
    std::is_integral_v, std::is_same, std::is_same_v, std::true_type;

template <class T, class U> constexpr T min(T a, U b) { return a < b ? a : b; }
template <class T, class U> constexpr T max(T a, U b) { return a > b ? a : b; }

}  // namespace Std
}  // namespace AscendC

/* The vendor's compiler has these built in. A kernel's own functions of these names are preferred.
 */
template <class T, class... None>
constexpr std::enable_if_t<std::is_signed_v<T>, T> abs(T a, None...)
{
    return a <= 0 ? 0 - a : a;
}
template <class T, class U, class... None> constexpr auto min(T a, U b, None...)
{
    return a < b ? a : b;
}
template <class T, class U, class... None> constexpr auto max(T a, U b, None...)
{
    return a > b ? a : b;
}
