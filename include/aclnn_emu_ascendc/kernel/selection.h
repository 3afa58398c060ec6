/* Comparisons, which give a bit for each element, and Select, which uses such bits. */
#pragma once

#include "vectors.h"

namespace AscendC {

/* In the order of enum ac_comparison. */
enum class CMPMODE : uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : uint8_t { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };

template <class T, class U>
void Compare(const LocalTensor<U> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1,
             CMPMODE mode, uint32_t count)
{
    emu::Run({"Compare", AC_COMPARE, int(mode)}, emu::Counted(count), emu::Tensor(dst),
             emu::Tensor(src0), emu::Tensor(src1));
}
template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U> &dst, const LocalTensor<T> &src0, const LocalTensor<T> &src1,
             CMPMODE mode, emu::Mask mask, uint8_t repeats, const BinaryRepeatParams &params)
{
    emu::Run({"Compare", AC_COMPARE, int(mode)}, emu::Repeated<T, isSetMask>(mask, repeats),
             emu::Tensor(dst), ACLNN_EMU_STRIDED(src0, src0), ACLNN_EMU_STRIDED(src1, src1));
}

#define ACLNN_EMU_COMPARE_SCALAR(Name) \
    template <class T, class U> \
    void Name(const LocalTensor<U> &dst, const LocalTensor<T> &src, emu::Given<T> scalar, \
              CMPMODE mode, uint32_t count) \
    { \
        emu::Run({#Name, AC_COMPARE, int(mode)}, emu::Counted(count), emu::Tensor(dst), \
                 emu::Tensor(src), emu::Scalar(scalar)); \
    } \
    template <class T, class U, bool isSetMask = true> \
    void Name(const LocalTensor<U> &dst, const LocalTensor<T> &src, emu::Given<T> scalar, \
              CMPMODE mode, emu::Mask mask, uint8_t repeats, const UnaryRepeatParams &params) \
    { \
        emu::Run({#Name, AC_COMPARE, int(mode)}, emu::Repeated<T, isSetMask>(mask, repeats), \
                 emu::Tensor(dst), ACLNN_EMU_STRIDED(src, src), emu::Scalar(scalar)); \
    }
ACLNN_EMU_COMPARE_SCALAR(CompareScalar)
ACLNN_EMU_COMPARE_SCALAR(Compares)

/* A set bit takes the first source. */
template <class T, class U>
void Select(const LocalTensor<T> &dst, const LocalTensor<U> &bits, emu::Given<emu::Either<T>> src0,
            emu::Given<emu::Either<T>> src1, SELMODE mode, uint32_t count)
{
    emu::Run({"Select", AC_SELECT, int(mode)}, emu::Counted(count), emu::Tensor(dst), src0, src1,
             emu::Tensor(bits));
}
template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T> &dst, const LocalTensor<U> &bits, const LocalTensor<T> &src0,
            emu::Given<emu::Either<T>> src1, SELMODE mode, emu::Mask mask, uint8_t repeats,
            const BinaryRepeatParams &params)
{
    src1.block_stride = params.src1BlkStride;
    src1.repeat_stride = params.src1RepStride;
    emu::Run({"Select", AC_SELECT, int(mode)}, emu::Repeated<T, isSetMask>(mask, repeats),
             ACLNN_EMU_STRIDED(dst, dst), ACLNN_EMU_STRIDED(src0, src0), src1, emu::Tensor(bits));
}

}  // namespace AscendC
