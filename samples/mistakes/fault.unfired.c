/* Run with --fault aclrtMalloc@2 */
/* The call that is to fail is never made, so its error path goes untested. */
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
#ifdef FIXED
    int allocations = 2;
#else
    int allocations = 1;
#endif
    for (int i = 0; i < allocations; ++i) {
        void *data;
        if (aclrtMalloc(&data, BYTES, ACL_MEM_MALLOC_HUGE_FIRST) == ACL_SUCCESS) {
            aclrtFree(data);
        }
    }
    /* end */
    finish();
    return 0;
}
