#include "acl/acl.h"

int plugin_allocate(void)
{
    void *data;
    return aclrtMalloc(&data, 32, ACL_MEM_MALLOC_HUGE_FIRST); /* @plugin */
}
