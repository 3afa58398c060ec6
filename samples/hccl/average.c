/* Two processes average their gradients, and then their losses.
 * With an argument, rank 1 has an empty batch and skips the gradients, which is a mistake. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hccl/hccl.h"

#define CHECK(call) \
    do { \
        if ((call) != 0) { \
            fprintf(stderr, "%s failed\n", #call); \
            exit(1); \
        } \
    } while (0)

enum { RANKS = 2, WEIGHTS = 3 };

static int train(int rank, const HcclRootInfo *root, int has_batch)
{
    float host[WEIGHTS + 1] = {1, 2, 3, 0.5f + rank}, *gradients;
    HcclComm comm;
    aclrtStream stream;
    CHECK(aclrtCreateStream(&stream));
    CHECK(aclrtMalloc((void **)&gradients, sizeof host, ACL_MEM_MALLOC_HUGE_FIRST));
    CHECK(aclrtMemcpy(gradients, sizeof host, host, sizeof host, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(HcclCommInitRootInfo(RANKS, root, rank, &comm));

    float *loss = gradients + WEIGHTS;
    const HcclDataType type = HCCL_DATA_TYPE_FP32;
    if (has_batch) {
        CHECK(HcclAllReduce(gradients, gradients, WEIGHTS, type, HCCL_REDUCE_SUM, comm, stream));
    }
    CHECK(HcclAllReduce(loss, loss, 1, type, HCCL_REDUCE_SUM, comm, stream));
    aclError status = aclrtSynchronizeStream(stream);
    if (status == ACL_SUCCESS && rank == 0) {
        CHECK(aclrtMemcpy(host, sizeof host, gradients, sizeof host, ACL_MEMCPY_DEVICE_TO_HOST));
        printf("mean loss %g\n", host[WEIGHTS] / RANKS);
    }

    CHECK(HcclCommDestroy(comm));
    CHECK(aclrtFree(gradients));
    CHECK(aclrtDestroyStream(stream));
    return status != ACL_SUCCESS;
}

int main(int argc, char **argv)
{
    (void)argv;
    int ends[2];
    CHECK(pipe(ends));
    int rank = fork() == 0; /* before aclInit */
    CHECK(aclInit(NULL));
    CHECK(aclrtSetDevice(rank));

    HcclRootInfo root;
    if (rank == 0) {
        CHECK(HcclGetRootInfo(&root));
        CHECK(write(ends[1], &root, sizeof root) != sizeof root);
    } else {
        CHECK(fread(&root, sizeof root, 1, fdopen(ends[0], "r")) != 1);
    }
    int failed = train(rank, &root, rank == 0 || argc < 2);

    CHECK(aclrtResetDevice(rank));
    CHECK(aclFinalize());
    wait(NULL);
    return failed;
}
