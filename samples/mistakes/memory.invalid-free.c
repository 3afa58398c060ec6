/* Pinned memory goes back through the function for device memory. */
#include "sample.h"

int main(void)
{
    start();
    void *pinned;
    /* snippet */
    aclrtMallocHost(&pinned, BYTES);
#ifdef FIXED
    aclError status = aclrtFreeHost(pinned);
#else
    aclError status = aclrtFree(pinned);
#endif
    /* end */
    if (status != ACL_SUCCESS) {
        CHECK(aclrtFreeHost(pinned));
    }
    finish();
    return 0;
}
