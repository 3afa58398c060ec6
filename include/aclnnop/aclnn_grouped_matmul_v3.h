/* The emulator lacks aclnnGroupedMatmulV3. Some programs include its header and never call it. */
#ifndef ACLNN_EMU_PLACEHOLDER_GROUPED_MATMUL_V3_H
#define ACLNN_EMU_PLACEHOLDER_GROUPED_MATMUL_V3_H

#include "aclnn/aclnn_base.h"

#endif
