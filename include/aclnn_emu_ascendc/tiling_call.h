/* Private: what the emulator tells an operator's tiling function, and what it hears back. */
#ifndef ACLNN_EMU_ASCENDC_TILING_CALL_H
#define ACLNN_EMU_ASCENDC_TILING_CALL_H

#include <stdint.h>

enum { AC_MAX_RANK = 25, AC_MAX_WORKSPACES = 20, AC_TILING_CAPACITY = 8192 };

struct ac_platform {
    int64_t arch, cube_cores, vector_cores, has_split_cores;
    int64_t ub_size, l2_size, memory_size, system_workspace;
};

struct ac_tensor {
    int64_t port; /* its place among the declared inputs, or outputs */
    int64_t is_output, type, format, rank;
    int64_t shape[AC_MAX_RANK];
    const void *data; /* if the host knows it */
};

struct ac_attribute {
    const void *data;
    int64_t count; /* of a list; otherwise -1 */
};

struct ac_tiling_call {
    const char *type;
    struct ac_platform platform;
    int64_t is_deterministic;
    int64_t tensor_count, attribute_count;
    const struct ac_tensor *tensors;
    const struct ac_attribute *attributes;

    int64_t has_failed;
    char message[512];
    uint64_t key, blocks, workspace, size;
    const uint8_t *data; /* lasts until the next call */
};

#endif
