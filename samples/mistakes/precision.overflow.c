/* cubeMathType 2 multiplies in FLOAT16, which ends at 65504. */
#include "aclnnop/aclnn_matmul.h"
#include "sample.h"

int main(void)
{
    start();
    aclTensor *b = TENSOR(device_zeros(16), ACL_FLOAT, 2, 2);
    aclTensor *out = TENSOR(device_bytes(16), ACL_FLOAT, 2, 2);
    /* snippet */
    float values[] = {1e5f, 1, 1, 1};
    aclTensor *a = TENSOR(upload(values, sizeof values), ACL_FLOAT, 2, 2);
#ifdef FIXED
    LAUNCH(aclnnMatmul, stream, a, b, out, 0 /* KEEP_DTYPE */);
#else
    LAUNCH(aclnnMatmul, stream, a, b, out, 2 /* USE_FP16 */);
#endif
    /* end */
    finish();
    return 0;
}
