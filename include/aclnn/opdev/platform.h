/* op::GetCurrentPlatformInfo, by which a program asks which product it runs on. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_PLATFORM_H
#define ACLNN_EMU_ACLNN_OPDEV_PLATFORM_H

#include <string>

#include "../../acl/acl_base_rt.h"
#include "../../aclnn_emu/npu_arch.h"

namespace op {

enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND910_93, ASCEND910_95, ASCEND950 = ASCEND910_95, ASCEND910E,
    ASCEND310, ASCEND310P, ASCEND310B, ASCEND310C, ASCEND610LITE, KIRINX90, KIRIN9030, ASCEND350,
    RESERVED_VERSION = 99999
};

class PlatformInfo {
public:
    explicit PlatformInfo(const char *soc) : name_(soc ? soc : "") {}

    const std::string &GetSocLongVersion() const { return name_; }

    SocVersion GetSocVersion() const
    {
        /* With no digit after it, Ascend910B is of the first 910s. */
        return Has("910_93")                          ? SocVersion::ASCEND910_93
               : Has("910B") && name_ != "Ascend910B" ? SocVersion::ASCEND910B
               : Has("910")                           ? SocVersion::ASCEND910
               : Has("310P")                          ? SocVersion::ASCEND310P
               : Has("310B")                          ? SocVersion::ASCEND310B
               : Has("950")                           ? SocVersion::ASCEND950
                                                      : SocVersion::RESERVED_VERSION;
    }

    NpuArch GetCurNpuArch() const
    {
        switch (GetSocVersion()) {
        case SocVersion::ASCEND910: return NpuArch::DAV_1001;
        case SocVersion::ASCEND310P: return NpuArch::DAV_2002;
        case SocVersion::ASCEND310B: return NpuArch::DAV_3002;
        case SocVersion::ASCEND910B:
        case SocVersion::ASCEND910_93: return NpuArch::DAV_2201;
        case SocVersion::ASCEND950: return NpuArch::DAV_3510;
        default: return NpuArch::DAV_RESV;
        }
    }

private:
    bool Has(const char *start) const { return name_.find(std::string("Ascend") + start) == 0; }

    std::string name_;
};

inline const PlatformInfo &GetCurrentPlatformInfo()
{
    static const PlatformInfo info(aclrtGetSocName());
    return info;
}

} // namespace op

#endif
