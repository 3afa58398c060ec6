/* The library's functions of each row of a matrix. */
#pragma once

#include "../softmax_tiling.h"
#include "maths.h"

using AscendC::tiling::SoftMaxTiling;

namespace AscendC {

/* Rows of `inner` elements, of which the first `n` count. */
struct MeanParams {
    uint32_t outter = 1, inner = 0, n = 0;
};

template <class T, class Accumulator = T, auto... hints>
void Mean(const LocalTensor<T> &dst, const LocalTensor<T> &src, const MeanParams &rows)
{
    emu::Run({"Mean", AC_MEAN, 0, {rows.outter, rows.inner, rows.n}}, {}, emu::Tensor(dst),
             emu::Tensor(src));
}
template <class T, class Accumulator = T, auto... hints>
void Mean(const LocalTensor<T> &dst, const LocalTensor<T> &src, const ScratchTensor &,
          const MeanParams &rows)
{
    Mean(dst, src, rows);
}

/* The rows and columns as stored, and then without padding. */
struct SoftMaxShapeInfo {
    uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0;
};

}  // namespace AscendC

namespace aclnn_emu_ascendc {

template <bool isNZ>
void SoftMaxRows(const ac_operand &dst, const ac_operand &src, const ac_operand &sums,
                 const ac_operand &maxima, const SoftMaxTiling &tiling,
                 AscendC::SoftMaxShapeInfo shape)
{
    static_assert(!isNZ, "the emulator's SoftMax takes only the ND format");
    if (!shape.srcM || !shape.srcK) {
        shape = {tiling.srcM, tiling.srcK, tiling.srcM, tiling.srcK};
    }
    if (!shape.srcM || !shape.srcK) {
        engine->trap("SoftMax", "neither its SoftMaxShapeInfo nor its tiling has a shape");
    }
    Run({"SoftMax", AC_SOFTMAX, 0, {shape.srcM, shape.srcK, shape.oriSrcK}}, {}, dst, src, sums,
        maxima);
}

}  // namespace aclnn_emu_ascendc

namespace AscendC {

/* Each form also takes a scratch tensor, ahead of the tiling. */
#define ACLNN_EMU_SOFTMAX(...) \
    template <class T, bool isReuseSource = false, bool isBasicBlock = false, bool isNZ = false> \
    void SoftMax(const LocalTensor<T> &dst, const LocalTensor<T> &src, __VA_ARGS__, \
                 const SoftMaxShapeInfo &shape = {}) \
    { \
        emu::SoftMaxRows<isNZ>(emu::Tensor(dst), emu::Tensor(src), {}, {}, tiling, shape); \
    } \
    template <class T, bool isReuseSource = false, bool isBasicBlock = false, bool isNZ = false, \
              class U> \
    void SoftMax(const LocalTensor<T> &dst, const LocalTensor<U> &sums, \
                 const LocalTensor<U> &maxima, const LocalTensor<T> &src, __VA_ARGS__, \
                 const SoftMaxShapeInfo &shape = {}) \
    { \
        emu::SoftMaxRows<isNZ>(emu::Tensor(dst), emu::Tensor(src), emu::Tensor(sums), \
                               emu::Tensor(maxima), tiling, shape); \
    }
ACLNN_EMU_SOFTMAX(const SoftMaxTiling &tiling)
ACLNN_EMU_SOFTMAX(const ScratchTensor &, const SoftMaxTiling &tiling)

}  // namespace AscendC
