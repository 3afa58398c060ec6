/* The allocation counts elements where it should count bytes. */
#include "sample.h"

int main(void)
{
    start();
    aclTensor *y = float_zeros(100);
    /* snippet */
#ifdef FIXED
    void *data = device_zeros(100 * sizeof(float));
#else
    void *data = device_zeros(100);
#endif
    aclTensor *x = TENSOR(data, ACL_FLOAT, 100);
    LAUNCH(aclnnMul, stream, x, x, y);
    /* end */
    aclrtSynchronizeStream(stream); /* returns the device fault */
    finish();
    return 0;
}
