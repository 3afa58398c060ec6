/* Sums, maxima and minima. A stride of the result counts results, and scratch tensors go unused. */
#pragma once

#include "vectors.h"

namespace AscendC {

/* In the order of enum ac_order. */
enum class ReduceOrder { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX };

#define ACLNN_EMU_REDUCE(Name, code) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &, \
              int32_t count, bool withIndex = false) \
    { \
        emu::Run({#Name, AC_REDUCE_ALL, code, {withIndex ? AC_VALUE_INDEX : AC_ONLY_VALUE}}, \
                 emu::Counted(count), emu::Tensor(dst), emu::Tensor(src)); \
    } \
    template <class T> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<T> &, \
              emu::Mask mask, int32_t repeats, int32_t srcRepStride, bool withIndex = false) \
    { \
        mask.Set<T>(); \
        emu::Run({#Name, AC_REDUCE_ALL, code, {withIndex ? AC_VALUE_INDEX : AC_ONLY_VALUE}}, \
                 {AC_BY_MASK, repeats}, emu::Tensor(dst), emu::Tensor(src, 1, srcRepStride)); \
    }
ACLNN_EMU_REDUCE(ReduceSum, AC_ADD)
ACLNN_EMU_REDUCE(ReduceMax, AC_MAX)
ACLNN_EMU_REDUCE(ReduceMin, AC_MIN)

#define ACLNN_EMU_REDUCE_REPEATS(Name, code, usual) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, emu::Mask mask, \
              int32_t repeats, int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride, \
              ReduceOrder order = ReduceOrder::usual) \
    { \
        emu::Run({#Name, AC_REDUCE_REPEATS, code, {int(order)}}, \
                 emu::Repeated<T, isSetMask>(mask, repeats), emu::Tensor(dst, 1, dstRepStride), \
                 emu::Tensor(src, srcBlkStride, srcRepStride)); \
    }
ACLNN_EMU_REDUCE_REPEATS(WholeReduceSum, AC_ADD, ORDER_ONLY_VALUE)
ACLNN_EMU_REDUCE_REPEATS(WholeReduceMax, AC_MAX, ORDER_VALUE_INDEX)
ACLNN_EMU_REDUCE_REPEATS(WholeReduceMin, AC_MIN, ORDER_VALUE_INDEX)

/* These take the repeats before the mask. */
#define ACLNN_EMU_REDUCE_PARTS(Name, parts, code) \
    template <class T, bool isSetMask = true> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, int32_t repeats, \
              emu::Mask mask, int32_t dstRepStride, int32_t srcBlkStride, int32_t srcRepStride) \
    { \
        emu::Run({#Name, parts, code, {AC_ONLY_VALUE}}, \
                 emu::Repeated<T, isSetMask>(mask, repeats), emu::Tensor(dst, 1, dstRepStride), \
                 emu::Tensor(src, srcBlkStride, srcRepStride)); \
    }
ACLNN_EMU_REDUCE_PARTS(BlockReduceSum, AC_REDUCE_BLOCKS, AC_ADD)
ACLNN_EMU_REDUCE_PARTS(BlockReduceMax, AC_REDUCE_BLOCKS, AC_MAX)
ACLNN_EMU_REDUCE_PARTS(BlockReduceMin, AC_REDUCE_BLOCKS, AC_MIN)
ACLNN_EMU_REDUCE_PARTS(PairReduceSum, AC_REDUCE_PAIRS, AC_ADD)

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T> &dst, const LocalTensor<T> &src, int32_t repeats,
                     int32_t mask, int32_t, int32_t srcBlkStride, int32_t dstRepStride,
                     int32_t srcRepStride)
{
    emu::Run({"RepeatReduceSum", AC_REDUCE_REPEATS, AC_ADD, {AC_ONLY_VALUE}},
             emu::Repeated<T, isSetMask>(mask, repeats), emu::Tensor(dst, 1, dstRepStride),
             emu::Tensor(src, srcBlkStride, srcRepStride));
}

/* What the last reduction found over all of its repeats. Without a type, as bits. */
template <class T = int64_t> T GetAccVal() { return emu::FromBits<T>(emu::Core().reduced_value); }

template <class T> void GetReduceMaxMinCount(T &value) { value = GetAccVal<T>(); }
template <class T> void GetReduceMaxMinCount(T &value, T &index)
{
    value = GetAccVal<T>();
    index = emu::FromBits<T>(emu::Core().reduced_index);
}

}  // namespace AscendC
