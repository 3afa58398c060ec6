/* out = x / 2, an element at a time. */
#include "halve_tiling.h"
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void halve(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(HalveTiling);
    GET_TILING_DATA(plan, tiling);
    AscendC::GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float *)x);
    out.SetGlobalBuffer((__gm__ float *)y);
    const uint32_t first = AscendC::GetBlockIdx() * plan.per_block;
    for (uint32_t at = first; at < first + plan.per_block && at < plan.total; ++at) {
        out.SetValue(at, in.GetValue(at) / 2);
    }
    AscendC::DataCacheCleanAndInvalid<float, AscendC::CacheLine::ENTIRE_DATA_CACHE>(out);
}
