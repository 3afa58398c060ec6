/* Private: how a program that launches its own kernels reaches the emulator. */
#ifndef ACLNN_EMU_ASCENDC_CALLS_H
#define ACLNN_EMU_ASCENDC_CALLS_H

#include <stdint.h>

#define ACLNN_EMU_PRIVATE_CALL __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* `entry` is an ac_entry. Its arguments are copied; `pointers` are the offsets of those that are.
 */
ACLNN_EMU_PRIVATE_CALL int aclnn_emu_private_LaunchKernel(
    const char *name, uint32_t blocks, void *stream, void *entry, const void *arguments,
    uint64_t size, const uint64_t *pointers, uint64_t count);

/* Fills a struct ac_platform. */
ACLNN_EMU_PRIVATE_CALL int aclnn_emu_private_GetPlatform(void *platform);

#ifdef __cplusplus
}
#endif

#endif
