/* The tiling of SoftMax, in both styles of tiling data. */
#pragma once

#include "../softmax_tiling.h"
#include "tiling_data.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(SoftMaxTiling)
TILING_DATA_FIELD_DEF(uint32_t, srcM)
TILING_DATA_FIELD_DEF(uint32_t, srcK)
END_TILING_DATA_DEF

}  // namespace optiling

namespace AscendC {

template <class Tiling>
void SoftMaxTilingFunc(const ge::Shape &shape, uint32_t, uint32_t, Tiling &tiling)
{
    tiling.srcK = shape.GetDim(shape.GetDimNum() - 1);
    tiling.srcM = tiling.srcK ? shape.GetShapeSize() / tiling.srcK : 0;
}

}  // namespace AscendC
