/* Library calls, and operators on whole tensors, that are made of the simpler calls. */
#pragma once

#include "reductions.h"
#include "selection.h"
#include "utilities.h"

namespace AscendC {

/* Rows of `inner` elements, of which the first `n` count. */
struct SumParams {
    uint32_t outter = 1, inner = 0, n = 0;
};

template <class T>
void Sum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const SumParams &rows)
{
    for (uint32_t row = 0; row < rows.outter; ++row) {
        ReduceSum(dst[row], src[row * rows.inner], src, rows.n);
    }
}
template <class T>
void Sum(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<uint8_t> &,
         const SumParams &rows)
{
    Sum(dst, src, rows);
}

/* R is the axis that is reduced, and A the one that stays. */
namespace Pattern::Reduce {
struct AR {};
struct RA {};
}  // namespace Pattern::Reduce

/* With `isPadded`, each row fills whole blocks. */
#define ACLNN_EMU_REDUCE_AXIS(Name, Combine) \
    template <class T, class Axes, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t *shape, \
              bool isPadded) \
    { \
        uint32_t pitch = isPadded ? AlignUp(shape[1], ONE_BLK_SIZE / sizeof(T)) : shape[1]; \
        for (uint32_t row = 0; row < shape[0]; ++row) { \
            if (std::is_same_v<Axes, Pattern::Reduce::AR>) { \
                Name(dst[row], src[row * pitch], src, shape[1]); \
            } else if (row == 0) { \
                Adds(dst, src, T(0), shape[1]); \
            } else { \
                Combine(dst, dst, src[row * pitch], shape[1]); \
            } \
        } \
    } \
    template <class T, class Axes, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<uint8_t> &, \
              const uint32_t *shape, bool isPadded) \
    { \
        Name<T, Axes>(dst, src, shape, isPadded); \
    }
ACLNN_EMU_REDUCE_AXIS(ReduceSum, Add)
ACLNN_EMU_REDUCE_AXIS(ReduceMax, Max)
ACLNN_EMU_REDUCE_AXIS(ReduceMin, Min)

/* `dst = a + b` computes as many elements as `dst` has. */
#define ACLNN_EMU_OPERATOR(sign, Name) \
    template <class T> \
    emu::Deferred<T> operator sign(const LocalTensor<T> &a, const LocalTensor<T> &b) \
    { \
        return {a, b, [](const LocalTensor<T> &dst, const emu::Deferred<T> &sources) { \
                    Name(dst, sources.a, sources.b, dst.GetSize()); \
                }}; \
    }
ACLNN_EMU_OPERATOR(+, Add)
ACLNN_EMU_OPERATOR(-, Sub)
ACLNN_EMU_OPERATOR(*, Mul)
ACLNN_EMU_OPERATOR(/, Div)
ACLNN_EMU_OPERATOR(&, And)
ACLNN_EMU_OPERATOR(|, Or)

/* `bits = a < b` compares as many elements as `a` has. */
#define ACLNN_EMU_COMPARISON(sign, mode) \
    template <class T> \
    emu::Deferred<T, uint8_t> operator sign(const LocalTensor<T> &a, const LocalTensor<T> &b) \
    { \
        return {a, b, [](const LocalTensor<uint8_t> &dst, const auto &sources) { \
                    Compare(dst, sources.a, sources.b, CMPMODE::mode, sources.a.GetSize()); \
                }}; \
    }
ACLNN_EMU_COMPARISON(<, LT)
ACLNN_EMU_COMPARISON(>, GT)
ACLNN_EMU_COMPARISON(==, EQ)
ACLNN_EMU_COMPARISON(<=, LE)
ACLNN_EMU_COMPARISON(>=, GE)
ACLNN_EMU_COMPARISON(!=, NE)

}  // namespace AscendC
