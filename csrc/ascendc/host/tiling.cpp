/* Linked into every project's op_host: runs an operator's tiling function for the emulator. */
#include "aclnn_emu_ascendc/host.h"

#include <cstdarg>

#include "aclnn_emu_ascendc/host/logging.h"
#include "registry.h"

namespace {

ac_tiling_call *current;

bool Fail(const std::string &reason)
{
    if (!current->message[0]) {
        snprintf(current->message, sizeof current->message, "%s", reason.c_str());
    }
    return false;
}

bool Tile(ac_tiling_call &call)
{
    static std::unique_ptr<gert::TilingContext> context; /* the tiling data must outlast the call */
    context = std::make_unique<gert::TilingContext>(call);
    aclnn_emu_ascendc::HostFunctions functions = aclnn_emu_ascendc::FunctionsOf(call.type);
    for (const ops::OpDef &each : Definitions()) {
        if (each.name == call.type && each.declared_cores.tiling) {
            functions.tiling = each.declared_cores.tiling;
        }
    }
    if (!functions.tiling) {
        return Fail("op_host registers no tiling function");
    }
    if (functions.parse) {
        context->compile_info = functions.make_compile_info();
        if (functions.parse(context.get()) != ge::GRAPH_SUCCESS) {
            return Fail("its TilingParse function returned a failure");
        }
    }
    if (functions.tiling(context.get()) != ge::GRAPH_SUCCESS) {
        return Fail("the function returned a failure");
    }
    size_t count = context->GetWorkspaceNum(), *sizes = context->GetWorkspaceSizes(count);
    call.workspace = std::accumulate(sizes, sizes + count, uint64_t{0});
    call.data = static_cast<uint8_t *>(context->GetRawTilingData()->GetData());
    call.size = context->GetRawTilingData()->GetCapacity();
    return true;
}

}  // namespace

/* It has the form of a kernel's entry, so that the engine can guard it as it guards those. */
extern "C" __attribute__((visibility("default"))) void aclnn_emu_tile(const void *,
                                                                      ac_tiling_call *call)
{
    current = call;
    try {
        call->has_failed = !Tile(*call);
    } catch (const std::exception &error) {
        call->has_failed = !Fail(std::string("it threw an exception: ") + error.what());
    } catch (...) {
        call->has_failed = !Fail("it threw an exception");
    }
}

int aclnn_emu_private_GetPlatform(void *platform)
{
    if (current) {
        *static_cast<ac_platform *>(platform) = current->platform;
    }
    return !current;
}

void aclnn_emu_ascendc::LogError(const char *file, int line, const char *format, ...)
{
    char text[400];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    const char *slash = strrchr(file, '/');
    if (current) {
        Fail(std::string(slash ? slash + 1 : file) + ":" + std::to_string(line) + ": " + text);
    }
}

bool optiling::TilingDef::Place(Field field, size_t size, size_t alignment)
{
    field.offset = RoundUp(end_, alignment);
    field.size = size;
    end_ = field.offset + size;
    declared_fields.push_back(field);
    return true;
}

void optiling::TilingDef::SaveToBuffer(void *buffer, size_t capacity) const
{
    if (capacity < GetDataSize()) {
        throw std::length_error(std::string(class_name) + " does not fit in the tiling buffer");
    }
    for (const Field &field : declared_fields) {
        const void *member = reinterpret_cast<const char *>(this) + field.in_object;
        void *target = static_cast<char *>(buffer) + field.offset;
        if (field.nested) {
            static_cast<const TilingDef *>(member)->SaveToBuffer(target, field.size);
        } else {
            std::memcpy(target, member, field.size);
        }
    }
}
