/* Run with --ops samples/mistakes/transposes.py */
/* An operator of the program's own returns its result in the wrong shape. */
#include "aclnnop/aclnn_careful_transpose.h"
#include "aclnnop/aclnn_forgetful_transpose.h"
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    aclTensor *x = TENSOR(device_zeros(24), ACL_FLOAT, 2, 3);
    aclTensor *out = TENSOR(device_bytes(24), ACL_FLOAT, 3, 2);
#ifdef FIXED
    LAUNCH(aclnnCarefulTranspose, stream, x, out); /* its body is `return x.T` */
#else
    LAUNCH(aclnnForgetfulTranspose, stream, x, out); /* its body is `return x` */
#endif
    /* end */
    aclrtSynchronizeStream(stream);
    finish();
    return 0;
}
