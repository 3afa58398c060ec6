/* Linked into every project's op_host: keeps what that registers, and describes it as JSON. */
#include "aclnn_emu_ascendc/host.h"

#include "registry.h"

namespace {

std::string Quoted(const std::string &text)
{
    std::string quoted = "\"";
    for (unsigned char each : text) {
        char escaped[8];
        snprintf(escaped, sizeof escaped,
                 each < ' ' || each == '"' || each == '\\' ? "\\u%04x" : "%c", each);
        quoted += escaped;
    }
    return quoted + '"';
}

std::string Json(int64_t number) { return std::to_string(number); }

std::string Json(double number)
{
    if (!std::isfinite(number)) {
        return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
    }
    std::ostringstream text;
    text.imbue(std::locale::classic());
    text.precision(17);
    text << number;
    return text.str();
}

std::string Json(const aclnn_emu_ascendc::Record &record, const std::string &more = "")
{
    return "{\"name\": " + Quoted(record.name) + record.members + more + "}";
}

std::string Json(const ops::OpPorts &ports, const std::string &more = "");
std::string Json(const ops::OpDef &definition);
std::string Json(const optiling::TilingDef::Field &field);

template <class Items> std::string List(const Items &items)
{
    std::string text;
    for (const auto &each : items) {
        text += (text.empty() ? "" : ", ") + Json(each);
    }
    return "[" + text + "]";
}

std::string Member(const char *key, const std::string &json)
{
    return ", " + Quoted(key) + ": " + json;
}

std::string Json(const ops::OpPorts &ports, const std::string &more)
{
    const aclnn_emu_ascendc::Record &record = ports;
    return Json(record, Member("inputs", List(ports.declared_inputs)) +
                            Member("outputs", List(ports.declared_outputs)) + more);
}

std::string Json(const ops::OpDef &definition)
{
    const ops::OpPorts &ports = definition;
    return Json(ports, Member("attributes", List(definition.declared_attributes)) +
                           Member("configs", List(definition.declared_cores.configs)));
}

std::string Json(const optiling::TilingDef::Field &field)
{
    return "[" + Quoted(field.type) + ", " + Quoted(field.name) + ", " +
           std::to_string(field.count) + "]";
}

template <class T> T &Named(std::deque<T> &items, const char *name)
{
    for (T &each : items) {
        if (each.name == name) {
            return each;
        }
    }
    items.emplace_back().name = name;
    return items.back();
}

/* A nested class comes before the one that holds it. */
void AddTilingClass(const optiling::TilingDef &specimen)
{
    for (const auto &field : specimen.declared_fields) {
        if (field.nested) {
            AddTilingClass(*field.nested);
        }
    }
    TheRegistry().tiling_classes += Member(specimen.class_name, List(specimen.declared_fields));
}

}  // namespace

Registry &TheRegistry()
{
    static Registry registry;
    return registry;
}

namespace aclnn_emu_ascendc {

void Record::Set(const char *key, const char *text)
{
    members += Member(key, Quoted(text ? text : ""));
}
void Record::Set(const char *key, int64_t number) { members += Member(key, Json(number)); }
void Record::Set(const char *key, double number) { members += Member(key, Json(number)); }
void Record::Set(const char *key, const std::vector<int64_t> &all)
{
    members += Member(key, List(all));
}
void Record::Set(const char *key, const std::vector<double> &all)
{
    members += Member(key, List(all));
}

HostFunctions &FunctionsOf(const char *type) { return TheRegistry().functions[type]; }

}  // namespace aclnn_emu_ascendc

namespace ops {

using Integers = std::vector<int64_t>;

OpParamDef &OpParamDef::DataType(const Types &all)
{
    return With("types", Integers(all.begin(), all.end()));
}
OpParamDef &OpParamDef::Format(const Formats &all)
{
    return With("formats", Integers(all.begin(), all.end()));
}

OpAttrDef &OpAttrDef::ListBool(const std::vector<bool> &all)
{
    return Typed("list_bool", Integers(all.begin(), all.end()));
}
OpAttrDef &OpAttrDef::ListFloat(const std::vector<float> &all)
{
    return Typed("list_float", std::vector<double>(all.begin(), all.end()));
}

/* Compiled here once, they spare each of the user's files the containers' code. */
OpPorts::OpPorts() = default;
OpPorts::OpPorts(const OpPorts &) = default;
OpPorts::~OpPorts() = default;
OpDef::OpDef(const OpDef &) = default;
OpDef::~OpDef() = default;

OpDef::OpDef(const char *type) { name = type; }
OpParamDef &OpPorts::Input(const char *name) { return Named(declared_inputs, name); }
OpParamDef &OpPorts::Output(const char *name) { return Named(declared_outputs, name); }
OpAttrDef &OpDef::Attr(const char *name) { return Named(declared_attributes, name); }

OpAICoreDef &OpAICoreDef::AddConfig(const char *soc, const OpAICoreConfig &config)
{
    configs.emplace_back(config).name = soc;
    return *this;
}

bool RegisterDefinition(OpDef (*make)())
{
    TheRegistry().makers.push_back(make);
    return true;
}

}  // namespace ops

bool optiling::RegisterTilingClass(const char *user, const TilingDef &specimen)
{
    AddTilingClass(specimen);
    TheRegistry().tiling_users += Member(user, Quoted(specimen.class_name));
    return true;
}

const std::vector<ops::OpDef> &Definitions()
{
    static std::vector<ops::OpDef> definitions;
    while (definitions.size() < TheRegistry().makers.size()) {
        definitions.push_back(TheRegistry().makers[definitions.size()]());
    }
    return definitions;
}

/* The emulator calls this in a process of its own, which a fault in op_host may end. */
extern "C" __attribute__((visibility("default"))) const char *aclnn_emu_describe()
{
    auto object = [](const std::string &members) {
        return "{" + members.substr(!members.empty()) + "}";
    };
    static std::string text =
        object(Member("operators", List(Definitions())) +
               Member("tiling_classes", object(TheRegistry().tiling_classes)) +
               Member("tiling_users", object(TheRegistry().tiling_users)));
    return text.c_str();
}
