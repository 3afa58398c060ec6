/* What the samples of kernel rules share. Each kernel gets `x` and `y`, of 100 floats each. */
#pragma once

#include "../common.h"
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint32_t COUNT = 100;

__aicore__ inline GlobalTensor<float> Floats(GM_ADDR address)
{
    GlobalTensor<float> tensor;
    tensor.SetGlobalBuffer((__gm__ float *)address);
    return tensor;
}

/* A buffer of its own, for a sample that needs no queue. */
__aicore__ inline LocalTensor<float> Scratch(TPipe &pipe, uint32_t count)
{
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, count * sizeof(float));
    return buffer.Get<float>();
}

/* Calls `launch(stream, x, y)`, and prints what the wait returns. */
template <class Launch> int Run(Launch launch)
{
    Device device;
    Tensor<float> x(ACL_FLOAT, {COUNT}, std::vector<float>(COUNT, 1));
    Tensor<float> y(ACL_FLOAT, {COUNT}, std::vector<float>(COUNT, 0));
    launch(device.stream, static_cast<uint8_t *>(x.data()), static_cast<uint8_t *>(y.data()));
    std::printf("the wait returns %d\n", aclrtSynchronizeStream(device.stream));
    return 0;
}

#define RUN(kernel, blocks) \
    Run([](aclrtStream stream, uint8_t *x, uint8_t *y) { \
        kernel<<<blocks, nullptr, stream>>>(x, y); \
    })
