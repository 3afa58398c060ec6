/* Each step allocates a block and forgets it. */
#include "sample.h"

int main(void)
{
    start();
    /* snippet */
    for (int step = 0; step < 3; ++step) {
        void *data;
        aclrtMalloc(&data, BYTES, ACL_MEM_MALLOC_HUGE_FIRST);
#ifdef FIXED
        aclrtFree(data);
#endif
    }
    /* end */
    finish();
    return 0;
}
