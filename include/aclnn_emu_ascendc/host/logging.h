/* The logging and checking macros of the vendor's operator repositories. */
#pragma once

#include "../host.h"

namespace aclnn_emu_ascendc {

/* Keeps the first error, which explains the failure if tiling then fails. */
void LogError(const char *file, int line, const char *format, ...);

template <class... Parts> std::string Joined(const Parts &...parts)
{
    std::ostringstream text;
    ((text << ' ' << parts), ...);
    return text.str().substr(1);
}

}  // namespace aclnn_emu_ascendc

#define OP_LOGD(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGW(...) ((void)0)
#define OP_EVENT(...) ((void)0)
#define OP_LOGE(context, ...) ::aclnn_emu_ascendc::LogError(__FILE__, __LINE__, __VA_ARGS__)
#define OP_LOGE_WITHOUT_REPORT OP_LOGE

#define ACLNN_EMU_LOG_INVALID(what, ...) \
    OP_LOGE(, "invalid " what ": %s", ::aclnn_emu_ascendc::Joined(__VA_ARGS__).c_str())
#define OP_LOGE_FOR_INVALID_DTYPE(op, ...) ACLNN_EMU_LOG_INVALID("dtype", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_VALUE(op, ...) ACLNN_EMU_LOG_INVALID("value", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPE(op, ...) ACLNN_EMU_LOG_INVALID("shape", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_SHAPEDIM(op, ...) ACLNN_EMU_LOG_INVALID("rank", __VA_ARGS__)
#define OP_LOGE_FOR_INVALID_DTYPE_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_DTYPES_WITH_REASON OP_LOGE_FOR_INVALID_DTYPE
#define OP_LOGE_FOR_INVALID_VALUE_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_VALUES_WITH_REASON OP_LOGE_FOR_INVALID_VALUE
#define OP_LOGE_FOR_INVALID_SHAPE_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPES_WITH_REASON OP_LOGE_FOR_INVALID_SHAPE
#define OP_LOGE_FOR_INVALID_SHAPEDIM_WITH_REASON OP_LOGE_FOR_INVALID_SHAPEDIM

#define OP_CHECK_IF(condition, log, leave) \
    do { \
        if (condition) { \
            log; \
            leave; \
        } \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), \
                return ge::GRAPH_FAILED)
