/* REG_OP(Name).INPUT(x, ...).OUTPUT(y, ...).OP_END_FACTORY_REG(Name) defines ge::op::Name.
 *
 * Each macro stands after a dot, so it first finishes the member function that the one before left
 * open, with a call of its own function. It then adds its accessors, and leaves its own function
 * open. The helpers take the name as "x" and _x, since x itself may be a macro of the program.
 * Lists of types are dropped: the operator that a node is lowered onto checks its dtypes. */
#ifndef ACLNN_EMU_GRAPH_REGISTRATION_H
#define ACLNN_EMU_GRAPH_REGISTRATION_H

#include "operator.h"

namespace ge {
namespace aclnn_emu {

typedef int64_t OpInt;
typedef float OpFloat;
typedef bool OpBool;
typedef std::string OpString;
typedef DataType OpType;
typedef Tensor OpTensor;
typedef std::vector<int64_t> OpListInt;
typedef std::vector<float> OpListFloat;
typedef std::vector<bool> OpListBool;
typedef std::vector<std::string> OpListString;
typedef std::vector<DataType> OpListType;
typedef std::vector<Tensor> OpListTensor;
typedef std::vector<std::vector<int64_t>> OpListListInt;
typedef std::vector<uint8_t> OpBytes;

/* Only a string attribute takes the other two kinds of string. */
template <class T> struct Spellings {
    class Plain {
        Plain();
    };
    class Ascend {
        Ascend();
    };
};
template <> struct Spellings<std::string> {
    typedef const char *Plain;
    typedef AscendString Ascend;
};
template <class T> Value spelled(const T &) { return Value(); }
inline Value spelled(const char *text) { return Value(text); }
inline Value spelled(const AscendString &text) { return Value(text); }

}  // namespace aclnn_emu
}  // namespace ge

#define ACLNN_EMU_CLASS(Name, type)                                                                \
    class Name : public ::ge::Operator {                                                           \
        typedef Name Self_;                                                                        \
        typedef ::ge::aclnn_emu::Port Port_;                                                       \
                                                                                                   \
    public:                                                                                        \
        Name() : ::ge::Operator(type) { declare_(); }                                              \
        explicit Name(const char *name_) : ::ge::Operator(name_, type) { declare_(); }             \
        explicit Name(const std::string &name_) : Name(name_.c_str()) {}                           \
        explicit Name(const ::ge::AscendString &name_) : Name(name_.GetString()) {}                \
                                                                                                   \
    private:                                                                                       \
        void declare_()                                                                            \
        {                                                                                          \
            (*this)

#define ACLNN_EMU_INPUT(text, x, kind)                                                             \
    declare_input##x();                                                                            \
    }                                                                                              \
                                                                                                   \
public:                                                                                            \
    static const std::string name_in##x() { return text; }                                         \
    Self_ &set_input##x(const ::ge::Operator &from_) { return SetInput(text, from_), *this; }      \
    Self_ &set_input##x(const ::ge::Operator &from_, uint32_t output_)                             \
    {                                                                                              \
        return SetInput(text, from_, output_), *this;                                              \
    }                                                                                              \
    Self_ &set_input##x(const ::ge::Operator &from_, const std::string &output_)                   \
    {                                                                                              \
        return SetInput(text, from_, output_), *this;                                              \
    }                                                                                              \
    Self_ &set_input##x##_by_name(const ::ge::Operator &from_, const char *output_)                \
    {                                                                                              \
        return SetInput(text, from_, output_), *this;                                              \
    }                                                                                              \
    ::ge::TensorDesc get_input_desc##x() const { return GetInputDesc(text); }                      \
    ::ge::graphStatus update_input_desc##x(const ::ge::TensorDesc &desc_)                          \
    {                                                                                              \
        return UpdateInputDesc(text, desc_);                                                       \
    }                                                                                              \
                                                                                                   \
private:                                                                                           \
    void declare_input##x()                                                                        \
    {                                                                                              \
        aclnn_emu_node().inputs.declare(text, Port_::kind);                                        \
        (*this)

#define ACLNN_EMU_OUTPUT(text, x)                                                                  \
    declare_output##x();                                                                           \
    }                                                                                              \
                                                                                                   \
public:                                                                                            \
    static const std::string name_out##x() { return text; }                                        \
    ::ge::TensorDesc get_output_desc##x() const { return GetOutputDesc(text); }                    \
    ::ge::graphStatus update_output_desc##x(const ::ge::TensorDesc &desc_)                         \
    {                                                                                              \
        return UpdateOutputDesc(text, desc_);                                                      \
    }                                                                                              \
                                                                                                   \
private:                                                                                           \
    void declare_output##x()                                                                       \
    {                                                                                              \
        aclnn_emu_node().outputs.declare(text, Port_::kRequired);                                  \
        (*this)

/* Ports keep the order of their declaration, wherever the program asks to insert the members. */
#define ACLNN_EMU_DYNAMIC(text, x, side, Side, accessors)                                          \
    declare_##side##x();                                                                           \
    }                                                                                              \
                                                                                                   \
public:                                                                                            \
    Self_ &create_dynamic_##side##x(uint32_t count_, bool = true)                                  \
    {                                                                                              \
        return aclnn_emu_node().side##s.resize_dynamic(text, count_), *this;                       \
    }                                                                                              \
    ::ge::TensorDesc get_dynamic_##side##_desc##x(uint32_t member_) const                          \
    {                                                                                              \
        return GetDynamic##Side##Desc(text, member_);                                              \
    }                                                                                              \
    ::ge::graphStatus update_dynamic_##side##_desc##x(uint32_t member_,                            \
                                                      const ::ge::TensorDesc &desc_)               \
    {                                                                                              \
        return UpdateDynamic##Side##Desc(text, member_, desc_);                                    \
    }                                                                                              \
    accessors(text, x)                                                                             \
                                                                                                   \
private:                                                                                           \
    void declare_##side##x()                                                                       \
    {                                                                                              \
        aclnn_emu_node().side##s.declare(text, Port_::kDynamic);                                   \
        (*this)

#define ACLNN_EMU_NO_SETTERS(text, x)
#define ACLNN_EMU_MEMBER_SETTERS(text, x)                                                          \
    Self_ &create_dynamic_input_byindex##x(uint32_t count_, size_t)                                \
    {                                                                                              \
        return create_dynamic_input##x(count_);                                                    \
    }                                                                                              \
    Self_ &set_dynamic_input##x(uint32_t member_, const ::ge::Operator &from_)                     \
    {                                                                                              \
        return SetInput(text + std::to_string(member_), from_), *this;                             \
    }                                                                                              \
    Self_ &set_dynamic_input##x(uint32_t member_, const ::ge::Operator &from_,                     \
                                const ::ge::aclnn_emu::Text &output_)                              \
    {                                                                                              \
        return SetInput(text + std::to_string(member_), from_, output_), *this;                    \
    }

/* The setter that takes a function does nothing. A literal 0 selects it where the attribute is a
 * DataType, and programs written for hardware contain that. */
#define ACLNN_EMU_ATTR(text, x, T, ...)                                                            \
    declare_attr##x();                                                                             \
    }                                                                                              \
                                                                                                   \
public:                                                                                            \
    static const std::string name_attr##x() { return text; }                                       \
    T get_attr##x() const                                                                          \
    {                                                                                              \
        T value_ = T();                                                                            \
        return GetAttr(text, value_), value_;                                                      \
    }                                                                                              \
    ::ge::graphStatus get_attr##x(::ge::AscendString &value_) const                                \
    {                                                                                              \
        return GetAttr(text, value_);                                                              \
    }                                                                                              \
    Self_ &set_attr##x(const T &value_) { return SetAttr(text, value_), *this; }                   \
    Self_ &set_attr##x(const std::function<T()> &) { return *this; }                               \
    Self_ &set_attr##x(const ::ge::aclnn_emu::Spellings<T>::Plain &value_)                         \
    {                                                                                              \
        return SetAttr(text, ::ge::aclnn_emu::spelled(value_)), *this;                             \
    }                                                                                              \
    Self_ &set_attr##x(const ::ge::aclnn_emu::Spellings<T>::Ascend &value_)                        \
    {                                                                                              \
        return SetAttr(text, ::ge::aclnn_emu::spelled(value_)), *this;                             \
    }                                                                                              \
                                                                                                   \
private:                                                                                           \
    void declare_attr##x()                                                                         \
    {                                                                                              \
        SetAttr(text, __VA_ARGS__);                                                                \
        (*this)

#define REG_OP(Name) \
    namespace op {   \
    ACLNN_EMU_CLASS(Name, #Name)
#define INPUT(x, ...) ACLNN_EMU_INPUT(#x, _##x, kRequired)
#define OPTIONAL_INPUT(x, ...) ACLNN_EMU_INPUT(#x, _##x, kOptional)
#define OUTPUT(x, ...) ACLNN_EMU_OUTPUT(#x, _##x)
#define DYNAMIC_INPUT(x, ...) ACLNN_EMU_DYNAMIC(#x, _##x, input, Input, ACLNN_EMU_MEMBER_SETTERS)
#define DYNAMIC_OUTPUT(x, ...) ACLNN_EMU_DYNAMIC(#x, _##x, output, Output, ACLNN_EMU_NO_SETTERS)
#define ATTR(x, Kind, ...) \
    ACLNN_EMU_ATTR(#x, _##x, ::ge::aclnn_emu::Op##Kind, ::ge::aclnn_emu::Op##Kind(__VA_ARGS__))
#define REQUIRED_ATTR(x, Kind) \
    ACLNN_EMU_ATTR(#x, _##x, ::ge::aclnn_emu::Op##Kind, ::ge::aclnn_emu::Value())
#define DATATYPE(...) \
    IsEmpty();        \
    (*this)
#define OP_END_FACTORY_REG(Name) \
    IsEmpty();                   \
    }                            \
    };                           \
    }

#endif
