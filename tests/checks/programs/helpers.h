// Its function comes first in the program's code, where binutils 2.40 names the wrong file.
#include "acl/acl.h"

__attribute__((noinline)) static int CreateAclTensor(void **data)
{
    return aclrtMalloc(data, 32, ACL_MEM_MALLOC_HUGE_FIRST) != 0; // @helper
}
