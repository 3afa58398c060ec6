/* The library's mathematical functions. They need no scratch tensor here, and leave one alone. */
#pragma once

#include "vectors.h"

namespace AscendC {

using ScratchTensor = LocalTensor<uint8_t>;

#define ACLNN_EMU_FUNCTION(Name, code) \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint32_t count) \
    { \
        emu::Run({#Name, code}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src)); \
    } \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const ScratchTensor &, \
              uint32_t count) \
    { \
        AscendC::Name(dst, src, count); \
    } \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const ScratchTensor & = {}) \
    { \
        AscendC::Name(dst, src, src.GetSize()); \
    }
ACLNN_EMU_FUNCTION(Sigmoid, AC_SIGMOID)
ACLNN_EMU_FUNCTION(Silu, AC_SILU)
ACLNN_EMU_FUNCTION(Sign, AC_SIGN)
ACLNN_EMU_FUNCTION(Log, AC_LN)
ACLNN_EMU_FUNCTION(Log2, AC_LOG2)
ACLNN_EMU_FUNCTION(Log10, AC_LOG10)
ACLNN_EMU_FUNCTION(Erf, AC_ERF)
ACLNN_EMU_FUNCTION(Erfc, AC_ERFC)
ACLNN_EMU_FUNCTION(Lgamma, AC_LGAMMA)
ACLNN_EMU_FUNCTION(Floor, AC_FLOOR)
ACLNN_EMU_FUNCTION(Ceil, AC_CEIL)
ACLNN_EMU_FUNCTION(Round, AC_RINT)
ACLNN_EMU_FUNCTION(Trunc, AC_TRUNC)
ACLNN_EMU_FUNCTION(Frac, AC_FRAC)
ACLNN_EMU_FUNCTION(Sin, AC_SIN)
ACLNN_EMU_FUNCTION(Cos, AC_COS)
ACLNN_EMU_FUNCTION(Tan, AC_TAN)
ACLNN_EMU_FUNCTION(Asin, AC_ASIN)
ACLNN_EMU_FUNCTION(Acos, AC_ACOS)
ACLNN_EMU_FUNCTION(Atan, AC_ATAN)
ACLNN_EMU_FUNCTION(Sinh, AC_SINH)
ACLNN_EMU_FUNCTION(Cosh, AC_COSH)
ACLNN_EMU_FUNCTION(Tanh, AC_TANH)
ACLNN_EMU_FUNCTION(Asinh, AC_ASINH)
ACLNN_EMU_FUNCTION(Acosh, AC_ACOSH)
ACLNN_EMU_FUNCTION(Atanh, AC_ATANH)

/* The template's flags choose between a card's approximations. */
#define ACLNN_EMU_ACTIVATION(Name, code, factor) \
    template <class T, bool highPrecision = false, bool highPerformance = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint32_t count) \
    { \
        emu::Run({#Name, code}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src), \
                 emu::Scalar(factor)); \
    } \
    template <class T, bool highPrecision = false, bool highPerformance = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const ScratchTensor &, \
              uint32_t count) \
    { \
        AscendC::Name(dst, src, count); \
    }
ACLNN_EMU_ACTIVATION(Gelu, AC_GELU, 1.0)
ACLNN_EMU_ACTIVATION(FasterGelu, AC_SWISH, 1.702)

template <class T, bool isReuseSource = false>
void Swish(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint32_t count, emu::Given<T> beta)
{
    emu::Run({"Swish", AC_SWISH}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src),
             emu::Scalar(beta));
}

#define ACLNN_EMU_FUNCTION_OF_TWO(Name, code) \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, emu::Given<emu::Either<T>> x, \
              emu::Given<emu::Either<T>> y, uint32_t count) \
    { \
        emu::Run({#Name, code}, emu::Counted(count), emu::Tensor(dst), x, y); \
    } \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, emu::Given<emu::Either<T>> x, \
              emu::Given<emu::Either<T>> y, const ScratchTensor &, uint32_t count) \
    { \
        AscendC::Name(dst, x, y, count); \
    } \
    template <class T, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, emu::Given<emu::Either<T>> x, \
              emu::Given<emu::Either<T>> y, const ScratchTensor & = {}) \
    { \
        AscendC::Name(dst, x, y, dst.GetSize()); \
    }
ACLNN_EMU_FUNCTION_OF_TWO(Power, AC_POWER)
ACLNN_EMU_FUNCTION_OF_TWO(Fmod, AC_FMOD)

}  // namespace AscendC
