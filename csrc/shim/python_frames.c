/* Records a Python program's lines on every call. aclnn_emu._checks.locations says which. */
#include "shim.h"

enum { MAX_PYTHON_FRAMES = 8, KNOWN_STACKS = 1 << 13, RECENT_FILES = 509 };
enum owner { LIBRARY, INSTALLED, PROGRAM };

/* The codes are borrowed from frames that are running. */
struct lines {
    int count;
    PyCodeObject *codes[MAX_PYTHON_FRAMES + 1];
    int instructions[MAX_PYTHON_FRAMES + 1];
};

/* Calls are remembered by the thousand, so equal stacks are shared: that spares the program's
 * collector ten objects for each. Guarded by the interpreter lock. */
static struct known_stack {
    struct lines lines; /* `whole` keeps the codes alive */
    PyObject *native, *whole;
} known[KNOWN_STACKS];

static int owner_of(PyCodeObject *code, PyObject *owners)
{
    static struct {
        PyObject *file;
        int owner;
    } recent[RECENT_FILES];
    size_t place = (uintptr_t)code->co_filename / 16 % RECENT_FILES;
    if (recent[place].file != code->co_filename) {
        PyObject *owner = PyObject_GetItem(owners, code->co_filename);
        if (!owner) {
            return -1;
        }
        recent[place].owner = (int)PyLong_AsLong(owner);
        Py_XSETREF(recent[place].file, Py_NewRef(code->co_filename));
        Py_DECREF(owner);
    }
    return recent[place].owner;
}

/* Beyond a test there is only pytest. */
static int calls_test(PyCodeObject *code)
{
    static const char name[] = "pytest_pyfunc_call";
    return PyUnicode_GET_LENGTH(code->co_name) == sizeof name - 1 &&
           PyUnicode_CompareWithASCIIString(code->co_name, name) == 0;
}

static int find_lines(PyFrameObject *frame, PyObject *owners, struct lines *lines)
{
    int owner = LIBRARY;
    Py_INCREF(frame);
    for (int has_program = 0, is_over = 0; frame && !is_over;) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        owner = owner_of(code, owners);
        if (owner == PROGRAM || (owner == INSTALLED && lines->count < MAX_PYTHON_FRAMES)) {
            lines->codes[lines->count] = code;
            lines->instructions[lines->count++] = PyFrame_GetLasti(frame);
        }
        has_program |= owner == PROGRAM;
        is_over = owner < 0 || (owner == LIBRARY ? calls_test(code)
                                                 : has_program && lines->count >= MAX_PYTHON_FRAMES);
        Py_DECREF(code);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    return owner >= 0;
}

static PyObject *joined(PyObject *native, const struct lines *lines)
{
    PyObject *entries = PyTuple_New(lines->count);
    for (int at = 0; entries && at < lines->count; ++at) {
        PyObject *entry = Py_BuildValue("Oi", lines->codes[at], lines->instructions[at]);
        if (entry) {
            PyTuple_SET_ITEM(entries, at, entry);
        } else {
            Py_CLEAR(entries);
        }
    }
    PyObject *whole = entries ? PySequence_Concat(native, entries) : NULL;
    Py_XDECREF(entries);
    return whole;
}

PyObject *with_python_frames(PyObject *Py_UNUSED(module), PyObject *const *args,
                             Py_ssize_t Py_UNUSED(count))
{
    struct known_stack stack;
    memset(&stack, 0, sizeof stack); /* the lines are compared as bytes */
    stack.native = args[0];
    if (PyFrame_Check(args[1]) && !find_lines((PyFrameObject *)args[1], args[2], &stack.lines)) {
        return NULL;
    }
    if (!stack.lines.count) {
        return Py_NewRef(stack.native);
    }
    uint64_t key = (uintptr_t)stack.native;
    for (int at = 0; at < stack.lines.count; ++at) {
        key += (uintptr_t)stack.lines.codes[at] + (uint64_t)stack.lines.instructions[at];
        key *= 0x9E3779B97F4A7C15u;
    }
    struct known_stack *slot = &known[(key >> 32) % KNOWN_STACKS];
    if (slot->native == stack.native && !memcmp(&slot->lines, &stack.lines, sizeof stack.lines)) {
        return Py_NewRef(slot->whole);
    }
    if (!(stack.whole = joined(stack.native, &stack.lines))) {
        return NULL;
    }
    struct known_stack old = *slot;
    memcpy(slot, &stack, sizeof stack);
    Py_INCREF(stack.native);
    Py_INCREF(stack.whole);
    Py_XDECREF(old.native);
    Py_XDECREF(old.whole);
    return stack.whole;
}
