/* Halves 5,000 elements. */
#include "../sample.h"
#include "aclnn_halve.h"

int main()
{
    start();
    aclTensor *x = TENSOR(device_zeros(20000), ACL_FLOAT, 5000);
    aclTensor *out = TENSOR(device_bytes(20000), ACL_FLOAT, 5000);
    LAUNCH(aclnnHalve, stream, x, out);
    CHECK(aclrtSynchronizeStream(stream));
    finish();
    return 0;
}
