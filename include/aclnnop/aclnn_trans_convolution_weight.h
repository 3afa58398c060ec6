/* The number of elements that the output of aclnnTransConvolutionWeight takes. */
#ifndef ACLNN_EMU_ACLNNOP_CONVOLUTION_WEIGHT_SIZE_H
#define ACLNN_EMU_ACLNNOP_CONVOLUTION_WEIGHT_SIZE_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnCalculateConvolutionWeightSize(const aclIntArray *tensorShape,
                                                          bool transposed, int64_t groups,
                                                          aclDataType dataType,
                                                          uint64_t *weightTensorSize);

#ifdef __cplusplus
}
#endif

#endif
