/* All of AscendCL that a host program needs. */
#ifndef ACLNN_EMU_ACL_ACL_H
#define ACLNN_EMU_ACL_ACL_H

#include "acl_mdl.h"
#include "acl_op.h"
#include "acl_rt.h"

#endif
