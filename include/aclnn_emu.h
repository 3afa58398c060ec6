/* Controls the emulator from a test. Hardware has no such header: see the macro ACLNN_EMU. */
#ifndef ACLNN_EMU_H
#define ACLNN_EMU_H

#include "acl/acl_base.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Ends the machine's run as an exit would, reporting leaks and faults that never fired, and
 * starts a fresh machine. No other thread may be in a call. `settings` is NULL, or flags such as
 * "--soc A2 --schedule late". Returns how many errors and warnings of the ended run no call of
 * aclnn_emu_count_findings has claimed, or -1 for bad settings. */
ACL_FUNC_VISIBILITY int64_t aclnn_emu_reset(const char *settings);

/* The text of the findings that the last aclnn_emu_reset counted; empty if it returned 0. It is
 * valid until the next call of this function or of aclnn_emu_findings_text. */
ACL_FUNC_VISIBILITY const char *aclnn_emu_reset_text(void);

/* Makes the nth call of `function` from now on fail; the next is 1. Status 0 stands for the
 * function's typical one. The function "device" makes the nth launch fault on the device. */
ACL_FUNC_VISIBILITY aclError aclnn_emu_inject_fault(const char *function, int32_t nth,
                                                    aclError status);

/* Counts the findings under a rule since the last reset, and claims them: they no longer fail the
 * process. NULL counts all errors and warnings, and claims none. Returns -1 for an unknown rule. */
ACL_FUNC_VISIBILITY int64_t aclnn_emu_count_findings(const char *rule);

/* The text of the findings under a rule since the last reset, as standard error shows it, or for
 * NULL of all errors and warnings. It claims none, and is valid until the next call of this
 * function or of aclnn_emu_reset_text. Returns NULL for an unknown rule. */
ACL_FUNC_VISIBILITY const char *aclnn_emu_findings_text(const char *rule);

/* Counts the calls of a function since the last reset, failed ones too. `*` and `?` work as in the
 * shell, and NULL counts all. Returns -1 before the first reset. */
ACL_FUNC_VISIBILITY int64_t aclnn_emu_count_calls(const char *function);

/* Counts what the program has yet to release: "memory" for blocks, a handle type such as
 * "aclTensor" or "aclrtStream", or NULL for everything. Returns -1 for an unknown kind. */
ACL_FUNC_VISIBILITY int64_t aclnn_emu_count_live(const char *kind);

#ifdef __cplusplus
}
#endif

#endif
