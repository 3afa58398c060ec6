/* The number of elements that a weight takes once aclnnTransMatmulWeight has padded it. */
#ifndef ACLNN_EMU_ACLNNOP_MATMUL_WEIGHT_SIZE_H
#define ACLNN_EMU_ACLNNOP_MATMUL_WEIGHT_SIZE_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnCalculateMatmulWeightSize(const aclIntArray *tensorShape,
                                                     uint64_t *weightTensorSize);
ACLNN_API aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape,
                                                       aclDataType dataType,
                                                       uint64_t *weightTensorSize);

#ifdef __cplusplus
}
#endif

#endif
