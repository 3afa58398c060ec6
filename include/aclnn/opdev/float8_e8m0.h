/* op::Float8E8M0, a power of two on the host. Unlike the device, it reads the code 0 as zero. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E8M0_H
#define ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E8M0_H

#include <cmath>
#include <cstdint>
#include <cstring>

namespace op {

struct Float8E8M0 {
    struct FromBitsTag {};
    uint8_t value;

    static constexpr FromBitsTag FromBits() { return FromBitsTag(); }
    constexpr Float8E8M0() : value(0) {}
    constexpr Float8E8M0(uint8_t bits, FromBitsTag) : value(bits) {}

    /* To nearest, ties upwards. It saturates, and a negative number becomes NaN. */
    Float8E8M0(float number) : value(0xFF)
    {
        if (number >= 0) {
            uint32_t bits;
            std::memcpy(&bits, &number, sizeof bits);
            bits = ((bits & 0x7FFFFFFF) + (1 << 22)) >> 23;
            value = static_cast<uint8_t>(bits < 0xFF ? bits : 0xFE);
        }
    }

    operator float() const { return IsNaN() ? NAN : IsZero() ? 0 : std::ldexp(1.0f, value - 127); }
    operator double() const { return static_cast<double>(static_cast<float>(*this)); }
    bool IsZero() const { return value == 0; }
    bool IsNaN() const { return value == 0xFF; }
};

} // namespace op

#endif
