/* Copies between global memory and the unified buffer, and the atomic modes of those that go out.
 */
#pragma once

#include "tensors.h"

namespace AscendC {

/* DataCopy counts all in blocks. DataCopyPad counts the length, and a gap in GM, in bytes. */
struct DataCopyParams {
    DataCopyParams() {}
    DataCopyParams(uint16_t count, uint16_t length, uint16_t srcGap, uint16_t dstGap)
        : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap) {}
    uint16_t blockCount = 1, blockLen = 0;
    union { uint16_t srcStride = 0, srcGap; };
    union { uint16_t dstStride = 0, dstGap; };
};

struct DataCopyExtParams {
    DataCopyExtParams() {}
    DataCopyExtParams(uint16_t count, uint32_t length, uint32_t srcGap, uint32_t dstGap, uint32_t)
        : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap) {}
    uint16_t blockCount = 1;
    uint32_t blockLen = 0, srcStride = 0, dstStride = 0, rsv = 0;
};

template <class T> struct DataCopyPadExtParams {
    DataCopyPadExtParams() {}
    DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue = {};
};

/* Its value is the element's bits. */
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

}  // namespace AscendC

namespace aclnn_emu_ascendc {

/* A gap runs from one row's end to the next one's start. In UB it counts blocks. */
template <class T>
ac_side Side(const AscendC::LocalTensor<T> &tensor, int64_t row, int64_t gap, int)
{
    return {false, {}, tensor.Place(), ((row + 31) / 32 + gap) * 32};
}
template <class T>
ac_side Side(const AscendC::GlobalTensor<T> &tensor, int64_t row, int64_t gap, int unit)
{
    return {true, tensor.Place(), {}, row + gap * unit};
}

template <class Dst, class Src, class Params>
ac_copy Rows(const char *name, const Dst &dst, const Src &src, const Params &params, int unit)
{
    ac_copy call = {};
    call.name = name;
    call.rows = params.blockCount;
    call.length = int64_t{params.blockLen} * unit;
    call.dst = Side(dst, call.length, params.dstStride, unit);
    call.src = Side(src, call.length, params.srcStride, unit);
    return call;
}

inline void Run(const ac_copy &call) { engine->copy(&call); }

template <class Dst, class Src> void CopyCount(const Dst &dst, const Src &src, int64_t count)
{
    int64_t bytes = count * WIDTH<typename Dst::PrimType> / 8;
    ac_copy call =
        Rows("DataCopy", dst, src, AscendC::DataCopyExtParams(1, bytes / 32, 0, 0, 0), 32);
    call.dropped = bytes % 32;
    Run(call);
}

template <class T, class Params, class Padding>
void CopyPadded(const AscendC::LocalTensor<T> &dst, const AscendC::GlobalTensor<T> &src,
                const Params &params, const Padding &padding)
{
    ac_copy call = Rows("DataCopyPad", dst, src, params, 1);
    call.element_size = sizeof(T);
    call.left = padding.leftPadding * sizeof(T);
    call.right = padding.rightPadding * sizeof(T);
    call.dst = Side(dst, call.left + call.length + call.right, params.dstStride, 1);
    call.filler = !(call.left || call.right) ? AC_FILL_FIRST
                  : padding.isPad            ? AC_FILL_VALUE
                                             : AC_FILL_NOTHING;
    call.value = BitsOf(padding.paddingValue);
    Run(call);
}

template <class T> void SetAtomic(ac_operation operation)
{
    Core().atomic_operation = operation;
    Core().atomic_type = TYPE<T>;
}

}  // namespace aclnn_emu_ascendc

namespace AscendC {

#define ACLNN_EMU_DATA_COPY(Dst, Src) \
    template <class T> void DataCopy(const Dst<T> &dst, const Src<T> &src, uint32_t count) \
    { \
        emu::CopyCount(dst, src, count); \
    } \
    template <class T> \
    void DataCopy(const Dst<T> &dst, const Src<T> &src, const DataCopyParams &params) \
    { \
        emu::Run(emu::Rows("DataCopy", dst, src, params, 32)); \
    }
ACLNN_EMU_DATA_COPY(LocalTensor, GlobalTensor)
ACLNN_EMU_DATA_COPY(GlobalTensor, LocalTensor)
ACLNN_EMU_DATA_COPY(LocalTensor, LocalTensor)

#define ACLNN_EMU_DATA_COPY_PAD(Params, Padding) \
    template <class T> \
    void DataCopyPad(const LocalTensor<T> &dst, const GlobalTensor<T> &src, const Params &params, \
                     const Padding &padding) \
    { \
        emu::CopyPadded(dst, src, params, padding); \
    } \
    template <class T> \
    void DataCopyPad(const GlobalTensor<T> &dst, const LocalTensor<T> &src, const Params &params) \
    { \
        emu::Run(emu::Rows("DataCopyPad", dst, src, params, 1)); \
    }
ACLNN_EMU_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
ACLNN_EMU_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)

template <class T> void SetAtomicAdd() { emu::SetAtomic<T>(AC_ADD); }
template <class T> void SetAtomicMax() { emu::SetAtomic<T>(AC_MAX); }
template <class T> void SetAtomicMin() { emu::SetAtomic<T>(AC_MIN); }
template <class T> void SetAtomicType() { emu::Core().atomic_type = emu::TYPE<T>; }
inline void SetAtomicNone() { emu::Core().atomic_operation = AC_MOVE; }
inline void DisableDmaAtomic() { SetAtomicNone(); }

template <class T>
void InitGlobalMemory(const GlobalTensor<T> &dst, uint64_t count, emu::Given<T> value)
{
    constexpr uint64_t PIECE = 256;
    T values[PIECE];
    for (T &each : values) {
        each = value;
    }
    for (uint64_t done = 0; done < count; done += PIECE) {
        uint64_t length = count - done < PIECE ? count - done : PIECE;
        emu::engine->write("InitGlobalMemory", dst[done].Place(), values, length * sizeof(T));
    }
}

template <class T>
void InitOutput(const GlobalTensor<T> &dst, uint32_t count, emu::Given<T> value = {})
{
    InitGlobalMemory(dst, count, value);
}

}  // namespace AscendC
