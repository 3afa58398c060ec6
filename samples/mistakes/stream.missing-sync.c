/* The host reads a pinned buffer that a queued copy has yet to fill. */
#include "sample.h"

int main(void)
{
    start();
    float values[COUNT] = {42}, *pinned;
    void *device = upload(values, BYTES);
    CHECK(aclrtMallocHost((void **)&pinned, BYTES));
    /* snippet */
    aclrtMemcpyAsync(pinned, BYTES, device, BYTES, ACL_MEMCPY_DEVICE_TO_HOST, stream);
#ifdef FIXED
    aclrtSynchronizeStream(stream);
#endif
    printf("%g\n", pinned[0]);
    /* end */
    CHECK(aclrtSynchronizeStream(stream));
    CHECK(aclrtFreeHost(pinned));
    finish();
    return 0;
}
