#include "lib/matmul_intf.h"

extern "C" __global__ __aicore__ void on_cube(GM_ADDR x, GM_ADDR y, GM_ADDR, GM_ADDR)
{
    matmul::Matmul<float, float, float> product;
}
