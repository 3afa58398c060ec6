/* Run with --watch-numerics */
/* FLOAT16 ends at 65504, so the cast makes an infinity, and what follows makes NaN of it. */
#include "aclnnop/aclnn_cast.h"
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    float logits[] = {1, 1e6f, 3, 4};
    aclTensor *x = TENSOR(upload(logits, sizeof logits), ACL_FLOAT, 4);
#ifdef FIXED
    aclDataType narrow = ACL_BF16;
#else
    aclDataType narrow = ACL_FLOAT16;
#endif
    aclTensor *y = TENSOR(device_bytes(8), narrow, 4);
    LAUNCH(aclnnCast, stream, x, narrow, y);
    /* end */
    finish();
    return 0;
}
