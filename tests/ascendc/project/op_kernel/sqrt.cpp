#include "kernel_operator.h"

// It is no square root, so that a test can tell it from the built-in one. It writes a whole block.
extern "C" __global__ __aicore__ void sqrt(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR)
{
    AscendC::GlobalTensor<float> in, out;
    AscendC::LocalTensor<float> tile(AscendC::TPosition::VECCALC, 0, 8);
    in.SetGlobalBuffer((__gm__ float *)x);
    out.SetGlobalBuffer((__gm__ float *)y);
    AscendC::DataCopy(tile, in, 8);
    AscendC::Muls(tile, tile, -1.0f, 8);
    AscendC::DataCopy(out, tile, 8);
}

void sqrt_do(uint32_t blocks, void *stream, uint8_t *x, uint8_t *y)
{
    sqrt<<<blocks, nullptr, stream>>>(x, y, nullptr, nullptr);
}
