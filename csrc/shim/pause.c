/* The points at which a thread that has taken the machine's lock back may be held up. */
#include "shim.h"

PyObject *give_way(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(lock))
{
    Py_RETURN_NONE;
}

PyObject *after_nap(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(lock))
{
    return PyErr_CheckSignals() < 0 ? NULL : PyUnicode_FromString("");
}
