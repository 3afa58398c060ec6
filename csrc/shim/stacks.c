/* Records the program's stack on every call, cheaply. */
#include "shim.h"

#include "return_slots.h"

/* Unwinding costs more than the rest of a call. A stack seen before is recognised instead: the
 * same stub frame, and every return address still in the place where it was found. */
struct known_stack {
    uint64_t key;
    struct emu_caller caller;
    PyObject *tuple;
    int depth;
    struct {
        void *const *place;
        void *word; /* what the place held */
    } returns[MAX_FRAMES];
};

struct unwinding {
    struct known_stack stack;
    void *frames[MAX_FRAMES];
    struct callee callee;
};

/* Many stacks end in the same helper. One that differs from a known stack is filed under that one's
 * key and the word at which they part. Guarded by the interpreter lock. */
enum { MOST_KNOWN = 4096, SLOTS = 2 * MOST_KNOWN };
static struct known_stack known[MOST_KNOWN];
static uint16_t slots[SLOTS], known_count; /* a slot holds a position in `known`, plus one */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct unwinding *unwinding = argument;
    struct known_stack *stack = &unwinding->stack;
    void *address = (void *)_Unwind_GetIP(context);
    if (!address) {
        return _URC_END_OF_STACK;
    }
    void *const *place = return_slot(context, &unwinding->callee);
    if (stack->depth == 0 && address != stack->caller.return_address) {
        return _URC_NO_REASON; /* still our own frames */
    }
    unwinding->frames[stack->depth] = address;
    stack->returns[stack->depth].place = place;
    stack->returns[stack->depth].word = place ? *place : NULL;
    return ++stack->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static uint64_t mixed(uint64_t key, const void *word)
{
    key = (key ^ (uintptr_t)word) * 0x9E3779B97F4A7C15u;
    return key ^ key >> 32;
}

/* The slot with this key, or else the empty one for it. */
static uint16_t *slot_of(uint64_t key, struct emu_caller caller)
{
    for (size_t at = key % SLOTS;; at = (at + 1) % SLOTS) {
        const struct known_stack *stack = slots[at] ? &known[slots[at] - 1] : NULL;
        if (!stack || (stack->key == key && stack->caller.frame == caller.frame &&
                       stack->caller.return_address == caller.return_address)) {
            return &slots[at];
        }
    }
}

/* Not if a place is unknown, as for Arm code that is built without frame pointers. */
static void remember(const struct known_stack *stack)
{
    for (int i = 0; i < stack->depth; ++i) {
        if (!stack->returns[i].place) {
            return;
        }
    }
    if (known_count == MOST_KNOWN) {
        memset(slots, 0, sizeof slots);
        known_count = 0;
        return;
    }
    PyObject *forgotten = known[known_count].tuple;
    known[known_count++] = *stack;
    *slot_of(stack->key, stack->caller) = known_count;
    Py_INCREF(stack->tuple);
    Py_XDECREF(forgotten);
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
    uint64_t key = mixed(mixed(0, caller.frame), caller.return_address);
    for (int turn = 0, found; turn <= MAX_FRAMES && (found = *slot_of(key, caller)); ++turn) {
        const struct known_stack *stack = &known[found - 1];
        int same = 0;
        while (same < stack->depth && *stack->returns[same].place == stack->returns[same].word) {
            ++same;
        }
        if (same == stack->depth) {
            return Py_NewRef(stack->tuple);
        }
        key = mixed(key, *stack->returns[same].place);
    }
    struct unwinding unwinding = {.stack = {.key = key, .caller = caller}};
    _Unwind_Backtrace(add_frame, &unwinding);
    unwinding.stack.tuple = tuple_of_frames(unwinding.frames, unwinding.stack.depth);
    if (unwinding.stack.tuple) {
        remember(&unwinding.stack);
    }
    return unwinding.stack.tuple;
}
