/* op::bfloat16, a BF16 number on the host. It computes as a float. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_BFLOAT16_H
#define ACLNN_EMU_ACLNN_OPDEV_BFLOAT16_H

#include <complex>
#include <ostream>

#include "fp16_t.h"

namespace op {

struct bfloat16 {
    struct from_bits_t {};
    uint16_t value;

    static constexpr from_bits_t from_bits() { return from_bits_t(); }
    constexpr bfloat16() : value(0) {}
    constexpr bfloat16(uint16_t bits, from_bits_t) : value(bits) {}
    template <class T, aclnn_emu_private::if_number<T> = 0>
    bfloat16(T number) : value(Format::encode(static_cast<double>(static_cast<float>(number))))
    {
    }
    bfloat16(const fp16_t &number) : bfloat16(number.toFloat()) {}
    static bfloat16 round_to_bfloat16(float number) { return number; }

    static constexpr bfloat16 epsilon() { return {0x3C00, from_bits()}; }
    static constexpr bfloat16 highest() { return {0x7F7F, from_bits()}; }
    static constexpr bfloat16 lowest() { return {0xFF7F, from_bits()}; }
    static constexpr bfloat16 min_positive_normal() { return {0x0080, from_bits()}; }

    operator float() const { return Format::decode(value); }
    bool IsZero() const { return static_cast<float>(*this) == 0; }

    /* Two of them give a third, rounded. As templates, these leave mixed operands to float. */
#define ACLNN_EMU_ARITHMETIC(sign) \
    template <class T, typename std::enable_if<std::is_same<T, bfloat16>::value, int>::type = 0> \
    bfloat16 operator sign(T other) const \
    { \
        return static_cast<float>(*this) sign static_cast<float>(other); \
    } \
    bfloat16 &operator sign##=(bfloat16 other) { return *this = *this sign other; }
    ACLNN_EMU_ARITHMETIC(+)
    ACLNN_EMU_ARITHMETIC(-)
    ACLNN_EMU_ARITHMETIC(*)
    ACLNN_EMU_ARITHMETIC(/)
#undef ACLNN_EMU_ARITHMETIC
    bfloat16 operator-() const { return -static_cast<float>(*this); }

private:
    typedef aclnn_emu_private::HalfFloat<7> Format;
};

} // namespace op

namespace std {
using op::bfloat16; /* programs rely on it, after `using namespace std` */
}

#endif
