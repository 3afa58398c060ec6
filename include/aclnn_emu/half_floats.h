/* Private: the two 16-bit float formats, for aclnn/opdev/fp16_t.h and bfloat16.h. */
#ifndef ACLNN_EMU_HALF_FLOATS_H
#define ACLNN_EMU_HALF_FLOATS_H

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace aclnn_emu_private {

template <class T>
using if_number = typename std::enable_if<std::is_arithmetic<T>::value, int>::type;

/* A sign, then 15 - FRACTION bits of exponent, then the fraction. Rounds to nearest, ties to even. */
template <int FRACTION>
struct HalfFloat {
    enum { SIGN = 0x8000, ONE = 1 << FRACTION, INFINITE = SIGN - ONE, BIAS = INFINITE / ONE / 2 };

    static uint16_t encode(double number)
    {
        int sign = std::signbit(number) ? SIGN : 0;
        if (!std::isfinite(number)) {
            return static_cast<uint16_t>(sign | INFINITE | (std::isnan(number) ? ONE / 2 : 0));
        }
        int exponent = number == 0 ? -BIAS : std::ilogb(number);
        exponent = exponent < 1 - BIAS ? 1 - BIAS : exponent;
        /* The leading one, and a carry out of the fraction, both add to the exponent's field. */
        double steps = nearest(std::ldexp(std::fabs(number), FRACTION - exponent));
        int bits = (exponent + BIAS - 1) * ONE + static_cast<int>(steps);
        return static_cast<uint16_t>(sign | (bits < INFINITE ? bits : static_cast<int>(INFINITE)));
    }

    static float decode(uint16_t bits)
    {
        int field = (bits & INFINITE) / ONE, fraction = bits % ONE;
        float size = (bits & INFINITE) == INFINITE ? (fraction ? NAN : INFINITY)
                     : field ? std::ldexp(static_cast<float>(ONE + fraction), field - BIAS - FRACTION)
                             : std::ldexp(static_cast<float>(fraction), 1 - BIAS - FRACTION);
        return bits & SIGN ? -size : size;
    }

    /* Whatever rounding mode the program has set. */
    static double nearest(double number) { return number - std::remainder(number, 1.0); }
};

} // namespace aclnn_emu_private

#endif
