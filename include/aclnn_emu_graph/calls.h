/* Private: how the ge:: classes reach the emulator. Graphs, options and feeds travel as JSON. */
#ifndef ACLNN_EMU_GRAPH_CALLS_H
#define ACLNN_EMU_GRAPH_CALLS_H

#include <stdint.h>

#define ACLNN_EMU_GRAPH_CALL __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_GEInitialize(const char *options, uint64_t size);
ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_GEFinalize(void);
ACLNN_EMU_GRAPH_CALL const char *aclnn_emu_private_GEGetErrorMsgV2(void);

ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_CreateSession(const char *options, uint64_t size,
                                                         uint64_t *session);
ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_DestroySession(uint64_t session);
ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_AddGraph(uint64_t session, uint32_t id,
                                                    const char *graph, uint64_t size);
ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_RemoveGraph(uint64_t session, uint32_t id);

/* `results` gets the number of outputs, and then for each its dtype, format, address, size, rank
 * and dimensions. Next come the count and the numbers of the nodes that this run has folded, and
 * the constants that replace them, listed as the outputs are. All this lasts until the thread's
 * next run in the session. */
ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_RunGraph(uint64_t session, uint32_t id,
                                                    const char *feeds, uint64_t size,
                                                    const int64_t **results);

ACLNN_EMU_GRAPH_CALL int aclnn_emu_private_aclgrphDumpGraph(const char *graph, uint64_t size,
                                                            const char *file, uint64_t length);

#ifdef __cplusplus
}
#endif

#endif
