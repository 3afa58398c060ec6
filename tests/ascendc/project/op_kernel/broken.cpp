#include "kernel_operator.h"

extern "C" __global__ __aicore__ void broken(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR)
{
    undeclared_name(x, y);
}
