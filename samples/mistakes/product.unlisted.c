/* Run with --soc 310P */
/* This product has a kernel for aclnnGeTensor, but none for aclnnHeaviside. */
#include "aclnnop/aclnn_ge_tensor.h"
#include "aclnnop/aclnn_heaviside.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT), *zeros = float_zeros(COUNT), *step = float_zeros(COUNT);
    float values[COUNT] = {1, 1, 1, 1, 1, 1, 1, 1};
    aclTensor *ones = TENSOR(upload(values, BYTES), ACL_FLOAT, COUNT);
    (void)zeros, (void)ones;
    /* snippet */
#ifdef FIXED
    LAUNCH(aclnnGeTensor, stream, x, zeros, step);
#else
    LAUNCH(aclnnHeaviside, stream, x, ones, step);
#endif
    /* end */
    finish();
    return 0;
}
