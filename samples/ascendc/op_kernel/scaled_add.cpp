// out = x + alpha * y. Each block takes its share through the unified buffer, one tile at a time.
#include "kernel_operator.h"
#include "scaled_add_tiling.h"

using namespace AscendC;
using T = DTYPE_X;

extern "C" __global__ __aicore__ void scaled_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace,
                                                 GM_ADDR tiling)
{
    REGISTER_TILING_DEFAULT(ScaledAddTiling);
    GET_TILING_DATA(plan, tiling);
    GlobalTensor<T> all_x, all_y, all_z;
    all_x.SetGlobalBuffer((__gm__ T *)x);
    all_y.SetGlobalBuffer((__gm__ T *)y);
    all_z.SetGlobalBuffer((__gm__ T *)z);

    TPipe pipe;
    TQue<TPosition::VECIN, 1> xs, ys;
    TQue<TPosition::VECOUT, 1> zs;
    pipe.InitBuffer(xs, 2, plan.per_tile * sizeof(T));
    pipe.InitBuffer(ys, 2, plan.per_tile * sizeof(T));
    pipe.InitBuffer(zs, 2, plan.per_tile * sizeof(T));

    const uint32_t first = GetBlockIdx() * plan.per_block;
    const uint32_t end = Std::min(first + plan.per_block, plan.total);
    for (uint32_t at = first; at < end; at += plan.per_tile) {
        const uint32_t count = Std::min(plan.per_tile, end - at);
        // DataCopyPad counts bytes, so it can move a tail that DataCopy would drop.
        const DataCopyExtParams row(1, count * sizeof(T), 0, 0, 0);

        LocalTensor<T> tile_x = xs.AllocTensor<T>(), tile_y = ys.AllocTensor<T>();
        DataCopyPad(tile_x, all_x[at], row, DataCopyPadExtParams<T>());
        DataCopyPad(tile_y, all_y[at], row, DataCopyPadExtParams<T>());
        xs.EnQue(tile_x);
        ys.EnQue(tile_y);

        tile_x = xs.DeQue<T>();
        tile_y = ys.DeQue<T>();
        LocalTensor<T> tile_z = zs.AllocTensor<T>();
        Muls(tile_z, tile_y, static_cast<T>(plan.alpha), count);
        PipeBarrier<PIPE_V>();
        Add(tile_z, tile_x, tile_z, count);
        zs.EnQue(tile_z);
        xs.FreeTensor(tile_x);
        ys.FreeTensor(tile_y);

        tile_z = zs.DeQue<T>();
        DataCopyPad(all_z[at], tile_z, row);
        zs.FreeTensor(tile_z);
    }
}
