#include "affine_key.h"
#include "kernel_operator.h"

template <typename T, bool HAS_BIAS, int MODE>
__global__ __aicore__ void affine(GM_ADDR x, GM_ADDR factor, GM_ADDR bias, GM_ADDR y, GM_ADDR,
                                  GM_ADDR tiling)
{
    static_assert(std::is_same_v<T, DTYPE_Y> && (MODE == 11 || MODE == 40));
    GET_TILING_DATA_WITH_STRUCT(AffineTiling, plan, tiling);
    for (int64_t i = AscendC::GetBlockIdx(); i < plan.count; i += AscendC::GetBlockNum()) {
        T value = ((__gm__ T *)x)[i] * *(__gm__ T *)factor + (HAS_BIAS ? ((__gm__ T *)bias)[i] : 0);
        ((__gm__ T *)y)[i] = MODE == 40 ? AscendC::GetBlockNum() : value;
    }
}
