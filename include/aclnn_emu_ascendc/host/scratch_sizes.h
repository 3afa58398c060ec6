/* How much scratch space the library's functions need. Here they use none, but tilings divide by
 * these sizes and kernels allocate them, so each answers with room for a repeat or for its input.
 */
#pragma once

#include "../../aclnn_emu_graph/tensor.h"
#include "platform.h"

namespace AscendC {

#define ACLNN_EMU_SCRATCH_SIZE(Name) \
    inline void Get##Name##MaxMinTmpSize(const ge::Shape &shape, uint32_t typeSize, bool, \
                                         uint32_t &most, uint32_t &least) \
    { \
        least = 256; \
        most = std::max<int64_t>(least, shape.GetShapeSize() * typeSize); \
    } \
    inline void Get##Name##TmpBufferFactorSize(uint32_t, uint32_t &copies, uint32_t &extraBytes) \
    { \
        copies = 1; \
        extraBytes = 0; \
    }
ACLNN_EMU_SCRATCH_SIZE(Sigmoid) ACLNN_EMU_SCRATCH_SIZE(Sign) ACLNN_EMU_SCRATCH_SIZE(Log)
ACLNN_EMU_SCRATCH_SIZE(Log2) ACLNN_EMU_SCRATCH_SIZE(Log10) ACLNN_EMU_SCRATCH_SIZE(Erf)
ACLNN_EMU_SCRATCH_SIZE(Erfc) ACLNN_EMU_SCRATCH_SIZE(Lgamma) ACLNN_EMU_SCRATCH_SIZE(Floor)
ACLNN_EMU_SCRATCH_SIZE(Ceil) ACLNN_EMU_SCRATCH_SIZE(Round) ACLNN_EMU_SCRATCH_SIZE(Trunc)
ACLNN_EMU_SCRATCH_SIZE(Frac) ACLNN_EMU_SCRATCH_SIZE(Fmod) ACLNN_EMU_SCRATCH_SIZE(Sin)
ACLNN_EMU_SCRATCH_SIZE(Cos) ACLNN_EMU_SCRATCH_SIZE(Tan) ACLNN_EMU_SCRATCH_SIZE(Asin)
ACLNN_EMU_SCRATCH_SIZE(Acos) ACLNN_EMU_SCRATCH_SIZE(Atan) ACLNN_EMU_SCRATCH_SIZE(Sinh)
ACLNN_EMU_SCRATCH_SIZE(Cosh) ACLNN_EMU_SCRATCH_SIZE(Tanh) ACLNN_EMU_SCRATCH_SIZE(Asinh)
ACLNN_EMU_SCRATCH_SIZE(Acosh) ACLNN_EMU_SCRATCH_SIZE(Atanh)

inline uint32_t GetSoftMaxMinTmpSize(const ge::Shape &, uint32_t, bool) { return 256; }
inline uint32_t GetSoftMaxMaxTmpSize(const ge::Shape &shape, uint32_t typeSize, bool)
{
    return std::max<int64_t>(256, shape.GetShapeSize() * typeSize);
}
inline uint32_t GetGeluMinTmpSize(const ge::Shape &, uint32_t) { return 256; }
inline uint32_t GetGeluMaxTmpSize(const ge::Shape &shape, uint32_t typeSize)
{
    return GetSoftMaxMaxTmpSize(shape, typeSize, false);
}
inline void GetMeanMaxMinTmpSize(uint32_t, uint32_t, uint32_t, bool, uint32_t &most,
                                 uint32_t &least)
{
    most = least = 256;
}
inline uint32_t GetConcatTmpSize(const platform_ascendc::PlatformAscendC &, uint32_t, uint32_t)
{
    return 0;
}
inline uint32_t GetSortTmpSize(const platform_ascendc::PlatformAscendC &, uint32_t count, uint32_t)
{
    return 8 * count;
}

enum class ReducePattern { AR, RA, R };

#define ACLNN_EMU_REDUCTION_SCRATCH_SIZE(Name) \
    inline void Get##Name##MaxMinTmpSize(const ge::Shape &shape, ge::DataType type, ReducePattern, \
                                         bool, bool, uint32_t &most, uint32_t &least) \
    { \
        GetSignMaxMinTmpSize(shape, ge::GetSizeByDataType(type), false, most, least); \
    }
ACLNN_EMU_REDUCTION_SCRATCH_SIZE(ReduceSum)
ACLNN_EMU_REDUCTION_SCRATCH_SIZE(ReduceMax)
ACLNN_EMU_REDUCTION_SCRATCH_SIZE(ReduceMin)

inline void GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC &,
                                      const ge::Shape &source, const ge::Shape &, uint32_t typeSize,
                                      bool, uint32_t &most, uint32_t &least)
{
    GetSignMaxMinTmpSize(source, typeSize, false, most, least);
}

}  // namespace AscendC
