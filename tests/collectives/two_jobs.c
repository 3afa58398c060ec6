/* Usage: two_jobs LATE_RANK VALUE. Two forked ranks join by a table, and print their sum. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hccl/hccl.h"

int main(int argc, char **argv)
{
    int rank = fork() == 0, value = atoi(argv[argc - 1]);
    void *block;
    HcclDataType type = HCCL_DATA_TYPE_INT32;
    HcclComm comm;
    HcclCommConfig config;
    aclrtStream stream;
    HcclCommConfigInit(&config);
    sleep(rank == atoi(argv[1]) ? 2 : 0);
    int failed = aclInit(NULL) || aclrtSetDevice(rank) || aclrtCreateStream(&stream) ||
                 HcclCommInitClusterInfoConfig("table.json", rank, &config, &comm) ||
                 aclrtMalloc(&block, 4, ACL_MEM_MALLOC_HUGE_FIRST) ||
                 aclrtMemcpy(block, 4, &value, 4, ACL_MEMCPY_HOST_TO_DEVICE) ||
                 HcclAllReduce(block, block, 1, type, HCCL_REDUCE_SUM, comm, stream) ||
                 aclrtSynchronizeStream(stream) ||
                 aclrtMemcpy(&value, 4, block, 4, ACL_MEMCPY_DEVICE_TO_HOST) ||
                 HcclCommDestroy(comm) || aclrtFree(block) || aclrtDestroyStream(stream);
    printf("%d ", value);
    wait(NULL);
    return failed;
}
