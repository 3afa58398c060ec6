/* Packs scales and offsets into 64-bit words, on the host. Release *quantParam with free(). */
#ifndef ACLNN_EMU_ACLNNOP_TRANS_QUANT_PARAM_H
#define ACLNN_EMU_ACLNNOP_TRANS_QUANT_PARAM_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnTransQuantParam(const float *scaleArray, uint64_t scaleSize,
                                           const float *offsetArray, uint64_t offsetSize,
                                           uint64_t **quantParam, uint64_t *quantParamSize);

#ifdef __cplusplus
}
#endif

#endif
