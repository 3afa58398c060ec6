/* A node of a graph. It only records; the emulator checks the graph when it gets it. */
#ifndef ACLNN_EMU_GRAPH_OPERATOR_H
#define ACLNN_EMU_GRAPH_OPERATOR_H

#include "node.h"

namespace ge {

/* Copies share one node. */
class Operator {
    typedef aclnn_emu::Text Text;

public:
    Operator() : Operator("", "") {}
    explicit Operator(const Text &type) : Operator(type, type)
    {
        node_->name += "_" + std::to_string(node_->number);
    }
    Operator(const Text &name, const Text &type)
        : node_(new aclnn_emu::Node), cluster_(new aclnn_emu::Cluster(node_))
    {
        node_->name = name;
        node_->type = type;
    }
    Operator(const Operator &) = default;
    Operator &operator=(const Operator &) = default;
    virtual ~Operator() {}

    bool IsEmpty() const { return node_->type.empty(); }
    std::string GetName() const { return node_->name; }
    std::string GetOpType() const { return node_->type; }
    graphStatus GetName(AscendString &name) const
    {
        return name = node_->name.c_str(), GRAPH_SUCCESS;
    }
    graphStatus GetOpType(AscendString &type) const
    {
        return type = node_->type.c_str(), GRAPH_SUCCESS;
    }
    size_t GetInputsSize() const { return node_->inputs.slot_count(); }
    size_t GetOutputsSize() const { return node_->outputs.slot_count(); }

    Operator &SetInput(const Text &input, const Operator &source)
    {
        return connect(node_->inputs.slot_named(input), input, source, -1);
    }
    Operator &SetInput(const Text &input, const Operator &source, uint32_t output)
    {
        return connect(node_->inputs.slot_named(input), input, source, output);
    }
    Operator &SetInput(const Text &input, const Operator &source, const Text &output)
    {
        int64_t position = source.node_->outputs.position_of(output);
        if (position < 0) {
            node_->mistake = "input " + input + " names the output \"" + output + "\", which \"" +
                             source.node_->name + "\" lacks";
        }
        return connect(node_->inputs.slot_named(input), input, source, position);
    }
    Operator &SetInput(uint32_t input, const Operator &source, uint32_t output)
    {
        return connect(node_->inputs.slot_at(input), std::to_string(input), source, output);
    }
    Operator &AddControlInput(const Operator &source)
    {
        aclnn_emu::Cluster::join(cluster_, source.cluster_);
        node_->controls.push_back(source.node_);
        return *this;
    }

#define ACLNN_EMU_DESCRIPTORS(Side, ports)                                                         \
    TensorDesc Get##Side##Desc(uint32_t index) const { return desc_of(ports.slot_at(index)); }     \
    TensorDesc Get##Side##Desc(const Text &name) const { return desc_of(ports.slot_named(name)); } \
    TensorDesc Get##Side##DescByName(const Text &name) const { return Get##Side##Desc(name); }     \
    TensorDesc GetDynamic##Side##Desc(const Text &name, uint32_t member) const                     \
    {                                                                                              \
        return Get##Side##Desc(name + std::to_string(member));                                     \
    }                                                                                              \
    graphStatus Update##Side##Desc(uint32_t index, const TensorDesc &desc)                         \
    {                                                                                              \
        return describe(ports.slot_at(index), desc);                                               \
    }                                                                                              \
    graphStatus Update##Side##Desc(const Text &name, const TensorDesc &desc)                       \
    {                                                                                              \
        return describe(ports.slot_named(name), desc);                                             \
    }                                                                                              \
    graphStatus UpdateDynamic##Side##Desc(const Text &name, uint32_t member,                       \
                                          const TensorDesc &desc)                                  \
    {                                                                                              \
        return Update##Side##Desc(name + std::to_string(member), desc);                            \
    }
    ACLNN_EMU_DESCRIPTORS(Input, node_->inputs)
    ACLNN_EMU_DESCRIPTORS(Output, node_->outputs)
#undef ACLNN_EMU_DESCRIPTORS

    Operator &SetAttr(const Text &name, const aclnn_emu::Value &value)
    {
        if (aclnn_emu::Value *known = attribute(name)) {
            *known = value;
        } else {
            node_->attributes.push_back(aclnn_emu::Attribute{name, value});
        }
        return *this;
    }
    template <class T> graphStatus GetAttr(const Text &name, T &value) const
    {
        const aclnn_emu::Value *known = attribute(name);
        return aclnn_emu::status_of(known && known->get(value));
    }

protected:
    /* For the classes that REG_OP defines. */
    aclnn_emu::Node &aclnn_emu_node() { return *node_; }

private:
    friend class Graph;

    Operator(aclnn_emu::Node *node, const aclnn_emu::Cluster::Pointer &cluster)
        : node_(node), cluster_(cluster)
    {
    }

    Operator &connect(aclnn_emu::Slot *slot, const std::string &input, const Operator &source,
                      int64_t output)
    {
        aclnn_emu::Cluster::join(cluster_, source.cluster_);
        if (slot) {
            slot->source = source.node_;
            slot->output = output;
        } else {
            node_->mistake = "the program connects \"" + input + "\", which is not among its inputs";
        }
        return *this;
    }

    aclnn_emu::Value *attribute(const std::string &name) const
    {
        for (aclnn_emu::Attribute &each : node_->attributes) {
            if (each.name == name) {
                return &each.value;
            }
        }
        return nullptr;
    }

    static TensorDesc desc_of(const aclnn_emu::Slot *slot)
    {
        return slot ? slot->desc : TensorDesc();
    }

    static graphStatus describe(aclnn_emu::Slot *slot, const TensorDesc &desc)
    {
        if (slot) {
            slot->desc = desc;
            slot->is_described = true;
        }
        return aclnn_emu::status_of(slot != nullptr);
    }

    aclnn_emu::Node *node_;
    aclnn_emu::Cluster::Pointer cluster_;
};

}  // namespace ge

#endif
