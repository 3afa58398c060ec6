/* Offline models are not emulated. These flags serve aclmdlRIBindStream. */
#ifndef ACLNN_EMU_ACL_ACL_MDL_H
#define ACLNN_EMU_ACL_ACL_MDL_H

#include "acl_base.h"

#define ACL_MODEL_STREAM_FLAG_HEAD 0x00000000U
#define ACL_MODEL_STREAM_FLAG_DEFAULT 0x7FFFFFFFU

#endif
