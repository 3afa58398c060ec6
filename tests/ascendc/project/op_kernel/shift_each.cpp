#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void shift_each(GM_ADDR xs, GM_ADDR shifts, GM_ADDR ys,
                                                 GM_ADDR workspace, GM_ADDR tiling)
{
    GET_TILING_DATA(plan, tiling);
    const int64_t own = GetBlockIdx();
    uint64_t shape[8];
    TensorDesc<DTYPE_XS> described;
    described.SetShapeAddr(shape);
    ListTensorDesc(xs).GetDesc(described, own);
    GlobalTensor<float> in = described.GetDataObj(), out, scratch;
    out.SetGlobalBuffer(ListTensorDesc(ys).GetDataPtr<DTYPE_XS_REF>(own));
    scratch.SetGlobalBuffer((__gm__ float *)GetUserWorkspace(workspace));
    scratch.SetValue(own, TILING_KEY_IS(1) ? plan.shifts[own] : ((__gm__ int64_t *)shifts)[own]);
    uint64_t count = 1;
    for (uint64_t axis = 0; axis < described.GetDim(); ++axis) {
        count *= described.GetShape(axis);
    }
    for (uint64_t i = 0; i < count; ++i) {
        out.SetValue(i, in.GetValue(i) + scratch.GetValue(own) + plan.extra.total);
    }
}
