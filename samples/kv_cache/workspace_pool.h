/* One workspace for all operators on a stream. The stream's order makes its reuse safe. */
#ifndef WORKSPACE_POOL_H
#define WORKSPACE_POOL_H

#include "acl/acl.h"

typedef struct {
    void *memory;
    uint64_t size;
} WorkspacePool;

/* Gives at least `size` bytes, which stay valid for the work queued on `stream`. */
aclError workspace_pool_get(WorkspacePool *pool, uint64_t size, aclrtStream stream, void **memory);

/* The stream must be idle. */
void workspace_pool_release(WorkspacePool *pool);

#endif
