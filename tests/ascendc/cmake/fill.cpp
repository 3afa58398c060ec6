#include "fill.h"
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void fill(GM_ADDR out, Steps steps, uint32_t offset)
{
    ((__gm__ int *)out)[block_idx] = FIRST + steps.step * block_idx + offset;
}
