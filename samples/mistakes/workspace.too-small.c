/* The program assumes that the operator needs no workspace. */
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
    aclnnMul(device_bytes(size), size, executor, stream);
#else
    aclnnMul(NULL, 0, executor, stream);
#endif
    /* end */
    finish();
    return 0;
}
