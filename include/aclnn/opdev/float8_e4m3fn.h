/* op::Float8E4M3FN, a FLOAT8_E4M3FN number on the host. */
#ifndef ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E4M3FN_H
#define ACLNN_EMU_ACLNN_OPDEV_FLOAT8_E4M3FN_H

#include "../../aclnn_emu/byte_floats.h"

namespace op {
typedef aclnn_emu_private::ByteFloat<3, 0x7E, 0x7E> Float8E4M3FN;
}

#endif
