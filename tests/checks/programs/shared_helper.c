/* Many callers leak through the same two helpers, whose frames lie at the same addresses. */
#include "acl/acl.h"

static void leak(void)
{
    void *block;
    aclrtMalloc(&block, 8, ACL_MEM_MALLOC_HUGE_FIRST);
}

static void either_way(int way)
{
    if (way) {
        leak();
    } else {
        leak();
    }
}

int main(void)
{
    aclInit(NULL);
    aclrtSetDevice(0);
    for (int turn = 0; turn < 6; ++turn) {
        either_way(turn % 2);
        either_way(turn % 2);
        either_way(turn % 2);
        either_way(turn % 2);
        either_way(turn % 2);
    }
    return 0;
}
