/* The product's figures, for tiling. */
#pragma once

#include "../../aclnn_emu/npu_arch.h"
#include "../../aclnn_emu_graph/types.h"
#include "../calls.h"
#include "../tiling_call.h"

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM };

struct PlatFormInfos {
    uint32_t GetCoreNum() const { return figures.vector_cores; }
    uint32_t GetCoreNumByType(const std::string &type) const
    {
        return type == "CubeCore" ? figures.cube_cores : figures.vector_cores;
    }
    /* The cube's buffers are not emulated, and have no size. */
    void GetLocalMemSize(LocalMemType type, uint64_t &size) const
    {
        size = type == LocalMemType::UB    ? figures.ub_size
               : type == LocalMemType::L2  ? figures.l2_size
               : type == LocalMemType::HBM ? figures.memory_size
                                           : 0;
    }

    ac_platform figures;
};

}  // namespace fe

namespace platform_ascendc {

using CoreMemType = fe::LocalMemType;
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_95 = ASCEND950,
    ASCEND910_93, ASCEND910_55, KIRINX90, KIRIN9030, RESERVED_VERSION = 99999
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(const fe::PlatFormInfos *info) : info_(*info) {}

    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetCoreNumAiv() const { return info_.figures.vector_cores; }
    /* Only the 310P has vector cores beside its AI cores, and kernels here do not use them. */
    uint32_t GetCoreNumVector() const { return 0; }
    uint32_t GetCoreNumAic() const { return info_.figures.cube_cores; }
    void GetCoreMemSize(CoreMemType type, uint64_t &size) const
    {
        info_.GetLocalMemSize(type, size);
    }
    uint32_t GetLibApiWorkSpaceSize() const { return info_.figures.system_workspace; }
    NpuArch GetCurNpuArch() const { return NpuArch(info_.figures.arch); }

    /* The A3 has the A2's cores, and answers as it does. */
    SocVersion GetSocVersion() const
    {
        switch (GetCurNpuArch()) {
        case NpuArch::DAV_1001: return SocVersion::ASCEND910;
        case NpuArch::DAV_2002: return SocVersion::ASCEND310P;
        case NpuArch::DAV_2201: return SocVersion::ASCEND910B;
        case NpuArch::DAV_3002: return SocVersion::ASCEND310B;
        default: return SocVersion::ASCEND950;
        }
    }

    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const
    {
        uint32_t ratio =
            info_.figures.has_split_cores && cubes && vectors >= cubes ? vectors / cubes : 1;
        return (slices + ratio - 1) / ratio;
    }

private:
    fe::PlatFormInfos info_;
};

struct PlatformAscendCManager {
    /* It describes the emulated product, whichever is named. */
    static PlatformAscendC *GetInstance(const char * = nullptr)
    {
        fe::PlatFormInfos info = {};
        aclnn_emu_private_GetPlatform(&info.figures);
        static thread_local PlatformAscendC instance(&info);
        return &(instance = PlatformAscendC(&info));
    }
};

}  // namespace platform_ascendc
