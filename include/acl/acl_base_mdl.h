/* Offline models are not emulated; programs still include this name. */
#ifndef ACLNN_EMU_ACL_ACL_BASE_MDL_H
#define ACLNN_EMU_ACL_ACL_BASE_MDL_H

#endif
