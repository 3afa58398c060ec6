/* A tensor describes an array on the host. */
#include "sample.h"

int main(void)
{
    start();
    aclTensor *y = float_zeros(COUNT);
    /* snippet */
    float values[COUNT] = {1, 2, 3};
#ifdef FIXED
    aclTensor *x = TENSOR(upload(values, BYTES), ACL_FLOAT, COUNT);
#else
    aclTensor *x = TENSOR(values, ACL_FLOAT, COUNT);
#endif
    LAUNCH(aclnnMul, stream, x, x, y);
    /* end */
    aclrtSynchronizeStream(stream); /* returns the device fault */
    finish();
    return 0;
}
