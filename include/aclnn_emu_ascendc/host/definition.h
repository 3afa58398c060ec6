/* An operator's definition, and the registration of its host functions. */
#pragma once

#include <deque>

#include "contexts.h"

namespace aclnn_emu_ascendc {

/* Members of a JSON object, which is how a definition reaches the emulator. A later value of a
 * member replaces an earlier one. */
class Record {
public:
    void Set(const char *key, const char *text);
    void Set(const char *key, int64_t number);
    void Set(const char *key, double number);
    void Set(const char *key, const std::vector<int64_t> &numbers);
    void Set(const char *key, const std::vector<double> &numbers);
    std::string name, members;
};

struct HostFunctions {
    ge::graphStatus (*tiling)(gert::TilingContext *) = nullptr;
    ge::graphStatus (*parse)(gert::TilingParseContext *) = nullptr;
    std::shared_ptr<void> (*make_compile_info)() = nullptr;
};

HostFunctions &FunctionsOf(const char *type);

}  // namespace aclnn_emu_ascendc

/* A setter that matters only to graph mode, or to how a card's build is optimised. */
#define ACLNN_EMU_IGNORED(Name) \
    template <class... Values> auto &Name(const Values &...) { return *this; }

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class DependScope { ALL, TILING };
enum class InitValueType { INIT_VALUE_UINT64_T };

class OpParamDef : public aclnn_emu_ascendc::Record {
public:
    using Types = std::vector<ge::DataType>;
    using Formats = std::vector<ge::Format>;

    OpParamDef &ParamType(Option option) { return With("option", int64_t{option}); }
    OpParamDef &DataType(const Types &types);
    OpParamDef &DataTypeList(const Types &types)
    {
        return DataType(types).With("any_type", int64_t{1});
    }
    OpParamDef &Format(const Formats &formats);
    OpParamDef &FormatList(const Formats &formats)
    {
        return Format(formats).With("any_format", int64_t{1});
    }
    OpParamDef &Follow(const char *other, FollowType what = FollowType::ALL)
    {
        return With("follows", other).With("follows_in", int64_t(what));
    }
    OpParamDef &AutoContiguous() { return With("strided", "copy"); }
    OpParamDef &IgnoreContiguous() { return With("strided", "ignore"); }
    OpParamDef &Scalar() { return With("form", "scalar"); }
    OpParamDef &ScalarList() { return With("form", "scalar list"); }
    OpParamDef &ValueDepend(Option, DependScope = DependScope::ALL)
    {
        return With("form", "values");
    }
    OpParamDef &To(ge::DataType type) { return With("to", int64_t{type}); }
    OpParamDef &To(const char *input) { return With("to", input); }
    OpParamDef &Version(uint32_t version) { return With("version", int64_t{version}); }
    OpParamDef &InitValue(uint64_t value) { return With("initial", int64_t(value)); }
    OpParamDef &OutputShapeDependOnCompute() { return With("form", "resized"); }
    OpParamDef &UnknownShapeFormat(const Formats &) { return *this; }
    OpParamDef &DataTypeForBinQuery(const Types &) { return *this; }
    OpParamDef &FormatForBinQuery(const Formats &) { return *this; }
    ACLNN_EMU_IGNORED(Comment)

private:
    template <class T> OpParamDef &With(const char *key, const T &value)
    {
        Set(key, value);
        return *this;
    }
};

class OpAttrDef : public aclnn_emu_ascendc::Record {
public:
    OpAttrDef &AttrType(Option option) { return With("option", int64_t{option}); }
    OpAttrDef &Version(uint32_t version) { return With("version", int64_t{version}); }
    OpAttrDef &Bool(bool value = false) { return Typed("bool", int64_t{value}); }
    OpAttrDef &Int(int64_t value = 0) { return Typed("int", value); }
    OpAttrDef &Float(float value = 0) { return Typed("float", double{value}); }
    OpAttrDef &String(const char *value = "") { return Typed("string", value); }
    OpAttrDef &ListInt(const std::vector<int64_t> &values = {})
    {
        return Typed("list_int", values);
    }
    OpAttrDef &ListBool(const std::vector<bool> &values = {});
    OpAttrDef &ListFloat(const std::vector<float> &values = {});
    ACLNN_EMU_IGNORED(Comment)

private:
    template <class T> OpAttrDef &With(const char *key, const T &value)
    {
        Set(key, value);
        return *this;
    }
    template <class T> OpAttrDef &Typed(const char *type, const T &value)
    {
        return With("type", type).With("default", value);
    }
};

/* The inputs and outputs of an operator, or what one product changes in them. */
class OpPorts : public aclnn_emu_ascendc::Record {
public:
    OpPorts();
    OpPorts(const OpPorts &);
    ~OpPorts();
    OpParamDef &Input(const char *name);
    OpParamDef &Output(const char *name);
    std::deque<OpParamDef> declared_inputs, declared_outputs;
};

class OpAICoreConfig : public OpPorts {
public:
    OpAICoreConfig(const char * = nullptr) {}
    OpAICoreConfig &ExtendCfgInfo(const char *key, const char *value)
    {
        Set(key, value);
        return *this;
    }
    ACLNN_EMU_IGNORED(DynamicCompileStaticFlag)
    ACLNN_EMU_IGNORED(DynamicFormatFlag)
    ACLNN_EMU_IGNORED(DynamicRankSupportFlag)
    ACLNN_EMU_IGNORED(DynamicShapeSupportFlag)
    ACLNN_EMU_IGNORED(NeedCheckSupportFlag)
    ACLNN_EMU_IGNORED(PrecisionReduceFlag)
};

class OpAICoreDef {
public:
    OpAICoreDef &SetTiling(ge::graphStatus (*function)(gert::TilingContext *))
    {
        tiling = function;
        return *this;
    }
    OpAICoreDef &AddConfig(const char *soc, const OpAICoreConfig &config = {});
    ACLNN_EMU_IGNORED(SetCheckSupport)
    ACLNN_EMU_IGNORED(SetOpSelectFormat)

    ge::graphStatus (*tiling)(gert::TilingContext *) = nullptr;
    std::deque<OpAICoreConfig> configs;
};

class OpDef : public OpPorts {
public:
    explicit OpDef(const char *type);
    OpDef(const OpDef &);
    ~OpDef();
    OpAttrDef &Attr(const char *name);
    OpAICoreDef &AICore() { return declared_cores; }
    ACLNN_EMU_IGNORED(SetInferShape)
    ACLNN_EMU_IGNORED(SetInferShapeRange)
    ACLNN_EMU_IGNORED(SetInferDataType)
    ACLNN_EMU_IGNORED(EnableFallBack)
    ACLNN_EMU_IGNORED(Comment)

    std::deque<OpAttrDef> declared_attributes;
    OpAICoreDef declared_cores;
};

bool RegisterDefinition(OpDef (*make)());

}  // namespace ops

namespace gert {

class OpImplRegister {
public:
    explicit OpImplRegister(const char *type) : functions_(&aclnn_emu_ascendc::FunctionsOf(type)) {}

    OpImplRegister &Tiling(ge::graphStatus (*function)(TilingContext *), size_t = 0)
    {
        functions_->tiling = function;
        return *this;
    }
    template <class Info>
    OpImplRegister &TilingParse(ge::graphStatus (*function)(TilingParseContext *))
    {
        functions_->parse = function;
        functions_->make_compile_info = [] { return std::shared_ptr<void>(new Info()); };
        return *this;
    }
    OpImplRegister &InputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    OpImplRegister &TilingInputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    ACLNN_EMU_IGNORED(InferShape)
    ACLNN_EMU_IGNORED(InferShapeRange)
    ACLNN_EMU_IGNORED(InferDataType)

private:
    aclnn_emu_ascendc::HostFunctions *functions_;
};

}  // namespace gert

#define OP_ADD(Type, ...) \
    static const bool Type##_is_added = \
        ::ops::RegisterDefinition([]() -> ::ops::OpDef { return Type(#Type); })
#define IMPL_OP(Type) static ::gert::OpImplRegister Type##_functions = ::gert::OpImplRegister(#Type)
#define IMPL_OP_OPTILING(Type) \
    static ::gert::OpImplRegister Type##_tiling = ::gert::OpImplRegister(#Type)
#define IMPL_OP_INFERSHAPE(Type) \
    static ::gert::OpImplRegister Type##_shapes = ::gert::OpImplRegister(#Type)
