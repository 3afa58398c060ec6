/* Shapes, tensors and attributes, as a tiling function sees them. */
#pragma once

#include <limits>

#include "../../aclnn_emu_graph/tensor.h"
#include "../tiling_call.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = AC_MAX_RANK;
    static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

    Shape() = default;
    Shape(std::initializer_list<int64_t> sizes)
    {
        for (int64_t size : sizes) {
            AppendDim(size);
        }
    }

    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }
    int64_t GetDim(size_t axis) const
    {
        return axis < kMaxDimNum ? sizes_[axis] : kInvalidDimValue;
    }
    const int64_t &operator[](size_t axis) const { return sizes_[axis]; }
    int64_t &operator[](size_t axis) { return sizes_[axis]; }

    void SetDim(size_t axis, int64_t size)
    {
        if (axis < kMaxDimNum) {
            sizes_[axis] = size;
            rank_ = std::max(rank_, axis + 1);
        }
    }
    Shape &AppendDim(int64_t size)
    {
        SetDim(rank_, size);
        return *this;
    }

    int64_t GetShapeSize() const
    {
        int64_t count = 1;
        for (size_t axis = 0; axis < rank_; ++axis) {
            if (__builtin_mul_overflow(count, sizes_[axis], &count)) {
                return kInvalidDimValue;
            }
        }
        return count;
    }

    bool operator==(const Shape &other) const
    {
        return rank_ == other.rank_ && std::equal(sizes_, sizes_ + rank_, other.sizes_);
    }
    bool operator!=(const Shape &other) const { return !(*this == other); }

private:
    size_t rank_ = 0;
    int64_t sizes_[kMaxDimNum] = {};
};

class StorageShape {
public:
    StorageShape() = default;
    StorageShape(std::initializer_list<int64_t> origin, std::initializer_list<int64_t> storage)
        : origin_(origin), storage_(storage) {}

    const Shape &GetShape() const { return origin_; }
    const Shape &GetOriginShape() const { return origin_; }
    const Shape &GetStorageShape() const { return storage_; }
    Shape &MutableOriginShape() { return origin_; }
    Shape &MutableStorageShape() { return storage_; }

    bool operator==(const StorageShape &other) const
    {
        return origin_ == other.origin_ && storage_ == other.storage_;
    }
    bool operator!=(const StorageShape &other) const { return !(*this == other); }

private:
    Shape origin_, storage_;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return format; }
    ge::Format GetStorageFormat() const { return format; }
    ge::Format format;
};

class CompileTimeTensorDesc {
public:
    explicit CompileTimeTensorDesc(const ac_tensor &given)
        : type_(ge::DataType(given.type)), format_{ge::Format(given.format)} {}

    ge::DataType GetDataType() const { return type_; }
    const StorageFormat &GetFormat() const { return format_; }
    ge::Format GetOriginFormat() const { return format_.format; }
    ge::Format GetStorageFormat() const { return format_.format; }

private:
    ge::DataType type_;
    StorageFormat format_;
};

/* It has data only if the input is a scalar, or is declared with ValueDepend. */
class Tensor : public CompileTimeTensorDesc {
public:
    explicit Tensor(const ac_tensor &given) : CompileTimeTensorDesc(given), data_(given.data)
    {
        for (int64_t axis = 0; axis < given.rank; ++axis) {
            shape_.MutableOriginShape().AppendDim(given.shape[axis]);
            shape_.MutableStorageShape().AppendDim(given.shape[axis]);
        }
    }

    const StorageShape &GetShape() const { return shape_; }
    const Shape &GetOriginShape() const { return shape_.GetOriginShape(); }
    const Shape &GetStorageShape() const { return shape_.GetStorageShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    size_t GetSize() const { return GetShapeSize() * ge::GetSizeByDataType(GetDataType()); }
    const void *GetAddr() const { return data_; }
    template <class T> const T *GetData() const { return static_cast<const T *>(data_); }

private:
    StorageShape shape_;
    const void *data_;
};

class ContinuousVector {
public:
    explicit ContinuousVector(const ac_attribute &given) : given_(given) {}
    size_t GetSize() const { return given_.count; }
    size_t GetCapacity() const { return given_.count; }
    const void *GetData() const { return given_.data; }

private:
    ac_attribute given_;
};

template <class T> class TypedContinuousVector : public ContinuousVector {
public:
    const T *GetData() const { return static_cast<const T *>(ContinuousVector::GetData()); }
};

class RuntimeAttrs {
public:
    RuntimeAttrs(const ac_attribute *given, size_t count)
        : given_(given), lists_(given, given + count)
    {
    }

    size_t GetAttrNum() const { return lists_.size(); }
    template <class T> const T *GetAttrPointer(size_t index) const
    {
        if (index >= lists_.size()) {
            return nullptr;
        }
        return static_cast<const T *>(given_[index].count < 0 ? given_[index].data
                                                              : &lists_[index]);
    }

    const int64_t *GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float *GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool *GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char *GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const
    {
        return GetAttrPointer<TypedContinuousVector<int64_t>>(index);
    }
    auto GetListFloat(size_t index) const
    {
        return GetAttrPointer<TypedContinuousVector<float>>(index);
    }

private:
    const ac_attribute *given_;
    std::vector<ContinuousVector> lists_;
};

}  // namespace gert
