/* The storage shape and the format that the output of aclnnNpuFormatCast must have. */
#ifndef ACLNN_EMU_ACLNNOP_FORMAT_CAST_SIZE_H
#define ACLNN_EMU_ACLNNOP_FORMAT_CAST_SIZE_H

#include "aclnn/aclnn_base.h"
#include "aclnn_util.h"

#ifdef __cplusplus
extern "C" {
#endif

/* additionalDtype sets the width of a tile; -1 is srcTensor's own. Release *dstShape with delete[]
 * in C++, and with free in C. */
ACLNN_API aclnnStatus aclnnNpuFormatCastCalculateSizeAndFormat(const aclTensor *srcTensor,
                                                               const int dstFormat,
                                                               int additionalDtype,
                                                               int64_t **dstShape,
                                                               uint64_t *dstShapeSize,
                                                               int *actualFormat);

#ifdef __cplusplus
}
#endif

#endif
