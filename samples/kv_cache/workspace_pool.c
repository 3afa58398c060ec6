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
    }
    *memory = pool->memory;
    return ACL_SUCCESS;
}

void workspace_pool_release(WorkspacePool *pool)
{
    if (pool->memory) {
        aclrtFree(pool->memory);
    }
    pool->memory = NULL;
    pool->size = 0;
}
