/* Shapes, descriptors and host tensors. */
#ifndef ACLNN_EMU_GRAPH_TENSOR_H
#define ACLNN_EMU_GRAPH_TENSOR_H

#include "types.h"

namespace ge {

class Shape {
public:
    Shape() {}
    explicit Shape(const std::vector<int64_t> &dims) : dims_(dims) {}

    size_t GetDimNum() const { return dims_.size() == 1 && dims_[0] == -2 ? 0 : dims_.size(); }
    int64_t GetDim(size_t index) const { return index < dims_.size() ? dims_[index] : 0; }
    std::vector<int64_t> GetDims() const { return dims_; }

    graphStatus SetDim(size_t index, int64_t size)
    {
        if (index < dims_.size()) {
            dims_[index] = size;
        }
        return aclnn_emu::status_of(index < dims_.size());
    }

    /* 0 without dimensions or on overflow, and -1 if one is unknown. */
    int64_t GetShapeSize() const
    {
        int64_t count = dims_.empty() ? 0 : 1;
        for (int64_t size : dims_) {
            if (size == UNKNOWN_DIM || size == UNKNOWN_DIM_NUM) {
                return UNKNOWN_DIM;
            }
            if (__builtin_mul_overflow(count, size, &count)) {
                return 0;
            }
        }
        return count;
    }

private:
    std::vector<int64_t> dims_;
};

class TensorDesc {
public:
    typedef std::vector<std::pair<int64_t, int64_t>> Ranges;

    TensorDesc() {}
    explicit TensorDesc(Shape shape, Format format = FORMAT_ND, DataType type = DT_FLOAT)
        : shape_(shape), format_(format), type_(type)
    {
    }

    void Update(const Shape &shape, Format format = FORMAT_ND, DataType type = DT_FLOAT)
    {
        shape_ = shape;
        format_ = format;
        type_ = type;
    }

    Shape GetShape() const { return shape_; }
    void SetShape(const Shape &shape) { shape_ = shape; }
    Shape GetOriginShape() const { return origin_shape_; }
    void SetOriginShape(const Shape &shape) { origin_shape_ = shape; }
    Format GetFormat() const { return format_; }
    void SetFormat(Format format) { format_ = format; }
    Format GetOriginFormat() const { return origin_format_; }
    void SetOriginFormat(Format format) { origin_format_ = format; }
    DataType GetDataType() const { return type_; }
    void SetDataType(DataType type) { type_ = type; }
    Placement GetPlacement() const { return placement_; }
    void SetPlacement(Placement placement) { placement_ = placement; }
    int64_t GetRealDimCnt() const { return real_dim_count_; }
    void SetRealDimCnt(int64_t count) { real_dim_count_ = count; }
    int64_t GetSize() const { return size_; }
    void SetSize(int64_t size) { size_ = size; }
    std::string GetName() const { return name_; }
    graphStatus GetName(AscendString &name) const { return name = name_.c_str(), GRAPH_SUCCESS; }
    void SetName(const aclnn_emu::Text &name) { name_ = name; }
    graphStatus GetShapeRange(Ranges &ranges) const { return ranges = ranges_, GRAPH_SUCCESS; }
    graphStatus SetShapeRange(const Ranges &ranges) { return ranges_ = ranges, GRAPH_SUCCESS; }

private:
    Shape shape_, origin_shape_;
    Format format_ = FORMAT_ND, origin_format_ = FORMAT_ND;
    DataType type_ = DT_FLOAT;
    Placement placement_ = kPlacementHost;
    int64_t real_dim_count_ = 0, size_ = 0;
    std::string name_;
    Ranges ranges_;
};

/* Copies share one descriptor and one buffer. */
class Tensor {
public:
    typedef std::function<void(uint8_t *)> DeleteFunc;

    Tensor() : state_(new State) {}
    explicit Tensor(const TensorDesc &desc) : Tensor() { state_->desc = desc; }
    Tensor(const TensorDesc &desc, const uint8_t *data, size_t size) : Tensor(desc)
    {
        SetData(data, size);
    }
    Tensor(const TensorDesc &desc, const std::vector<uint8_t> &data) : Tensor(desc)
    {
        SetData(data);
    }
    /* Declared so that there is no move, which would leave a tensor without state. */
    Tensor(const Tensor &) = default;
    Tensor &operator=(const Tensor &) = default;

    Tensor Clone() const { return Tensor(state_->desc, state_->data, state_->size); }
    TensorDesc GetTensorDesc() const { return state_->desc; }
    graphStatus SetTensorDesc(const TensorDesc &desc) { return state_->desc = desc, GRAPH_SUCCESS; }
    DataType GetDataType() const { return state_->desc.GetDataType(); }
    Format GetFormat() const { return state_->desc.GetFormat(); }
    Placement GetPlacement() const { return state_->desc.GetPlacement(); }

    uint8_t *GetData() { return state_->data; }
    const uint8_t *GetData() const { return state_->data; }
    size_t GetSize() const { return state_->size; }

    graphStatus SetData(const std::vector<uint8_t> &data)
    {
        return SetData(data.data(), data.size());
    }

    graphStatus SetData(const uint8_t *data, size_t size)
    {
        uint8_t *copy = data && size ? new uint8_t[size] : nullptr;
        if (copy) {
            std::memcpy(copy, data, size);
        }
        SetData(copy, copy ? size : 0, delete_copy);
        return aclnn_emu::status_of(data || !size);
    }

    /* Takes the buffer over. */
    graphStatus SetData(uint8_t *data, size_t size, const DeleteFunc &deleter)
    {
        state_->release();
        state_->data = data;
        state_->size = size;
        state_->deleter = deleter;
        return GRAPH_SUCCESS;
    }

private:
    struct State {
        TensorDesc desc;
        uint8_t *data = nullptr;
        size_t size = 0;
        DeleteFunc deleter;

        ~State() { release(); }
        void release()
        {
            if (data && deleter) {
                deleter(data);
            }
        }
    };

    static void delete_copy(uint8_t *copy) { delete[] copy; }

    std::shared_ptr<State> state_;
};

}  // namespace ge

#endif
