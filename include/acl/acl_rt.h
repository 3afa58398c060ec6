/* The host runtime. */
#ifndef ACLNN_EMU_ACL_ACL_RT_H
#define ACLNN_EMU_ACL_ACL_RT_H

#include "acl_rt_allocator.h"
#include "rt/callbacks.h"
#include "rt/copies.h"
#include "rt/devices.h"
#include "rt/embedded.h"
#include "rt/events.h"
#include "rt/kernels.h"
#include "rt/memory.h"
#include "rt/models.h"
#include "rt/process.h"
#include "rt/sharing.h"
#include "rt/streams.h"

#endif
