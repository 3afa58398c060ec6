/* Views of a core's unified buffer, and of global memory. */
#pragma once

#include "numbers.h"

namespace AscendC {
template <class T> class LocalTensor;
}

namespace aclnn_emu_ascendc {

/* An operator on two tensors, which runs when it is assigned to a third. */
template <class T, class Result = T> struct Deferred {
    AscendC::LocalTensor<T> a, b;
    void (*run)(const AscendC::LocalTensor<Result> &dst, const Deferred &sources);
};

}  // namespace aclnn_emu_ascendc

namespace AscendC {

enum class TPosition { GM, VECIN, VECOUT, VECCALC, LCM = VECCALC, MAX };
using QuePosition = TPosition;
enum class CacheMode {
    CACHE_MODE_DISABLE,
    CACHE_MODE_NORMAL,
    CACHE_MODE_LAST,
    CACHE_MODE_PERSISTENT
};
enum class CacheRwMode { READ = 1, WRITE, RW };
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC };

struct ShapeInfo {
    ShapeInfo() = default;
    ShapeInfo(uint8_t rank, const uint32_t sizes[], DataFormat = DataFormat::ND) : shapeDim(rank)
    {
        std::memcpy(shape, sizes, (rank < 8 ? rank : 8) * sizeof *shape);
    }
    uint8_t shapeDim = 0;
    uint32_t shape[8] = {};
};

template <class T> class LocalTensor {
public:
    using PrimType = T;

    LocalTensor() = default;
    LocalTensor(TPosition, uint32_t address, uint32_t count)
        : at_{address, AC_BY_ADDRESS}, bytes_(BytesOf(count)) {}
    LocalTensor(ac_local at, int64_t bytes) : at_(at), bytes_(bytes) {}

    template <class U>
    void operator=(const emu::Deferred<U, T> &value) const { value.run(*this, value); }

    LocalTensor operator[](uint32_t index) const
    {
        /* Addresses have 32 bits, so a negative index steps back. */
        int64_t step = BytesOf(static_cast<int32_t>(index));
        return {{at_.offset + step, at_.buffer}, bytes_ - step};
    }

    T GetValue(uint32_t index) const { return Element("GetValue", index, false); }
    template <class U> void SetValue(uint32_t index, U value) const
    {
        Element("SetValue", index, true) = static_cast<T>(value);
    }
    T &operator()(uint32_t index) const { return Element("operator()", index, false); }

    template <class U> LocalTensor<U> ReinterpretCast() const { return {at_, bytes_}; }
    uint32_t GetSize() const { return bytes_ * 8 / emu::WIDTH<T>; }
    uint32_t GetLength() const { return bytes_; }
    void SetSize(uint32_t count) { bytes_ = BytesOf(count); }
    void SetBufferLen(uint32_t bytes) { bytes_ = bytes; }
    uint64_t GetPhyAddr(uint32_t index = 0) const
    {
        return reinterpret_cast<uint64_t>(emu::Core().ub) + (*this)[index].at_.offset;
    }

    ac_local Place() const { return at_; }

private:
    static int64_t BytesOf(int64_t count) { return count * emu::WIDTH<T> / 8; }

    T &Element(const char *name, uint32_t index, bool is_written) const
    {
        ac_local at = {at_.offset + BytesOf(static_cast<int32_t>(index)), at_.buffer};
        return *reinterpret_cast<T *>(emu::engine->element(name, at, sizeof(T), is_written));
    }

    ac_local at_ = {0, AC_NO_BUFFER};
    int64_t bytes_ = 0;
};

template <class T> class GlobalTensor {
public:
    using PrimType = T;

    GlobalTensor() = default;
    GlobalTensor(ac_global at, uint64_t count) : at_(at), count_(count) {}

    /* The count is a label. Accesses are judged by the allocation. */
    void SetGlobalBuffer(const T *address, uint64_t count = 0)
    {
        at_ = emu::engine->locate(address);
        count_ = count;
    }

    GlobalTensor operator[](uint64_t index) const
    {
        int64_t step = static_cast<int64_t>(index) * emu::WIDTH<T> / 8;
        return {{at_.address + step, at_.region}, count_ > index ? count_ - index : 0};
    }

    T GetValue(uint64_t index) const
    {
        std::remove_const_t<T> value;
        emu::engine->read("GetValue", (*this)[index].at_, &value, sizeof value);
        return value;
    }
    void SetValue(uint64_t index, T value) const
    {
        emu::engine->write("SetValue", (*this)[index].at_, &value, sizeof value);
    }
    T &operator()(uint64_t index) const { return *GetPhyAddr(index); }

    template <class U> GlobalTensor<U> ReinterpretCast() const
    {
        return {at_, count_ * emu::WIDTH<T> / emu::WIDTH<U>};
    }
    uint64_t GetSize() const { return count_; }
    T *GetPhyAddr(uint64_t index = 0) const
    {
        return reinterpret_cast<T *>(emu::engine->expose((*this)[index].at_));
    }
    template <CacheRwMode = CacheRwMode::RW> void SetL2CacheHint(CacheMode) {}

    ac_global Place() const { return at_; }

private:
    ac_global at_ = {};
    uint64_t count_ = 0;
};

template <class T> using PrimT = T;

}  // namespace AscendC
