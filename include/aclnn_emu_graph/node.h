/* Private: what an operator records, and who keeps it alive. */
#ifndef ACLNN_EMU_GRAPH_NODE_H
#define ACLNN_EMU_GRAPH_NODE_H

#include <atomic>

#include "tensor.h"

namespace ge {
namespace aclnn_emu {

/* The value of an attribute. */
struct Value {
    enum Kind { kAbsent, kInteger, kBool, kReal, kText, kTensor, kList };

    Kind kind = kAbsent;
    int64_t integer = 0;
    float real = 0;
    std::string text;
    std::vector<Tensor> tensor; /* at most one; an empty vector allocates nothing */
    std::vector<Value> items;

    Value() {}
    Value(bool value) : kind(kBool), integer(value) {}
    Value(int32_t value) : kind(kInteger), integer(value) {}
    Value(uint32_t value) : kind(kInteger), integer(value) {}
    Value(int64_t value) : kind(kInteger), integer(value) {}
    Value(DataType value) : kind(kInteger), integer(value) {}
    Value(float value) : kind(kReal), real(value) {}
    Value(const char *value) : kind(kText), text(Text(value)) {}
    Value(const std::string &value) : kind(kText), text(value) {}
    Value(const AscendString &value) : kind(kText), text(Text(value)) {}
    Value(const Tensor &value) : kind(kTensor), tensor(1, value.Clone()) {}
    Value(std::initializer_list<int64_t> values) : kind(kList), items(values.begin(), values.end())
    {
    }
    template <class T> Value(const std::vector<T> &values) : kind(kList)
    {
        for (const T &value : values) {
            items.push_back(Value(value));
        }
    }

    bool get(bool &out) const { return kind == kBool && (out = integer != 0, true); }
    bool get(float &out) const { return kind == kReal && (out = real, true); }
    bool get(std::string &out) const { return kind == kText && (out = text, true); }
    bool get(AscendString &out) const { return kind == kText && (out = text.c_str(), true); }
    bool get(Tensor &out) const { return kind == kTensor && (out = tensor[0].Clone(), true); }
    template <class T> bool get(T &out) const
    {
        return kind == kInteger && (out = static_cast<T>(integer), true);
    }
    template <class T> bool get(std::vector<T> &out) const
    {
        out.clear();
        for (const Value &item : items) {
            T value = T();
            if (!item.get(value)) {
                return false;
            }
            out.push_back(value);
        }
        return kind == kList;
    }
};

struct Attribute {
    std::string name;
    Value value;
};

struct Node;

/* One tensor of a port. Only an input has a source. */
struct Slot {
    TensorDesc desc;
    bool is_described = false;
    Node *source = nullptr;
    int64_t output = 0; /* of the source; -1 if none was named */
};

struct Port {
    enum Kind { kRequired, kOptional, kDynamic };

    std::string name;
    Kind kind;
    std::vector<Slot> slots;
};

struct Ports : std::vector<Port> {
    void declare(const char *name, Port::Kind kind)
    {
        push_back(Port{name, kind, std::vector<Slot>(kind == Port::kDynamic ? 0 : 1)});
    }

    void resize_dynamic(const std::string &name, uint32_t count)
    {
        for (Port &port : *this) {
            if (port.name == name) {
                port.slots.resize(count);
            }
        }
    }

    /* The position of a slot among all of them, or -1. Member 2 of a dynamic port x is "x2". */
    int64_t position_of(const std::string &name) const
    {
        size_t before = 0;
        for (const Port &port : *this) {
            if (port.kind != Port::kDynamic && name == port.name) {
                return static_cast<int64_t>(before);
            }
            if (port.kind == Port::kDynamic && name.compare(0, port.name.size(), port.name) == 0) {
                size_t member = std::strtoul(name.c_str() + port.name.size(), nullptr, 10);
                if (member < port.slots.size() && name == port.name + std::to_string(member)) {
                    return static_cast<int64_t>(before + member);
                }
            }
            before += port.slots.size();
        }
        return -1;
    }

    Slot *slot_at(int64_t position)
    {
        for (Port &port : *this) {
            if (static_cast<size_t>(position) < port.slots.size()) {
                return &port.slots[static_cast<size_t>(position)];
            }
            position -= static_cast<int64_t>(port.slots.size());
        }
        return nullptr;
    }

    Slot *slot_named(const std::string &name) { return slot_at(position_of(name)); }

    size_t slot_count() const
    {
        size_t count = 0;
        for (const Port &port : *this) {
            count += port.slots.size();
        }
        return count;
    }
};

inline uint64_t next_node_number()
{
    static std::atomic<uint64_t> count(0);
    return count++;
}

struct Node {
    uint64_t number = next_node_number();
    std::string name, type;
    Ports inputs, outputs;
    std::vector<Attribute> attributes;
    std::vector<Node *> controls;
    std::string mistake; /* of a setter, which has no status to return */
};

/* Owns the nodes that edges join, so that edges can be plain pointers: a cycle leaks nothing, and
 * a long chain is freed without recursion. */
class Cluster {
public:
    typedef std::shared_ptr<Cluster> Pointer;

    explicit Cluster(Node *first) : nodes_(1, first) {}
    Cluster(const Cluster &) = delete;
    ~Cluster()
    {
        for (Node *node : nodes_) {
            delete node;
        }
    }

    static Pointer owner(Pointer cluster)
    {
        while (cluster->merged_into_) {
            cluster = cluster->merged_into_;
        }
        return cluster;
    }

    static void join(const Pointer &one, const Pointer &other)
    {
        Pointer larger = owner(one), smaller = owner(other);
        if (larger->nodes_.size() < smaller->nodes_.size()) {
            larger.swap(smaller);
        }
        if (larger != smaller) {
            for (Node *node : smaller->nodes_) {
                larger->nodes_.push_back(node);
            }
            smaller->nodes_.clear();
            smaller->merged_into_ = larger;
        }
    }

    const std::vector<Node *> &nodes() const { return nodes_; }

private:
    std::vector<Node *> nodes_;
    Pointer merged_into_;
};

}  // namespace aclnn_emu
}  // namespace ge

#endif
