/* The emulator lacks aclnnRecurrentGatedDeltaRule. Some programs include its header and never call it. */
#ifndef ACLNN_EMU_PLACEHOLDER_RECURRENT_GATED_DELTA_RULE_H
#define ACLNN_EMU_PLACEHOLDER_RECURRENT_GATED_DELTA_RULE_H

#include "aclnn/aclnn_base.h"

#endif
