/* Annotations for tools. The emulator accepts marks and ranges, and does nothing with them. */
#ifndef ACLNN_EMU_MSTX_MS_TOOLS_EXT_H
#define ACLNN_EMU_MSTX_MS_TOOLS_EXT_H

#include "ms_tools_ext_mem.h"

#define MSTX_SUCCESS 0
#define MSTX_FAIL 1

#define MSTX_TOOL_INVALID_ID 0x0
#define MSTX_TOOL_MSPROF_ID 0x1000
#define MSTX_TOOL_MSOPPROF_ID 0x1001
#define MSTX_TOOL_MSSANITIZER_ID 0x1002
#define MSTX_TOOL_MSLEAKS_ID 0x1003

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t mstxRangeId;

/* One name always gives the same handle. Destroying a domain ends the checks on its chunks. */
ACL_FUNC_VISIBILITY mstxDomainHandle_t mstxDomainCreateA(const char *name);
ACL_FUNC_VISIBILITY void mstxDomainDestroy(mstxDomainHandle_t domain);

ACL_FUNC_VISIBILITY void mstxMarkA(const char *message, aclrtStream stream);
ACL_FUNC_VISIBILITY mstxRangeId mstxRangeStartA(const char *message, aclrtStream stream);
ACL_FUNC_VISIBILITY void mstxRangeEnd(mstxRangeId id);
ACL_FUNC_VISIBILITY void mstxDomainMarkA(mstxDomainHandle_t domain, const char *message,
                                         aclrtStream stream);
ACL_FUNC_VISIBILITY mstxRangeId mstxDomainRangeStartA(mstxDomainHandle_t domain,
                                                      const char *message, aclrtStream stream);
ACL_FUNC_VISIBILITY void mstxDomainRangeEnd(mstxDomainHandle_t domain, mstxRangeId id);

/* Gives MSTX_TOOL_MSSANITIZER_ID, so that code which annotates only for a checker does so. */
ACL_FUNC_VISIBILITY void mstxGetToolId(uint64_t *id);

#ifdef __cplusplus
}
#endif

#endif
