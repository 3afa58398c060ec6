/* The single-operator compiler is not emulated. */
#ifndef ACLNN_EMU_ACL_ACL_OP_COMPILER_H
#define ACLNN_EMU_ACL_ACL_OP_COMPILER_H

#include "acl_op.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum aclCompileType {
    ACL_COMPILE_SYS = 0,
    ACL_COMPILE_UNREGISTERED = 1
} aclopCompileType;

ACL_FUNC_VISIBILITY aclError aclopCompileAndExecute(
    const char *opType, int numInputs, const aclTensorDesc *const *inputDesc,
    const aclDataBuffer *const *inputs, int numOutputs, const aclTensorDesc *const *outputDesc,
    aclDataBuffer *const *outputs, const aclopAttr *attr, aclopEngineType engineType,
    aclopCompileType compileFlag, const char *opPath, aclrtStream stream);

#ifdef __cplusplus
}
#endif

#endif
