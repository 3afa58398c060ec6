/* Stands in for the small helpers that the vendor's operator repositories share. */
#pragma once

#include "logging.h"

namespace Ops {
namespace Base {

/* Dividing by zero leaves the number as it is. */
template <class T> T FloorDiv(T a, T b) { return b ? a / b : a; }
template <class T> T CeilDiv(T a, T b)
{
    return b ? a / b + (a % b != 0 && (a < 0) == (b < 0)) : a;
}
template <class T> T FloorAlign(T a, T b) { return b ? a / b * b : 0; }
template <class T> T CeilAlign(T a, T b) { return CeilDiv(a, b) * b; }

template <class Context> platform_ascendc::PlatformAscendC PlatformOf(Context *context)
{
    return platform_ascendc::PlatformAscendC(context->GetPlatformInfo());
}

template <class Context> uint32_t GetUbBlockSize(Context *) { return 32; }
template <class Context> uint32_t GetVRegSize(Context *) { return 256; }
template <class Context> uint32_t GetAivCoreNum(Context *context)
{
    return PlatformOf(context).GetCoreNumAiv();
}
template <class Context> uint32_t GetUbSize(Context *context)
{
    return context->GetPlatformInfo()->figures.ub_size;
}
template <class Context> bool IsRegbaseSocVersion(Context *context)
{
    return PlatformOf(context).GetCurNpuArch() == NpuArch::DAV_3510;
}

inline const gert::Shape &EnsureNotScalar(const gert::Shape &shape)
{
    static const gert::Shape one = {1};
    return shape.IsScalar() ? one : shape;
}

inline bool IsUnknownRank(const gert::Shape &shape)
{
    return shape == gert::Shape{ge::UNKNOWN_DIM_NUM};
}
inline void SetUnknownRank(gert::Shape &shape) { shape = {ge::UNKNOWN_DIM_NUM}; }

inline std::string ToString(ge::DataType type)
{
    return ge::TypeUtils::DataTypeToSerialString(type);
}
inline std::string ToString(ge::Format format)
{
    return ge::TypeUtils::FormatToSerialString(format);
}
inline std::string ToString(const gert::Shape &shape)
{
    std::string text;
    for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
        text += (axis ? ", " : "") + std::to_string(shape[axis]);
    }
    return "[" + text + "]";
}

}  // namespace Base

/* Each repository has these under its own name. */
namespace NN::OpTiling {
using Base::EnsureNotScalar, Base::IsRegbaseSocVersion;
}
namespace Math::OpTiling {
using Base::EnsureNotScalar, Base::IsRegbaseSocVersion;
}
namespace Cv::OpTiling {
using Base::EnsureNotScalar, Base::IsRegbaseSocVersion;
}

}  // namespace Ops
