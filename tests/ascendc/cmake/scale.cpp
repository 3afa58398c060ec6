#include "kernel_operator.h"

extern "C" __global__ __aicore__ void scale(int16_t factor, __gm__ int *values, __gm__ int *added)
{
    values[block_idx] = values[block_idx] * factor + *added;
}
