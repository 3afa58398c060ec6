/* Chooses the 950's random generator: 1 follows PyTorch on CUDA, 0 the older products. */
#ifndef ACLNN_EMU_ACLNNOP_ACLNN_SET_PYTORCH_RANDOM_H
#define ACLNN_EMU_ACLNNOP_ACLNN_SET_PYTORCH_RANDOM_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_API aclnnStatus aclnnSetPytorchRandom(int32_t pytorchRandom);
ACLNN_API int32_t aclnnGetPytorchRandom(void);

#ifdef __cplusplus
}
#endif

#endif
