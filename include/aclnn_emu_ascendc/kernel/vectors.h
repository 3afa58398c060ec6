/* What all vector calls share: masks, strides, and the record that goes to the engine. */
#pragma once

#include "tensors.h"

namespace AscendC {

enum class MaskMode : uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
    UnaryRepeatParams() {}
    UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep,
                      bool = false)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep)
    {
    }
    uint32_t blockNumber = 8;
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
};

struct BinaryRepeatParams {
    BinaryRepeatParams() {}
    BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep,
                       uint8_t src0Rep, uint8_t src1Rep)
        : dstBlkStride(dstBlk), src0BlkStride(src0Blk), src1BlkStride(src1Blk),
          dstRepStride(dstRep), src0RepStride(src0Rep), src1RepStride(src1Rep) {}
    uint32_t blockNumber = 8;
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
};

inline void SetMaskCount() { emu::Core().mask_is_count = true; }
inline void SetMaskNorm() { emu::Core().mask_is_count = false; }

template <class T, MaskMode = MaskMode::NORMAL> void SetVectorMask(uint64_t high, uint64_t low)
{
    emu::Core().mask[0] = low;
    emu::Core().mask[1] = high;
}

/* The first `count` elements of each repeat; in counter mode, of the whole call. */
template <class T, MaskMode mode = MaskMode::NORMAL> void SetVectorMask(int32_t count)
{
    auto ones = [](int32_t bits) {
        return bits <= 0 ? 0 : bits >= 64 ? FULL_MASK : (1ul << bits) - 1;
    };
    if (mode == MaskMode::COUNTER || emu::Core().mask_is_count) {
        SetVectorMask<T>(0, count);
    } else {
        SetVectorMask<T>(ones(count - 64), ones(count));
    }
}

inline void ResetMask() { SetVectorMask<half>(FULL_MASK, FULL_MASK); }

struct AscendCUtils {
    template <class T> static void SetMask(int32_t count) { SetVectorMask<T>(count); }
    template <class T> static void SetMask(uint64_t high, uint64_t low)
    {
        SetVectorMask<T>(high, low);
    }
    template <class T = half> static void SetMaskCount() { AscendC::SetMaskCount(); }
    template <class T = half> static void SetMaskNorm() { AscendC::SetMaskNorm(); }
    static void ResetMask() { AscendC::ResetMask(); }
};

}  // namespace AscendC

namespace aclnn_emu_ascendc {

/* A call's mask argument: a number of elements, or two words of bits with the low one first. */
class Mask {
public:
    template <class T, class = decltype(static_cast<int32_t>(std::declval<T>()))>
    Mask(T count) : count_(static_cast<int32_t>(count)) {}
    Mask(const uint64_t *words) : words_(words) {}

    template <class T> void Set() const
    {
        if (words_) {
            AscendC::SetVectorMask<T>(sizeof(T) < 4 ? words_[1] : 0, words_[0]);
        } else {
            AscendC::SetVectorMask<T>(count_);
        }
    }

private:
    const uint64_t *words_ = nullptr;
    int32_t count_ = 0;
};

/* How much a call covers. */
struct Extent {
    int64_t count, repeats;
};

inline Extent Counted(int64_t count) { return {count < 0 ? 0 : count, 0}; }

template <class T, bool isSetMask> Extent Repeated(Mask mask, uint8_t repeats)
{
    if (isSetMask) {
        mask.Set<T>();
    }
    return {AC_BY_MASK, repeats};
}

template <class T>
ac_operand Tensor(const AscendC::LocalTensor<T> &tensor, int64_t block_stride = 1,
                  int64_t repeat_stride = 8)
{
    return {TYPE<T>, WIDTH<T>, false, 0, tensor.Place(), block_stride, repeat_stride};
}

template <class T> ac_operand Scalar(const T &value)
{
    return {TYPE<T>, WIDTH<T>, true, BitsOf(value), {}, 0, 0};
}

/* An argument that may be a tensor or a scalar. */
template <class T> struct Either : ac_operand {
    Either(const AscendC::LocalTensor<T> &tensor) : ac_operand(Tensor(tensor)) {}
    template <class U, class = decltype(static_cast<T>(std::declval<U>()))>
    Either(U value) : ac_operand(Scalar(static_cast<T>(value))) {}
};

struct Operation {
    const char *name;
    ac_operation code;
    int32_t mode = 0;
    int64_t options[4] = {};
    const uint64_t *blocks = nullptr;
};

inline void Run(const Operation &what, Extent extent, const ac_operand &dst,
                const ac_operand &first, const ac_operand &second = {},
                const ac_operand &third = {})
{
    const int64_t *options = what.options;
    ac_vector call = {what.name, what.code, what.mode, extent.count, extent.repeats, dst,
                      {first, second, third}, {options[0], options[1], options[2], options[3]},
                      what.blocks};
    engine->vector(&call);
}

}  // namespace aclnn_emu_ascendc

/* The operands of a repeat form whose strides are in `params`. */
#define ACLNN_EMU_STRIDED(tensor, prefix) \
    emu::Tensor(tensor, params.prefix##BlkStride, params.prefix##RepStride)
