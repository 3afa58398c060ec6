/* aclrtMemcpy goes by the pointers, so a wrong direction passes unnoticed. */
#include "sample.h"

int main(void)
{
    start();
    float host[COUNT] = {0};
    void *device = device_bytes(BYTES);
    /* snippet */
#ifdef FIXED
    aclrtMemcpy(device, BYTES, host, BYTES, ACL_MEMCPY_HOST_TO_DEVICE);
#else
    aclrtMemcpy(device, BYTES, host, BYTES, ACL_MEMCPY_DEVICE_TO_HOST);
#endif
    /* end */
    finish();
    return 0;
}
