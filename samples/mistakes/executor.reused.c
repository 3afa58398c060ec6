/* Phase 2 consumes its executor, so the second step has none. */
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT), *y = float_zeros(COUNT);
    uint64_t size;
    aclOpExecutor *executor;
    /* snippet */
    aclnnMulGetWorkspaceSize(x, x, y, &size, &executor);
#ifdef FIXED
    aclSetAclOpExecutorRepeatable(executor);
#endif
    void *workspace = device_bytes(size);
    for (int step = 0; step < 2; ++step) {
        aclnnMul(workspace, size, executor, stream);
    }
#ifdef FIXED
    aclDestroyAclOpExecutor(executor);
#endif
    /* end */
    finish();
    return 0;
}
