/* Private: writes what has been recorded as aclnn_emu/_graph/records.py reads it. */
#ifndef ACLNN_EMU_GRAPH_JSON_H
#define ACLNN_EMU_GRAPH_JSON_H

#include "node.h"

namespace ge {
namespace aclnn_emu {

/* Each value is followed by a comma, which a closing bracket takes back. */
class Json {
public:
    const char *data() const { return text_.data(); }
    size_t size() const { return text_.size() - 1; }

    Json &open(char bracket = '[') { return text_ += bracket, *this; }
    Json &close(char bracket = ']')
    {
        if (text_.back() == ',') {
            text_.pop_back();
        }
        return text_ += bracket, word("");
    }
    Json &key(const std::string &name) { return add(name).text_.back() = ':', *this; }
    Json &word(const std::string &word) { return text_ += word, text_ += ',', *this; }

    Json &add(int64_t number) { return word(std::to_string(number)); }
    Json &add(const Node *node)
    {
        return node ? add(static_cast<int64_t>(node->number)) : word("null");
    }
    Json &add(const std::string &text)
    {
        text_ += '"';
        for (char each : text) {
            if (each == '"' || each == '\\') {
                text_ += '\\';
            }
            text_ += each;
        }
        return word("\"");
    }
    template <class T> Json &add(const std::vector<T> &items)
    {
        open();
        for (const T &item : items) {
            add(item);
        }
        return close();
    }

    Json &add(const TensorDesc &desc)
    {
        open().add(desc.GetDataType()).add(desc.GetFormat());
        return add(desc.GetShape().GetDims()).close();
    }
    Json &add(const Tensor &tensor)
    {
        open('{').key("desc").add(tensor.GetTensorDesc());
        key("address").word(std::to_string(reinterpret_cast<uintptr_t>(tensor.GetData())));
        return key("size").word(std::to_string(tensor.GetSize())).close('}');
    }
    Json &add(const Value &value)
    {
        uint32_t bits; /* as text, a float would depend on the locale */
        std::memcpy(&bits, &value.real, sizeof bits);
        switch (value.kind) {
        case Value::kInteger: return add(value.integer);
        case Value::kBool: return word(value.integer ? "true" : "false");
        case Value::kReal: return open('{').key("float").word(std::to_string(bits)).close('}');
        case Value::kText: return add(value.text);
        case Value::kTensor: return add(value.tensor[0]);
        case Value::kList: return add(value.items);
        default: return word("null");
        }
    }
    Json &add(const Attribute &each) { return open().add(each.name).add(each.value).close(); }
    Json &add(const Slot &slot)
    {
        open().add(slot.source).add(slot.output);
        return (slot.is_described ? add(slot.desc) : word("null")).close();
    }
    Json &add(const Port &port)
    {
        return open().add(port.name).add(port.kind).add(port.slots).close();
    }
    Json &add(const Node &node)
    {
        open().add(&node).add(node.name).add(node.type).add(node.inputs).add(node.outputs);
        return add(node.attributes).add(node.controls).add(node.mistake).close();
    }

    template <class String> Json &add(const std::map<String, String> &options)
    {
        open();
        for (const auto &option : options) {
            open().add(Text(option.first)).add(Text(option.second)).close();
        }
        return close();
    }

private:
    std::string text_;
};

}  // namespace aclnn_emu
}  // namespace ge

#endif
