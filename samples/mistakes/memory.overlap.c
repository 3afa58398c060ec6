/* A matrix product overwrites the operand that it still reads. */
#include "aclnnop/aclnn_matmul.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *b = TENSOR(device_zeros(64), ACL_FLOAT, 4, 4);
    /* snippet */
    aclTensor *a = TENSOR(device_zeros(64), ACL_FLOAT, 4, 4);
#ifdef FIXED
    aclTensor *out = TENSOR(device_bytes(64), ACL_FLOAT, 4, 4);
#else
    aclTensor *out = a;
#endif
    LAUNCH(aclnnMatmul, stream, a, b, out, 0);
    /* end */
    finish();
    return 0;
}
