/* Records the program's stack on every call, cheaply. */
#include "shim.h"

#include "return_slots.h"

/* Unwinding costs more than the rest of a call. A stack seen before is recognised instead: the
 * same stub frame, and every return address still in the place where it was found. */
struct known_stack {
    struct emu_caller caller;
    int depth;
    void *frames[MAX_FRAMES];
    void *const *places[MAX_FRAMES];
    void *words[MAX_FRAMES]; /* what the places held */
    struct callee callee;
    PyObject *tuple;
};

enum { SETS = 128, WAYS = 8 };
static struct known_stack known[SETS][WAYS]; /* guarded by the interpreter lock */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct known_stack *stack = argument;
    void *address = (void *)_Unwind_GetIP(context);
    if (!address) {
        return _URC_END_OF_STACK;
    }
    void *const *place = return_slot(context, &stack->callee);
    if (stack->depth == 0 && address != stack->caller.return_address) {
        return _URC_NO_REASON; /* still our own frames */
    }
    stack->frames[stack->depth] = address;
    stack->places[stack->depth] = place;
    stack->words[stack->depth] = place ? *place : NULL;
    return ++stack->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Never true if a place is unknown, as for Arm code that is built without frame pointers. */
static int is_current(const struct known_stack *stack, struct emu_caller caller)
{
    if (stack->caller.frame != caller.frame ||
        stack->caller.return_address != caller.return_address) {
        return 0;
    }
    for (int i = 0; i < stack->depth; ++i) {
        if (!stack->places[i] || *stack->places[i] != stack->words[i]) {
            return 0;
        }
    }
    return 1;
}

PyObject *tuple_of_frames(void *const *frames, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; ++i) {
        PyObject *frame = PyLong_FromVoidPtr(frames[i]);
        if (!frame) {
            Py_CLEAR(tuple);
        } else {
            PyTuple_SET_ITEM(tuple, i, frame);
        }
    }
    return tuple;
}

PyObject *stack_of(struct emu_caller caller)
{
    static unsigned victim;
    uint64_t key = (uintptr_t)caller.return_address + ((uintptr_t)caller.frame << 12);
    struct known_stack *set = known[(key * 0x9E3779B97F4A7C15u >> 32) % SETS];
    for (int way = 0; way < WAYS; ++way) {
        if (is_current(&set[way], caller)) {
            return Py_NewRef(set[way].tuple);
        }
    }
    struct known_stack stack = {.caller = caller};
    _Unwind_Backtrace(add_frame, &stack);
    stack.tuple = tuple_of_frames(stack.frames, stack.depth);
    if (stack.tuple) {
        struct known_stack *slot = &set[victim++ % WAYS];
        Py_XDECREF(slot->tuple);
        *slot = stack;
    }
    return Py_XNewRef(stack.tuple);
}
