/* A block is freed after its device, as a late destructor would do it. */
#include "sample.h"

int main(void)
{
    void *data;
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(0));
    /* snippet */
    aclrtMalloc(&data, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
#ifdef FIXED
    aclrtFree(data);
    aclrtResetDevice(0);
#else
    aclrtResetDevice(0);
    aclrtFree(data);
#endif
    aclFinalize();
    /* end */
    return 0;
}
