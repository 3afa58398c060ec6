/* Run with --soc 310P */
/* The vendor lists aclnnMul for this product, but not aclnnAdd. */
#include "aclnnop/aclnn_add.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT), *y = float_zeros(COUNT);
    float one = 1, values[COUNT] = {2, 2, 2, 2, 2, 2, 2, 2};
    aclTensor *twos = TENSOR(upload(values, BYTES), ACL_FLOAT, COUNT);
    aclScalar *alpha = aclCreateScalar(&one, ACL_FLOAT);
    (void)twos;
    /* snippet */
#ifdef FIXED
    LAUNCH(aclnnMul, stream, x, twos, y);
#else
    LAUNCH(aclnnAdd, stream, x, x, alpha, y);
#endif
    /* end */
    CHECK(aclDestroyScalar(alpha));
    finish();
    return 0;
}
