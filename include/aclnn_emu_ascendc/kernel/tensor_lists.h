/* A DYNAMIC input or output, as a kernel gets it. In words of 64 bits: the byte offset of the
 * addresses; for each tensor its rank and then its sizes, or one filler; and the addresses. */
#pragma once

#include "tensors.h"

namespace AscendC {

template <class T> class TensorDesc {
public:
    void SetShapeAddr(uint64_t *sizes) { sizes_ = sizes; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t axis) const { return sizes_[axis]; }
    T *GetDataPtr() const { return data_; }
    GlobalTensor<T> GetDataObj() const
    {
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_);
        return tensor;
    }

private:
    friend class ListTensorDesc;
    uint64_t *sizes_ = nullptr, rank_ = 0, index_ = 0;
    T *data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void *list, uint32_t = 0, uint32_t = 0) { Init(list); }
    void Init(void *list, uint32_t = 0, uint32_t = 0) { words_ = static_cast<uint64_t *>(list); }

    uint32_t GetSize() const
    {
        uint32_t count = 0;
        for (const uint64_t *entry = words_ + 1; entry < Addresses(); entry = Next(entry)) {
            ++count;
        }
        return count;
    }

    template <class T> T *GetDataPtr(uint32_t index) const
    {
        return reinterpret_cast<T *>(Addresses()[index]);
    }

    template <class T> void GetDesc(TensorDesc<T> &described, uint32_t index) const
    {
        const uint64_t *entry = words_ + 1;
        for (uint32_t i = 0; i < index; ++i) {
            entry = Next(entry);
        }
        described.rank_ = static_cast<uint32_t>(*entry);
        described.index_ = index;
        described.data_ = GetDataPtr<T>(index);
        if (described.sizes_) {
            std::memcpy(described.sizes_, entry + 1, described.rank_ * sizeof *entry);
        }
    }

private:
    const uint64_t *Addresses() const { return words_ + words_[0] / sizeof *words_; }
    static const uint64_t *Next(const uint64_t *entry)
    {
        uint32_t rank = static_cast<uint32_t>(*entry);
        return entry + 1 + (rank ? rank : 1);
    }

    const uint64_t *words_ = nullptr;
};

}  // namespace AscendC
