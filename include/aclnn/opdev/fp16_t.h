/* op::fp16_t, a FLOAT16 number on the host. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_FP16_T_H
#define ACLNN_EMU_ACLNN_OPDEV_FP16_T_H

#include <algorithm>
#include <math.h>

#include "../../aclnn_emu/half_floats.h"

namespace op {

struct bfloat16;

typedef struct tagFp16 {
    uint16_t val;

    constexpr tagFp16() : val(0) {}
    /* As with the vendor's type, only this takes bits: assigning a uint16_t takes its value. */
    constexpr tagFp16(const uint16_t &bits) : val(bits) {}
    template <class T, aclnn_emu_private::if_number<T> = 0>
    tagFp16(const T &number) : val(Format::encode(static_cast<double>(number)))
    {
    }
    template <class T, typename std::enable_if<std::is_same<T, bfloat16>::value, int>::type = 0>
    tagFp16(const T &number) : tagFp16(static_cast<float>(number))
    {
    }
    template <class T, aclnn_emu_private::if_number<T> = 0>
    tagFp16 &operator=(const T &number)
    {
        return *this = tagFp16(static_cast<double>(number));
    }

    float toFloat() const { return Format::decode(val); }
    double toDouble() const { return static_cast<double>(toFloat()); }
    /* Integers round to nearest, and saturate. */
    int8_t toInt8() const { return rounded<int8_t>(); }
    uint8_t toUInt8() const { return rounded<uint8_t>(); }
    int16_t toInt16() const { return rounded<int16_t>(); }
    uint16_t toUInt16() const { return rounded<uint16_t>(); }
    int32_t toInt32() const { return rounded<int32_t>(); }
    uint32_t toUInt32() const { return rounded<uint32_t>(); }
    /* 1 or -1 for an infinity, else 0. */
    int IsInf() const { return std::isinf(toFloat()) ? (toFloat() < 0 ? -1 : 1) : 0; }

    operator float() const { return toFloat(); }
    operator double() const { return toDouble(); }
    operator int8_t() const { return toInt8(); }
    operator uint8_t() const { return toUInt8(); }
    operator int16_t() const { return toInt16(); }
    operator uint16_t() const { return toUInt16(); }
    operator int32_t() const { return toInt32(); }
    operator uint32_t() const { return toUInt32(); }
    operator int64_t() const { return toInt32(); }
    operator uint64_t() const { return toUInt32(); }
    operator bool() const { return val != 0; }

    tagFp16 operator+(tagFp16 other) const { return toDouble() + other.toDouble(); }
    tagFp16 operator-(tagFp16 other) const { return toDouble() - other.toDouble(); }
    tagFp16 operator*(tagFp16 other) const { return toDouble() * other.toDouble(); }
    tagFp16 operator/(tagFp16 other) const { return toDouble() / other.toDouble(); }
    tagFp16 operator+=(tagFp16 other) { return *this = *this + other; }
    tagFp16 operator-=(tagFp16 other) { return *this = *this - other; }
    tagFp16 operator*=(tagFp16 other) { return *this = *this * other; }
    tagFp16 operator/=(tagFp16 other) { return *this = *this / other; }
    bool operator==(const tagFp16 &other) const { return toFloat() == other.toFloat(); }
    bool operator!=(const tagFp16 &other) const { return toFloat() != other.toFloat(); }
    bool operator<(const tagFp16 &other) const { return toFloat() < other.toFloat(); }
    bool operator<=(const tagFp16 &other) const { return toFloat() <= other.toFloat(); }
    bool operator>(const tagFp16 &other) const { return toFloat() > other.toFloat(); }
    bool operator>=(const tagFp16 &other) const { return toFloat() >= other.toFloat(); }

private:
    typedef aclnn_emu_private::HalfFloat<10> Format;

    template <class T>
    T rounded() const
    {
        typedef std::numeric_limits<T> Limits;
        double whole = std::isfinite(toFloat()) ? Format::nearest(toDouble())
                                                : std::copysign(HUGE_VAL, toDouble());
        return whole <= Limits::min()   ? Limits::min()
               : whole >= Limits::max() ? Limits::max()
                                        : static_cast<T>(whole);
    }
} fp16_t;

} // namespace op

#endif
