/* Two ranks on one thread, for the samples of HCCL. */
#ifndef RANKS_H
#define RANKS_H

#include "hccl/hccl.h"
#include "sample.h"

#define FP32 HCCL_DATA_TYPE_FP32
#define SUM HCCL_REDUCE_SUM

static HcclComm comms[2];
static aclrtStream streams[2];
static void *data[2];

static inline void start_ranks(void)
{
    int32_t devices[] = {0, 1};
    CHECK(aclInit(NULL));
    for (int rank = 0; rank < 2; ++rank) {
        CHECK(aclrtSetDevice(rank));
        CHECK(aclrtCreateStream(&streams[rank]));
        data[rank] = device_zeros(BYTES);
    }
    CHECK(HcclCommInitAll(2, devices, comms));
}

static inline void finish_ranks(void)
{
    for (int rank = 0; rank < 2; ++rank) {
        CHECK(aclrtSetDevice(rank));
        CHECK(aclrtDestroyStream(streams[rank]));
        CHECK(aclrtFree(data[rank]));
        CHECK(aclrtResetDeviceForce(rank));
    }
    CHECK(aclFinalize());
}

#endif
