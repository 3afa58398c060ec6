/* Calls that move elements within the unified buffer. */
#pragma once

#include "vectors.h"

namespace AscendC {

struct CopyRepeatParams {
    CopyRepeatParams() {}
    CopyRepeatParams(uint16_t dstBlock, uint16_t srcBlock, uint16_t dstRepeat, uint16_t srcRepeat)
        : dstStride(dstBlock), srcStride(srcBlock), dstRepeatSize(dstRepeat),
          srcRepeatSize(srcRepeat)
    {
    }
    uint16_t dstStride = 1, srcStride = 1, dstRepeatSize = 8, srcRepeatSize = 8;
};

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T> &dst, const LocalTensor<T> &src, emu::Mask mask, uint8_t repeats,
          const CopyRepeatParams &params)
{
    emu::Run({"Copy", AC_MOVE}, emu::Repeated<T, isSetMask>(mask, repeats),
             emu::Tensor(dst, params.dstStride, params.dstRepeatSize),
             emu::Tensor(src, params.srcStride, params.srcRepeatSize));
}
template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint32_t count)
{
    emu::Run({"Copy", AC_MOVE}, emu::Counted(count), emu::Tensor(dst), emu::Tensor(src));
}

/* The offsets and the base count bytes. */
template <class T>
void Gather(const LocalTensor<T> &dst, const LocalTensor<T> &src,
            const LocalTensor<uint32_t> &offsets, uint32_t base, uint32_t count)
{
    emu::Run({"Gather", AC_GATHER, 0, {base}}, emu::Counted(count), emu::Tensor(dst),
             emu::Tensor(src), emu::Tensor(offsets));
}
template <class T>
void Gather(const LocalTensor<T> &dst, const LocalTensor<T> &src,
            const LocalTensor<uint32_t> &offsets, uint32_t base, emu::Mask mask, uint8_t repeats,
            uint16_t dstRepStride)
{
    emu::Run({"Gather", AC_GATHER, 0, {base}}, emu::Repeated<T, true>(mask, repeats),
             emu::Tensor(dst, 1, dstRepStride), emu::Tensor(src), emu::Tensor(offsets));
}

struct GatherMaskParams {
    GatherMaskParams() {}
    GatherMaskParams(uint8_t block, uint16_t repeats, uint16_t src0Repeat, uint8_t src1Repeat)
        : src0BlockStride(block), repeatTimes(repeats), src0RepeatStride(src0Repeat),
          src1RepeatStride(src1Repeat) {}
    uint8_t src0BlockStride = 1;
    uint16_t repeatTimes = 0, src0RepeatStride = 8;
    uint8_t src1RepeatStride = 8;
};

}  // namespace AscendC

namespace aclnn_emu_ascendc {

/* A counted repeat has `count` elements, and there is always at least one. */
template <class T>
uint64_t Compress(const AscendC::LocalTensor<T> &dst, const AscendC::LocalTensor<T> &src,
                  int pattern, const ac_operand &bits, bool is_counted, uint32_t count,
                  const AscendC::GatherMaskParams &params)
{
    Extent extent = {is_counted ? count : 2048 / WIDTH<T>,
                     is_counted && !params.repeatTimes ? 1 : params.repeatTimes};
    Run({"GatherMask", AC_GATHER_MASK, pattern}, extent, Tensor(dst),
        Tensor(src, params.src0BlockStride, params.src0RepeatStride), bits);
    return Core().gathered;
}

}  // namespace aclnn_emu_ascendc

namespace AscendC {

template <class T>
void GatherMask(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint8_t pattern,
                bool isCounted, uint32_t count, const GatherMaskParams &params, uint64_t &kept)
{
    kept = emu::Compress(dst, src, pattern, {}, isCounted, count, params);
}
template <class T, class U>
void GatherMask(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LocalTensor<U> &bits,
                bool isCounted, uint32_t count, const GatherMaskParams &params, uint64_t &kept)
{
    ac_operand pattern = emu::Tensor(bits, 1, params.src1RepeatStride);
    kept = emu::Compress(dst, src, 0, pattern, isCounted, count, params);
}

struct BrcbRepeatParams {
    BrcbRepeatParams() {}
    BrcbRepeatParams(uint16_t block, uint16_t repeat) : dstBlkStride(block), dstRepStride(repeat) {}
    uint16_t dstBlkStride = 1, dstRepStride = 8;
};

template <class T>
void Brcb(const LocalTensor<T> &dst, const LocalTensor<T> &src, uint8_t repeats,
          const BrcbRepeatParams &params)
{
    emu::Run({"Brcb", AC_FILL_BLOCKS}, {0, repeats}, ACLNN_EMU_STRIDED(dst, dst), emu::Tensor(src));
}

#define ACLNN_EMU_BROADCAST(Name) \
    template <class T, int32_t rank, int32_t axis, bool isReuseSource = false> \
    void Name(const LocalTensor<T> &dst, const LocalTensor<T> &src, const uint32_t *dstShape, \
              const uint32_t *srcShape, const LocalTensor<uint8_t> & = {}) \
    { \
        static_assert(rank == 1 || rank == 2, #Name " takes one or two dimensions"); \
        int64_t dstRows = rank == 2 ? dstShape[0] : 1, srcRows = rank == 2 ? srcShape[0] : 1; \
        emu::Run( \
            {#Name, AC_BROADCAST, 0, {dstRows, dstShape[rank - 1], srcRows, srcShape[rank - 1]}}, \
            {}, emu::Tensor(dst), emu::Tensor(src)); \
    }
ACLNN_EMU_BROADCAST(Broadcast)
ACLNN_EMU_BROADCAST(BroadCast)

struct TransDataTo5HDParams {
    TransDataTo5HDParams() {}
    TransDataTo5HDParams(bool dstHigh, bool srcHigh, uint8_t repeats, uint16_t dstRep,
                         uint16_t srcRep)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(repeats), dstRepStride(dstRep),
          srcRepStride(srcRep)
    {
    }
    bool dstHighHalf = false, srcHighHalf = false;
    uint8_t repeatTimes = 1;
    uint16_t dstRepStride = 0, srcRepStride = 0;
};

/* Each list has the addresses of 16 blocks. */
template <class T>
void TransDataTo5HD(const uint64_t *dst, const uint64_t *src, const TransDataTo5HDParams &params)
{
    uint64_t blocks[32];
    std::memcpy(blocks, dst, 16 * sizeof *dst);
    std::memcpy(blocks + 16, src, 16 * sizeof *src);
    emu::Run({"TransDataTo5HD",
              AC_TRANSPOSE_BLOCKS,
              0,
              {params.dstHighHalf, params.srcHighHalf},
              blocks},
             {0, params.repeatTimes}, emu::Tensor(LocalTensor<T>(), 1, params.dstRepStride),
             emu::Tensor(LocalTensor<T>(), 1, params.srcRepStride));
}
template <class T>
void TransDataTo5HD(const LocalTensor<T> *dst, const LocalTensor<T> *src,
                    const TransDataTo5HDParams &params)
{
    uint64_t targets[16], sources[16];
    for (int i = 0; i < 16; ++i) {
        targets[i] = dst[i].GetPhyAddr();
        sources[i] = src[i].GetPhyAddr();
    }
    TransDataTo5HD<T>(targets, sources, params);
}
template <class T>
void TransDataTo5HD(const LocalTensor<uint64_t> &dst, const LocalTensor<uint64_t> &src,
                    const TransDataTo5HDParams &params)
{
    TransDataTo5HD<T>(&dst(0), &src(0), params);
}

template <class T> void Transpose(const LocalTensor<T> &dst, const LocalTensor<T> &src)
{
    static_assert(sizeof(T) == 2, "Transpose takes 16 by 16 elements of 16 bits");
    LocalTensor<T> targets[16], sources[16];
    for (int row = 0; row < 16; ++row) {
        targets[row] = dst[16 * row];
        sources[row] = src[16 * row];
    }
    TransDataTo5HD(targets, sources, {});
}

}  // namespace AscendC
