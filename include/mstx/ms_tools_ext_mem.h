/* Tells the checker how a program divides its own pool. A heap is the pool, a region one chunk. */
#ifndef ACLNN_EMU_MSTX_MS_TOOLS_EXT_MEM_H
#define ACLNN_EMU_MSTX_MS_TOOLS_EXT_MEM_H

#include "../acl/acl_base_rt.h"

#define MSTX_MEM_PERMISSIONS_REGION_FLAGS_NONE 0x00
#define MSTX_MEM_PERMISSIONS_REGION_FLAGS_READ 0x01
#define MSTX_MEM_PERMISSIONS_REGION_FLAGS_WRITE 0x02
#define MSTX_MEM_PERMISSIONS_REGION_FLAGS_SHARED 0x04

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mstxDomainRegistration_st mstxDomainRegistration_t;
typedef struct mstxMemHeap_st mstxMemHeap_t;
typedef struct mstxMemRegion_st mstxMemRegion_t;
typedef mstxDomainRegistration_t *mstxDomainHandle_t;
typedef mstxMemHeap_t *mstxMemHeapHandle_t;
typedef mstxMemRegion_t *mstxMemRegionHandle_t;

static mstxDomainHandle_t const globalDomain = NULL;

typedef enum mstxMemType { MSTX_MEM_TYPE_VIRTUAL_ADDRESS = 0 } mstxMemType;

typedef enum mstxMemHeapUsageType {
    MSTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR = 0
} mstxMemHeapUsageType;

typedef enum mstxMemRegionRefType {
    MSTX_MEM_REGION_REF_TYPE_POINTER = 0,
    MSTX_MEM_REGION_REF_TYPE_HANDLE = 1
} mstxMemRegionRefType;

typedef struct mstxMemVirtualRangeDesc_t {
    uint32_t deviceId;
    const void *ptr;
    uint64_t size;
} mstxMemVirtualRangeDesc_t;

typedef struct mstxMemHeapDesc_t {
    mstxMemHeapUsageType usage;
    mstxMemType type;
    const void *typeSpecificDesc; /* one mstxMemVirtualRangeDesc_t */
} mstxMemHeapDesc_t;

typedef struct mstxMemRegionsRegisterBatch_t {
    mstxMemHeapHandle_t heap; /* or NULL */
    mstxMemType regionType;
    size_t regionCount;
    const void *regionDescArray;                 /* of mstxMemVirtualRangeDesc_t */
    mstxMemRegionHandle_t *regionHandleArrayOut; /* or NULL */
} mstxMemRegionsRegisterBatch_t;

typedef struct mstxMemRegionRef_t {
    mstxMemRegionRefType refType;
    __extension__ union {
        const void *pointer;
        mstxMemRegionHandle_t handle;
    };
} mstxMemRegionRef_t;

typedef struct mstxMemRegionsUnregisterBatch_t {
    size_t refCount;
    const mstxMemRegionRef_t *refArray;
} mstxMemRegionsUnregisterBatch_t;

typedef struct mstxMemPermissionsAssignRegionsDesc_t {
    uint32_t flags;
    mstxMemRegionRef_t region;
} mstxMemPermissionsAssignRegionsDesc_t;

typedef struct mstxMemPermissionsAssignBatch_t {
    size_t regionCount;
    const mstxMemPermissionsAssignRegionsDesc_t *regionDescArray;
} mstxMemPermissionsAssignBatch_t;

/* Unregistering a heap makes its bytes plain memory again. */
ACL_FUNC_VISIBILITY mstxMemHeapHandle_t mstxMemHeapRegister(mstxDomainHandle_t domain,
                                                            const mstxMemHeapDesc_t *desc);
ACL_FUNC_VISIBILITY void mstxMemHeapUnregister(mstxDomainHandle_t domain, mstxMemHeapHandle_t heap);

/* Call the first before any work on a chunk is submitted, and the second after the last. */
ACL_FUNC_VISIBILITY void mstxMemRegionsRegister(mstxDomainHandle_t domain,
                                                const mstxMemRegionsRegisterBatch_t *desc);
ACL_FUNC_VISIBILITY void mstxMemRegionsUnregister(mstxDomainHandle_t domain,
                                                  const mstxMemRegionsUnregisterBatch_t *desc);

/* Accepted, but the emulator does not check permissions. */
ACL_FUNC_VISIBILITY void mstxMemPermissionsAssign(mstxDomainHandle_t domain,
                                                  const mstxMemPermissionsAssignBatch_t *desc);

#ifdef __cplusplus
}
#endif

#endif
