/* The offset of the random stream must be a multiple of 4. */
#include "aclnnop/aclnn_uniform.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *x = float_zeros(COUNT);
    aclTensor *seed = TENSOR(device_zeros(8), ACL_INT64, 1);
    aclTensor *base_offset = TENSOR(device_zeros(8), ACL_INT64, 1);
    /* snippet */
#ifdef FIXED
    uint64_t offset = 8;
#else
    uint64_t offset = 6;
#endif
    LAUNCH(aclnnInplaceUniformTensor, stream, x, 0.0, 1.0, seed, base_offset, offset);
    /* end */
    finish();
    return 0;
}
