/* aclrtFree waits for no stream, so the operator may still need its workspace. */
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT), *y = float_zeros(COUNT);
    uint64_t size;
    aclOpExecutor *executor;
    void *workspace;
    CHECK(aclnnMulGetWorkspaceSize(x, x, y, &size, &executor));
    CHECK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    /* snippet */
    aclnnMul(workspace, size, executor, stream);
#ifdef FIXED
    aclrtSynchronizeStream(stream);
#endif
    aclrtFree(workspace);
    /* end */
    finish();
    return 0;
}
