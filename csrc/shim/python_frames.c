/* Records a Python program's lines on every call. aclnn_emu._checks.locations says which. */
#include "shim.h"

enum { MAX_PYTHON_FRAMES = 8 };
enum owner { LIBRARY, INSTALLED, PROGRAM };

static int owner_of(PyCodeObject *code, PyObject *owners)
{
    PyObject *owner = PyObject_GetItem(owners, code->co_filename);
    int number = owner ? (int)PyLong_AsLong(owner) : -1;
    Py_XDECREF(owner);
    return number;
}

/* Beyond a test there is only pytest. */
static int calls_test(PyCodeObject *code)
{
    return PyUnicode_CompareWithASCIIString(code->co_name, "pytest_pyfunc_call") == 0;
}

static int append_line(PyObject *entries, PyCodeObject *code, PyFrameObject *frame)
{
    PyObject *instruction = PyLong_FromLong(PyFrame_GetLasti(frame));
    PyObject *entry = instruction ? PyTuple_Pack(2, code, instruction) : NULL;
    int is_done = entry && !PyList_Append(entries, entry);
    Py_XDECREF(entry);
    Py_XDECREF(instruction);
    return is_done;
}

PyObject *python_frames(PyObject *Py_UNUSED(module), PyObject *const *args,
                        Py_ssize_t Py_UNUSED(count))
{
    PyFrameObject *frame = PyFrame_Check(args[0]) ? (PyFrameObject *)Py_NewRef(args[0]) : NULL;
    PyObject *entries = PyList_New(0);
    for (int has_program = 0, is_over = 0; entries && frame && !is_over;) {
        PyCodeObject *code = PyFrame_GetCode(frame);
        int owner = owner_of(code, args[1]);
        int is_kept = owner == PROGRAM ||
                      (owner == INSTALLED && PyList_GET_SIZE(entries) < MAX_PYTHON_FRAMES);
        if (owner < 0 || (is_kept && !append_line(entries, code, frame))) {
            Py_CLEAR(entries);
        } else {
            has_program |= owner == PROGRAM;
            is_over = owner == LIBRARY ? calls_test(code)
                                       : has_program && PyList_GET_SIZE(entries) >= MAX_PYTHON_FRAMES;
            Py_SETREF(frame, PyFrame_GetBack(frame));
        }
        Py_DECREF(code);
    }
    Py_XDECREF(frame);
    PyObject *stack = entries ? PyList_AsTuple(entries) : NULL;
    Py_XDECREF(entries);
    return stack;
}
