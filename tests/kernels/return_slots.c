/* Prints how many of three callers' return addresses are found where the compiler put them. */
#include "return_slots.h"

#include <stdio.h>

static struct callee callee;
static void *const *expected[3];
static int found;

static _Unwind_Reason_Code look(struct _Unwind_Context *context, void *unused)
{
    (void)unused;
    void *const *slot = _Unwind_GetIP(context) ? return_slot(context, &callee) : NULL;
    for (int i = 0; i < 3; i++)
        found += slot == expected[i];
    return _URC_NO_REASON;
}

__attribute__((noinline)) static void descend(int depth)
{
    volatile char locals[100 + 40 * depth];
    locals[0] = 0;
    /* On both processors, a frame record is the caller's frame pointer and the return address. */
    expected[depth] = (void *const *)__builtin_frame_address(0) + 1;
    if (depth)
        descend(depth - 1);
    else
        _Unwind_Backtrace(look, NULL);
    found += locals[0];
}

int main(void)
{
    descend(2);
    printf("%d\n", found);
}
