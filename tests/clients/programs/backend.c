/* Built as libtorch_npu.so, it calls as that library does. */
#include "acl/acl.h"
#include "hccl/hccl_comm.h"

int ask_device(void)
{
    int32_t device;
    return aclrtGetDevice(&device);
}

int ask_context(void)
{
    aclrtContext context;
    return aclrtGetCurrentContext(&context);
}

int grow_pool(size_t size)
{
    void *segment;
    return aclrtMalloc(&segment, size, ACL_MEM_MALLOC_HUGE_FIRST);
}

int make_stream(void)
{
    aclrtStream stream;
    return aclrtCreateStream(&stream);
}

int fill(void *data, aclrtStream stream)
{
    return aclrtMemsetAsync(data, 64, 0, 64, stream) ? -1 : 0;
}

/* The value read back, or the status negated. */
int set_deterministic(int level)
{
    HcclConfigValue given = {level}, kept = {-1};
    HcclResult status = HcclSetConfig(HCCL_DETERMINISTIC, given);
    status = status ? status : HcclGetConfig(HCCL_DETERMINISTIC, &kept);
    return status ? -(int)status : kept.value;
}
