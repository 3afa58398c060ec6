/* The two phases belong to different operators. */
#include "aclnnop/aclnn_add.h"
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
    aclnnStatus status = aclnnMul(device_bytes(size), size, executor, stream);
#else
    aclnnStatus status = aclnnAdd(device_bytes(size), size, executor, stream);
#endif
    /* end */
    if (status != 0) {
        CHECK(aclDestroyAclOpExecutor(executor));
    }
    finish();
    return 0;
}
