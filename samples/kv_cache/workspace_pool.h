/* One workspace for all operators on a stream. The stream's order makes its reuse safe.
 * The mstx calls let a checker see inside the pool, here or on a card. */
#ifndef WORKSPACE_POOL_H
#define WORKSPACE_POOL_H

#include "acl/acl.h"
#include "mstx/ms_tools_ext.h"

typedef struct {
    void *memory;
    uint64_t size;
    int32_t device; /* set by the owner */
    mstxMemHeapHandle_t heap;
    mstxMemRegionHandle_t lent;
} WorkspacePool;

/* Lends `size` bytes for work on `stream`. */
aclError workspace_pool_get(WorkspacePool *pool, uint64_t size, aclrtStream stream, void **memory);

/* Takes them back. The work must have been launched, but need not have run. */
void workspace_pool_put(WorkspacePool *pool);

/* The stream must be idle. */
void workspace_pool_release(WorkspacePool *pool);

#endif
