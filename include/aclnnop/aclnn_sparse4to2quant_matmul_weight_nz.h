/* Prepares the weight of aclnnSparse4to2QuantMatmulWeightNz. */
#ifndef ACLNN_EMU_ACLNNOP_SPARSE_WEIGHT_H
#define ACLNN_EMU_ACLNNOP_SPARSE_WEIGHT_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

/* weight is [n, k] on the host, with at most two values other than 0 in every four of a row. The
 * results are on the host too, each with its storage shape. Release all four arrays with free. */
ACLNN_API aclnnStatus aclnnTransSparse4to2Para(const int8_t *weight, aclIntArray *shape,
                                               int8_t **sparseWeight, int64_t **sparseWeightDims,
                                               uint64_t *sparseWeightDimsNum, uint8_t **index,
                                               int64_t **indexDims, uint64_t *indexDimsNum);

#ifdef __cplusplus
}
#endif

#endif
