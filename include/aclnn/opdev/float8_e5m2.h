/* op::Float8E5M2, a FLOAT8_E5M2 number on the host. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E5M2_H
#define ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E5M2_H

#include "../../aclnn_emu/byte_floats.h"

namespace op {
typedef aclnn_emu_private::ByteFloat<2, 0x7B, 0x7C> Float8E5M2;
}

#endif
