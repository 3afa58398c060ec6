/* What an operator's host functions are given. */
#pragma once

#include "platform.h"
#include "tensors.h"

namespace gert {

struct AnchorInstanceInfo {
    size_t GetInstanceNum() const { return count; }
    size_t GetInstanceStart() const { return start; }
    size_t start = 0, count = 0;
};

/* A plain index counts the tensors that are there; an IR index counts the declared inputs. */
class ComputeNodeInfo {
public:
    explicit ComputeNodeInfo(const ac_tiling_call &call)
        : type_(call.type), attributes_(call.attributes, call.attribute_count)
    {
        for (const ac_tensor *each = call.tensors; each < call.tensors + call.tensor_count;
             ++each) {
            Side &side = each->is_output ? outputs_ : inputs_;
            AnchorInstanceInfo &port = side.ports[each->port];
            port.start = port.count++ ? port.start : side.tensors.size();
            side.tensors.emplace_back(*each);
        }
    }

    const char *GetNodeType() const { return type_; }
    const char *GetNodeName() const { return type_; }
    const RuntimeAttrs *GetAttrs() const { return &attributes_; }
    size_t GetInputsNum() const { return inputs_.tensors.size(); }
    size_t GetOutputsNum() const { return outputs_.tensors.size(); }
    const AnchorInstanceInfo *GetInputInstanceInfo(size_t ir) const { return &inputs_.ports[ir]; }
    const AnchorInstanceInfo *GetOutputInstanceInfo(size_t ir) const { return &outputs_.ports[ir]; }

protected:
    struct Side {
        const Tensor *At(size_t index) const
        {
            return index < tensors.size() ? &tensors[index] : nullptr;
        }
        const Tensor *At(size_t ir, size_t member) const
        {
            return member < ports[ir].count ? At(ports[ir].start + member) : nullptr;
        }
        std::vector<Tensor> tensors;
        mutable std::map<size_t, AnchorInstanceInfo> ports;
    };

    const char *type_;
    RuntimeAttrs attributes_;
    Side inputs_, outputs_;
};

class ExtendedKernelContext : public ComputeNodeInfo {
public:
    using ComputeNodeInfo::ComputeNodeInfo;
    using Desc = const CompileTimeTensorDesc *;

    const ComputeNodeInfo *GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const { return GetInputsNum(); }
    size_t GetComputeNodeOutputNum() const { return GetOutputsNum(); }
    const AnchorInstanceInfo *GetIrInputInstanceInfo(size_t ir) const
    {
        return GetInputInstanceInfo(ir);
    }
    const AnchorInstanceInfo *GetIrOutputInstanceInfo(size_t ir) const
    {
        return GetOutputInstanceInfo(ir);
    }

    const Tensor *GetInputTensor(size_t index) const { return inputs_.At(index); }
    const Tensor *GetRequiredInputTensor(size_t ir) const { return inputs_.At(ir, 0); }
    const Tensor *GetOptionalInputTensor(size_t ir) const { return inputs_.At(ir, 0); }
    const Tensor *GetDynamicInputTensor(size_t ir, size_t member) const
    {
        return inputs_.At(ir, member);
    }

    Desc GetInputDesc(size_t index) const { return inputs_.At(index); }
    Desc GetRequiredInputDesc(size_t ir) const { return inputs_.At(ir, 0); }
    Desc GetOptionalInputDesc(size_t ir) const { return inputs_.At(ir, 0); }
    Desc GetDynamicInputDesc(size_t ir, size_t member) const { return inputs_.At(ir, member); }
    Desc GetOutputDesc(size_t index) const { return outputs_.At(index); }
};

class TilingData {
public:
    void *GetData() { return bytes_.data(); }
    size_t GetCapacity() const { return bytes_.size(); }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }

    template <class T> ge::graphStatus Append(const T *values, size_t count)
    {
        if (size_ + count * sizeof(T) > GetCapacity()) {
            return ge::GRAPH_FAILED;
        }
        std::memcpy(&bytes_[size_], values, count * sizeof(T));
        size_ += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }
    template <class T> ge::graphStatus Append(const T &value) { return Append(&value, 1); }

    /* A card's build sizes the buffer for the structure, however large. */
    void Reserve(size_t size) { bytes_.resize(std::max(size, bytes_.size())); }

private:
    std::vector<uint8_t> bytes_ = std::vector<uint8_t>(AC_TILING_CAPACITY);
    size_t size_ = 0;
};

class TilingParseContext : public ExtendedKernelContext {
public:
    explicit TilingParseContext(const ac_tiling_call &call)
        : ExtendedKernelContext(call), platform_{call.platform} {}

    fe::PlatFormInfos *GetPlatformInfo() const { return &platform_; }
    const char *GetCompiledJson() const { return "{}"; }
    template <class T> T *GetCompiledInfo() { return static_cast<T *>(compile_info.get()); }

    std::shared_ptr<void> compile_info;

private:
    mutable fe::PlatFormInfos platform_;
};

class TilingContext : public TilingParseContext {
public:
    explicit TilingContext(ac_tiling_call &call) : TilingParseContext(call), call_(call) {}

    const StorageShape *GetInputShape(size_t index) const { return ShapeOf(inputs_.At(index)); }
    const StorageShape *GetRequiredInputShape(size_t ir) const
    {
        return ShapeOf(inputs_.At(ir, 0));
    }
    const StorageShape *GetOptionalInputShape(size_t ir) const
    {
        return ShapeOf(inputs_.At(ir, 0));
    }
    const StorageShape *GetDynamicInputShape(size_t ir, size_t member) const
    {
        return ShapeOf(inputs_.At(ir, member));
    }
    const StorageShape *GetOutputShape(size_t index) const { return ShapeOf(outputs_.At(index)); }

    template <class T = void> const T *GetCompileInfo() const
    {
        return static_cast<const T *>(compile_info.get());
    }
    int32_t GetDeterministic() const { return call_.is_deterministic; }

    uint64_t GetTilingKey() const { return call_.key; }
    ge::graphStatus SetTilingKey(uint64_t key) { return Set(call_.key, key); }
    uint32_t GetBlockDim() const { return call_.blocks; }
    ge::graphStatus SetBlockDim(uint32_t count) { return Set(call_.blocks, count); }
    ge::graphStatus SetSimdNumBlocks(uint32_t count) { return SetBlockDim(count); }

    /* These guide a card's scheduling, and change no result. */
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }

    TilingData *GetRawTilingData() { return &data_; }
    template <class T> T *GetTilingData()
    {
        data_.Reserve(sizeof(T));
        data_.SetDataSize(sizeof(T));
        return static_cast<T *>(data_.GetData());
    }

    size_t GetWorkspaceNum() const { return workspace_count_; }
    size_t *GetWorkspaceSizes(size_t count)
    {
        return count > AC_MAX_WORKSPACES ? nullptr : (workspace_count_ = count, workspaces_);
    }

private:
    static const StorageShape *ShapeOf(const Tensor *tensor)
    {
        return tensor ? &tensor->GetShape() : nullptr;
    }
    static ge::graphStatus Set(uint64_t &field, uint64_t value)
    {
        field = value;
        return ge::GRAPH_SUCCESS;
    }

    ac_tiling_call &call_;
    TilingData data_;
    size_t workspaces_[AC_MAX_WORKSPACES] = {}, workspace_count_ = 0;
};

/* aclnn never infers shapes or types, so no such context is ever made: these need only compile. */
class InferShapeContext : public ExtendedKernelContext {
public:
    const Shape *GetInputShape(size_t index) const;
    const Shape *GetRequiredInputShape(size_t ir) const;
    const Shape *GetOptionalInputShape(size_t ir) const;
    const Shape *GetDynamicInputShape(size_t ir, size_t member) const;
    Shape *GetOutputShape(size_t index);
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    ge::DataType GetInputDataType(size_t index) const;
    ge::DataType GetRequiredInputDataType(size_t ir) const;
    ge::DataType GetOptionalInputDataType(size_t ir) const;
    ge::DataType GetDynamicInputDataType(size_t ir, size_t member) const;
    ge::DataType GetOutputDataType(size_t index) const;
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type);
};

}  // namespace gert
