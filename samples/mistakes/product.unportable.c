/* Only the 950 takes QuantScatter rows that are no multiple of 32 bytes. */
#include "aclnnop/aclnn_quant_scatter.h"
#include "sample.h"

int main(void)
{
    start();
    float ones[32];
    for (int i = 0; i < 32; ++i) {
        ones[i] = 1;
    }
    aclTensor *indices = TENSOR(device_zeros(4), ACL_INT32, 1);
    /* snippet */
#ifdef FIXED
    int64_t row = 32;
#else
    int64_t row = 24;
#endif
    aclTensor *cache = TENSOR(device_zeros(4 * row), ACL_INT8, 1, 4, row);
    aclTensor *updates = TENSOR(device_zeros(2 * row), ACL_FLOAT16, 1, 1, row);
    aclTensor *scales = TENSOR(upload(ones, 4 * row), ACL_FLOAT, row);
    LAUNCH(aclnnInplaceQuantScatter, stream, cache, indices, updates, scales, NULL, -2, -1, 1);
    /* end */
    finish();
    return 0;
}
