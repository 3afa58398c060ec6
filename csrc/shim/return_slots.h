/* Where the stack keeps the address to which a frame returns. */
#pragma once
#include <stdint.h>
#include <unwind.h>

/* Of the frame that the unwinder saw last. */
struct callee {
    uintptr_t stack, record;
};

/* The word that leads back into this frame from its callee, or null if that cannot be told.
 * Afterwards, `callee` is this frame. */
static inline void *const *return_slot(struct _Unwind_Context *context, struct callee *callee)
{
#if defined(__aarch64__)
    /* A call pushes nothing. The callee saves the link register in its frame record, to which
     * x29 points, perhaps with a signature in the high bits (AAPCS64, "The Frame Pointer"). */
    struct callee last = *callee;
    *callee = (struct callee){_Unwind_GetCFA(context), _Unwind_GetGR(context, 29)};
    void *const *slot = (void *const *)last.record + 1;
    int is_in_callee = last.stack && last.stack <= last.record && last.record < callee->stack &&
                       callee->stack - last.record >= 16;
    return is_in_callee && !(((uintptr_t)*slot ^ _Unwind_GetIP(context)) << 16) ? slot : 0;
#else
    (void)callee;
    void *const *slot = (void *const *)_Unwind_GetCFA(context) - 1;
    return (uintptr_t)*slot == _Unwind_GetIP(context) ? slot : 0;
#endif
}
