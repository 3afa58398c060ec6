#include "workspace_pool.h"

aclError workspace_pool_get(WorkspacePool *pool, uint64_t size, aclrtStream stream, void **memory)
{
    if (size > pool->size) {
        /* Queued work may still use the smaller block. */
        aclError status = pool->memory ? aclrtSynchronizeStream(stream) : ACL_SUCCESS;
        if (status != ACL_SUCCESS) {
            return status;
        }
        workspace_pool_release(pool);
        void *larger = NULL;
        status = aclrtMalloc(&larger, size, ACL_MEM_MALLOC_HUGE_FIRST);
        if (status != ACL_SUCCESS) {
            return status;
        }
        pool->memory = larger;
        pool->size = size;
        mstxMemVirtualRangeDesc_t whole = {pool->device, larger, size};
        mstxMemHeapDesc_t heap = {.typeSpecificDesc = &whole};
        pool->heap = mstxMemHeapRegister(globalDomain, &heap);
    }
    *memory = pool->memory;
    if (size) {
        mstxMemVirtualRangeDesc_t chunk = {pool->device, pool->memory, size};
        mstxMemRegionsRegisterBatch_t batch = {pool->heap, MSTX_MEM_TYPE_VIRTUAL_ADDRESS, 1, &chunk,
                                               &pool->lent};
        mstxMemRegionsRegister(globalDomain, &batch);
    }
    return ACL_SUCCESS;
}

void workspace_pool_put(WorkspacePool *pool)
{
    if (pool->lent) {
        mstxMemRegionRef_t chunk = {MSTX_MEM_REGION_REF_TYPE_HANDLE, {.handle = pool->lent}};
        mstxMemRegionsUnregisterBatch_t batch = {1, &chunk};
        mstxMemRegionsUnregister(globalDomain, &batch);
        pool->lent = NULL;
    }
}

void workspace_pool_release(WorkspacePool *pool)
{
    if (pool->memory) {
        mstxMemHeapUnregister(globalDomain, pool->heap);
        aclrtFree(pool->memory);
    }
    pool->memory = NULL;
    pool->size = 0;
}
