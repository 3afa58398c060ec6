/* Private: the signed 8-bit floats, for aclnn/opdev/float8_e4m3fn.h and float8_e5m2.h. */
#ifndef ACLNN_EMU_BYTE_FLOATS_H
#define ACLNN_EMU_BYTE_FLOATS_H

#include <cmath>
#include <cstdint>

namespace aclnn_emu_private {

/* HIGHEST is the code of the largest finite value, and HUGE_CODE what anything too large becomes. */
template <int FRACTION, int HIGHEST, int HUGE_CODE>
struct ByteFloat {
    struct FromBitsTag {};
    uint8_t value;

    static constexpr FromBitsTag FromBits() { return FromBitsTag(); }
    static constexpr ByteFloat Highest() { return {HIGHEST, FromBits()}; }
    static constexpr ByteFloat Lowest() { return {SIGN | HIGHEST, FromBits()}; }
    static constexpr ByteFloat Epsilon() { return {(BIAS - FRACTION) * ONE, FromBits()}; }
    static constexpr ByteFloat MinPositiveNormal() { return {ONE, FromBits()}; }
    constexpr ByteFloat() : value(0) {}
    constexpr ByteFloat(uint8_t bits, FromBitsTag) : value(bits) {}

    /* To nearest, ties to even. As in opbase's float8_e4m3fn.cpp, a subnormal is then cut towards
     * zero, and all of the top exponent counts as too large. */
    ByteFloat(float number) : value(std::isnan(number) ? SIGN - 1 : HUGE_CODE)
    {
        if (std::isfinite(number)) {
            int exponent;
            double steps = std::frexp(std::fabs(static_cast<double>(number)), &exponent) * 2 * ONE;
            steps -= std::remainder(steps, 1.0);
            int field = number == 0 ? 0 : exponent - 1 + BIAS;
            double bits = field > 0 ? (field - 1) * ONE + steps : std::ldexp(steps, field - 1);
            value = bits < SIGN - ONE ? static_cast<uint8_t>(bits) : value;
        }
        if (std::signbit(number) && !std::isnan(number)) {
            value |= SIGN;
        }
    }

    operator float() const
    {
        int field = value % SIGN / ONE, fraction = value % ONE;
        float size = IsNaN()   ? NAN
                     : IsInf() ? INFINITY
                     : field   ? std::ldexp(static_cast<float>(ONE + fraction), field - BIAS - FRACTION)
                               : std::ldexp(static_cast<float>(fraction), 1 - BIAS - FRACTION);
        return value & SIGN ? -size : size;
    }
    operator double() const { return static_cast<double>(static_cast<float>(*this)); }
    bool IsZero() const { return value % SIGN == 0; }
    bool IsNaN() const { return value % SIGN > HUGE_CODE; }
    bool IsInf() const { return value % SIGN > HIGHEST && !IsNaN(); }

private:
    static constexpr int SIGN = 0x80, ONE = 1 << FRACTION, BIAS = SIGN / ONE / 2 - 1;
};

} // namespace aclnn_emu_private

#endif
