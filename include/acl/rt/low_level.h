/* Profiling and kernel launch below AscendCL. None is emulated, and no other header includes this
 * one: a framework that imports these names brings its own declarations, and must still load. */
#ifndef ACLNN_EMU_ACL_RT_LOW_LEVEL_H
#define ACLNN_EMU_ACL_RT_LOW_LEVEL_H

#include "../acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

ACL_FUNC_VISIBILITY uint64_t MsprofGetHashId(const char *hashInfo, size_t length);
ACL_FUNC_VISIBILITY aclError MsprofRegisterCallback(uint32_t moduleId, void *handle);
ACL_FUNC_VISIBILITY aclError MsprofReportAdditionalInfo(uint32_t flag, void *data, uint32_t length);
ACL_FUNC_VISIBILITY aclError MsprofReportApi(uint32_t flag, const void *api);
ACL_FUNC_VISIBILITY aclError MsprofReportCompactInfo(uint32_t flag, void *data, uint32_t length);
ACL_FUNC_VISIBILITY uint64_t MsprofSysCycleTime(void);

ACL_FUNC_VISIBILITY aclError rtDevBinaryRegister(const void *bin, void **hdl);
ACL_FUNC_VISIBILITY aclError rtFunctionRegister(
    void *binHandle, const void *stubFunc, const char *stubName, const void *kernelInfoExt,
    uint32_t funcMode);
ACL_FUNC_VISIBILITY aclError rtGetC2cCtrlAddr(uint64_t *addr, uint32_t *len);
ACL_FUNC_VISIBILITY aclError rtKernelLaunch(
    const void *stubFunc, uint32_t numBlocks, void *args, uint32_t argsSize, void *smDesc,
    aclrtStream stm);

#ifdef __cplusplus
}
#endif

#endif
