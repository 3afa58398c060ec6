#include "kernel_operator.h"

#ifdef ASCENDC_CPU_DEBUG
template <int key>
#endif
__global__ __aicore__ void no_output(GM_ADDR x, GM_ADDR, GM_ADDR)
{
    AscendC::GlobalTensor<float> values;
    values.SetGlobalBuffer((__gm__ float *)x);
    values.SetValue(1, 7);
}
