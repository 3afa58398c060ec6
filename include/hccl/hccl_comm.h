/* Of HCCL, only the process-wide configuration is emulated. */
#ifndef ACLNN_EMU_HCCL_HCCL_COMM_H
#define ACLNN_EMU_HCCL_HCCL_COMM_H

#include "../acl/acl_base.h"
#include "hccl_types.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_FUNC_VISIBILITY HcclResult HcclSetConfig(HcclConfig config, HcclConfigValue configValue);
ACL_FUNC_VISIBILITY HcclResult HcclGetConfig(HcclConfig config, HcclConfigValue *configValue);

#ifdef __cplusplus
}
#endif

#endif
