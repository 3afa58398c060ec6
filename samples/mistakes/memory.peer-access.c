/* Run with --devices 2 */
/* Device 1 computes on the memory of device 0. */
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    aclTensor *x = float_zeros(COUNT); /* on device 0 */
    aclrtSetDevice(1);
#ifdef FIXED
    aclrtDeviceEnablePeerAccess(0, 0);
#endif
    aclTensor *y = float_zeros(COUNT);
    LAUNCH(aclnnMul, NULL, x, x, y);
    /* end */
    CHECK(aclrtSynchronizeDevice());
    CHECK(aclrtSetDevice(0));
    finish();
    return 0;
}
