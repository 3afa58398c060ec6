/* Arithmetic element by element. Each call has a form with a count, and one with a mask and
 * repeats. */
#pragma once

#include "vectors.h"

namespace AscendC {

#define ACLNN_EMU_UNARY(Name, code) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, int32_t count) \
    { \
        emu::Run({#Name, code}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src)); \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, emu::Mask mask, \
              uint8_t repeats, const UnaryRepeatParams &params) \
    { \
        emu::Run({#Name, code}, emu::Repeated<T, isSetMask>(mask, repeats), \
                 ACLNN_EMU_STRIDED(dst, dst), ACLNN_EMU_STRIDED(src, src)); \
    }
ACLNN_EMU_UNARY(Abs, AC_ABS)
ACLNN_EMU_UNARY(Exp, AC_EXP)
ACLNN_EMU_UNARY(Ln, AC_LN)
ACLNN_EMU_UNARY(Sqrt, AC_SQRT)
ACLNN_EMU_UNARY(Rsqrt, AC_RSQRT)
ACLNN_EMU_UNARY(Reciprocal, AC_RECIPROCAL)
ACLNN_EMU_UNARY(Relu, AC_RELU)
ACLNN_EMU_UNARY(Not, AC_NOT)

/* The last arguments list the engine's sources, of `a`, `b` and the old result `d`. */
#define ACLNN_EMU_BINARY(Name, code, ...) \
    template <class T, class U = T> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<U> &src0, const LocalTensor<U> &src1, \
              int32_t count) \
    { \
        static_assert(code == AC_MUL_ADD || std::is_same_v<T, U>, "the operands differ in type"); \
        ac_operand d = emu::Tensor(dst), a = emu::Tensor(src0), b = emu::Tensor(src1); \
        emu::Run({#Name, code}, emu::Counted(count), d, __VA_ARGS__); \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1, \
              emu::Mask mask, uint8_t repeats, const BinaryRepeatParams &params) \
    { \
        ac_operand d = ACLNN_EMU_STRIDED(dst, dst), a = ACLNN_EMU_STRIDED(src0, src0); \
        ac_operand b = ACLNN_EMU_STRIDED(src1, src1); \
        emu::Run({#Name, code}, emu::Repeated<T, isSetMask>(mask, repeats), d, __VA_ARGS__); \
    }
ACLNN_EMU_BINARY(Add, AC_ADD, a, b)
ACLNN_EMU_BINARY(Sub, AC_SUB, a, b)
ACLNN_EMU_BINARY(Mul, AC_MUL, a, b)
ACLNN_EMU_BINARY(Div, AC_DIV, a, b)
ACLNN_EMU_BINARY(Max, AC_MAX, a, b)
ACLNN_EMU_BINARY(Min, AC_MIN, a, b)
ACLNN_EMU_BINARY(And, AC_AND, a, b)
ACLNN_EMU_BINARY(Or, AC_OR, a, b)
ACLNN_EMU_BINARY(MulAddDst, AC_MUL_ADD, a, b, d)
ACLNN_EMU_BINARY(FusedMulAdd, AC_MUL_ADD, a, d, b)

/* `option` is ShiftRight's choice to round. */
#define ACLNN_EMU_WITH_SCALAR(Name, code) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, emu::Given<T> scalar, \
              int32_t count) \
    { \
        emu::Run({#Name, code}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src), \
                 emu::Scalar(scalar)); \
    } \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, emu::Given<T> scalar, \
              emu::Mask mask, uint8_t repeats, const UnaryRepeatParams &params, \
              bool option = false) \
    { \
        emu::Run({#Name, code, option}, emu::Repeated<T, isSetMask>(mask, repeats), \
                 ACLNN_EMU_STRIDED(dst, dst), ACLNN_EMU_STRIDED(src, src), emu::Scalar(scalar)); \
    }
ACLNN_EMU_WITH_SCALAR(Adds, AC_ADD)
ACLNN_EMU_WITH_SCALAR(Subs, AC_SUB)
ACLNN_EMU_WITH_SCALAR(Muls, AC_MUL)
ACLNN_EMU_WITH_SCALAR(Divs, AC_DIV)
ACLNN_EMU_WITH_SCALAR(Maxs, AC_MAX)
ACLNN_EMU_WITH_SCALAR(Mins, AC_MIN)
ACLNN_EMU_WITH_SCALAR(LeakyRelu, AC_LEAKY_RELU)
ACLNN_EMU_WITH_SCALAR(ShiftLeft, AC_SHIFT_LEFT)
ACLNN_EMU_WITH_SCALAR(ShiftRight, AC_SHIFT_RIGHT)

template <class T, class U>
void Axpy(const LocalTensor<T> &dst, const LocalTensor<U> &src, emu::Given<U> scalar, int32_t count)
{
    emu::Run({"Axpy", AC_MUL_ADD}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src),
             emu::Scalar(scalar), emu::Tensor(dst));
}
template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T> &dst, const LocalTensor<U> &src, emu::Given<U> scalar,
          emu::Mask mask, uint8_t repeats, const UnaryRepeatParams &params)
{
    emu::Run({"Axpy", AC_MUL_ADD}, emu::Repeated<T, isSetMask>(mask, repeats),
             ACLNN_EMU_STRIDED(dst, dst), ACLNN_EMU_STRIDED(src, src), emu::Scalar(scalar),
             ACLNN_EMU_STRIDED(dst, dst));
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T> &dst, emu::Given<T> scalar, int32_t count)
{
    emu::Run({"Duplicate", AC_MOVE}, emu::Counted(count), emu::Tensor(dst), emu::Scalar(scalar));
}
template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T> &dst, emu::Given<T> scalar, emu::Mask mask, uint8_t repeats,
               uint16_t blockStride, uint8_t repeatStride)
{
    emu::Run({"Duplicate", AC_MOVE}, emu::Repeated<T, isSetMask>(mask, repeats),
             emu::Tensor(dst, blockStride, repeatStride), emu::Scalar(scalar));
}

template <class T>
void ArithProgression(const LocalTensor<T> &dst, emu::Given<T> first, emu::Given<T> step,
                      int32_t count)
{
    emu::Run({"ArithProgression", AC_PROGRESSION}, emu::Counted(count), emu::Tensor(dst),
             emu::Scalar(first), emu::Scalar(step));
}
template <class T>
void CreateVecIndex(const LocalTensor<T> &dst, emu::Given<T> first, uint32_t count)
{
    emu::Run({"CreateVecIndex", AC_PROGRESSION}, emu::Counted(count), emu::Tensor(dst),
             emu::Scalar(first), emu::Scalar(T(1)));
}
template <class T>
void CreateVecIndex(const LocalTensor<T> &dst, emu::Given<T> first, emu::Mask mask, uint8_t repeats,
                    uint16_t blockStride, uint8_t repeatStride)
{
    emu::Run({"CreateVecIndex", AC_PROGRESSION}, emu::Repeated<T, true>(mask, repeats),
             emu::Tensor(dst, blockStride, repeatStride), emu::Scalar(first), emu::Scalar(T(1)));
}

/* In the order of enum ac_rounding. */
enum class RoundMode : uint8_t {
    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD
};

template <class T, class U>
void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, RoundMode mode, uint32_t count)
{
    emu::Run({"Cast", AC_CAST, int(mode)}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src));
}
template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T> &dst, const LocalTensor<U> &src, RoundMode mode, emu::Mask mask,
          uint8_t repeats, const UnaryRepeatParams &params)
{
    using Wider = std::conditional_t<(sizeof(T) > sizeof(U)), T, U>;
    emu::Run({"Cast", AC_CAST, int(mode)}, emu::Repeated<Wider, isSetMask>(mask, repeats),
             ACLNN_EMU_STRIDED(dst, dst), ACLNN_EMU_STRIDED(src, src));
}

inline void SetDeqScale(half scale) { emu::Core().dequantization_scale = scale; }

}  // namespace AscendC
