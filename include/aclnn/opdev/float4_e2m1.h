/* op::Float4E2M1, a FLOAT4_E2M1 number on the host, in the low half of a byte. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_FLOAT4_E2M1_H
#define ACLNN_EMU_ACLNN_OPDEV_FLOAT4_E2M1_H

#include <cmath>
#include <cstdint>

namespace op {

struct Float4E2M1 {
    struct FromBitsTag {};
    uint8_t value;

    static constexpr FromBitsTag FromBits() { return FromBitsTag(); }
    constexpr Float4E2M1() : value(0) {}
    constexpr Float4E2M1(uint8_t bits, FromBitsTag) : value(bits & 0xF) {}

    /* To nearest, ties to even, but later than halfway below 1 (opbase's float4_e2m1.cpp).
     * Anything too large, and NaN, becomes 6. */
    Float4E2M1(float number) : value(0)
    {
        const float steps[] = {0.4375f, 0.875f, 1.25f, 1.75f, 2.5f, 3.5f, 5.0f};
        const float size = std::isnan(number) ? 6.0f : std::fabs(number);
        while (value < 7 && (value == 0 || value % 2 ? size >= steps[value] : size > steps[value])) {
            ++value;
        }
        if (std::signbit(number) && !std::isnan(number)) {
            value |= 8;
        }
    }

    operator float() const
    {
        const float sizes[] = {0.0f, 0.5f, 1.0f, 1.5f, 2.0f, 3.0f, 4.0f, 6.0f};
        return value & 8 ? -sizes[value & 7] : sizes[value & 7];
    }
    operator double() const { return static_cast<double>(static_cast<float>(*this)); }
    bool IsZero() const { return (value & 7) == 0; }
};

} // namespace op

#endif
