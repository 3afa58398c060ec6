/* The single-operator compiler is not emulated; programs still include this name. */
#ifndef ACLNN_EMU_ACL_ACL_OP_H
#define ACLNN_EMU_ACL_ACL_OP_H

#include "acl_base.h"

#endif
