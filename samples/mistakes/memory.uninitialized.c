/* An operator reads padding that nothing filled. */
#include "sample.h"

int main(void)
{
    start();
    float values[5] = {1, 2, 3, 4, 5};
    aclTensor *y = float_zeros(COUNT);
    /* snippet */
    void *padded = device_bytes(8 * sizeof(float));
#ifdef FIXED
    aclrtMemset(padded, 8 * sizeof(float), 0, 8 * sizeof(float));
#endif
    aclrtMemcpy(padded, BYTES, values, 5 * sizeof(float), ACL_MEMCPY_HOST_TO_DEVICE);
    aclTensor *x = TENSOR(padded, ACL_FLOAT, 8);
    LAUNCH(aclnnMul, stream, x, x, y);
    /* end */
    finish();
    return 0;
}
