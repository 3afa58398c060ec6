/* Runs one handler under the machine's lock, between the observers. In Python, this step took a
 * third of a small operator's time. */
#include "shim.h"

#define NAMES(X) \
    X(machine) X(lock) X(acquire) X(release) X(threads) X(new_thread) X(api) X(stack) \
    X(thread) X(arguments) X(result) X(observers) X(called) X(returned) X(traits) X(injection) \
    X(before_call)
#define FIELD(name) PyObject *name;
static struct {
    NAMES(FIELD)
} names;

/* From aclnn_emu._capi.entry. */
static PyObject *emulator, *call_type, *fail, *with_python_frames;
static unsigned long long calls_begun;

int prepare_dispatch(PyObject *entry)
{
#define INTERN(name) (names.name = PyUnicode_InternFromString(#name)) &&
    return NAMES(INTERN)(emulator = PyObject_GetAttrString(entry, "process")) &&
           (call_type = PyObject_GetAttrString(entry, "Call")) &&
           (fail = PyObject_GetAttrString(entry, "fail")) &&
           (with_python_frames = PyObject_GetAttrString(entry, "with_python_frames"));
}

PyObject *count_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromUnsignedLongLong(calls_begun);
}

PyObject *machine_lock(void)
{
    PyObject *machine = PyObject_GetAttr(emulator, names.machine);
    PyObject *lock = machine ? PyObject_GetAttr(machine, names.lock) : NULL;
    Py_XDECREF(machine);
    return lock;
}

/* Unlike a thread's id, this is never used again. */
PyObject *thread_serial(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    static long issued;
    if (!this_thread.serial) {
        this_thread.serial = ++issued;
    }
    return PyLong_FromLong(this_thread.serial);
}

static PyObject *current_thread(PyObject *machine)
{
    PyObject *threads = PyObject_GetAttr(machine, names.threads);
    PyObject *serial = threads ? thread_serial(NULL, NULL) : NULL;
    PyObject *thread = serial ? Py_XNewRef(PyDict_GetItemWithError(threads, serial)) : NULL;
    Py_XDECREF(serial);
    Py_XDECREF(threads);
    if (!thread && !PyErr_Occurred()) {
        thread = PyObject_CallMethodNoArgs(machine, names.new_thread);
    }
    return thread;
}

static PyObject *new_call(PyObject *binding, PyObject *stack, PyObject *machine,
                          PyObject *arguments)
{
    PyObject *thread = current_thread(machine);
    PyObject *call = thread ? PyType_GenericAlloc((PyTypeObject *)call_type, 0) : NULL;
    if (call && (PyObject_GenericSetAttr(call, names.api, PyTuple_GET_ITEM(binding, 0)) ||
                 PyObject_GenericSetAttr(call, names.traits, PyTuple_GET_ITEM(binding, 3)) ||
                 PyObject_GenericSetAttr(call, names.stack, stack) ||
                 PyObject_GenericSetAttr(call, names.machine, machine) ||
                 PyObject_GenericSetAttr(call, names.thread, thread) ||
                 PyObject_GenericSetAttr(call, names.arguments, arguments))) {
        Py_CLEAR(call);
    }
    Py_XDECREF(thread);
    return call;
}

static int announce(PyObject *observers, PyObject *event, PyObject *const *details, size_t count)
{
    PyObject *list = PyObject_GetAttr(observers, event);
    int is_well = list != NULL;
    for (Py_ssize_t i = 0; is_well && i < PyList_GET_SIZE(list); ++i) {
        PyObject *observer = Py_NewRef(PyList_GET_ITEM(list, i));
        PyObject *nothing = PyObject_Vectorcall(observer, details, count, NULL);
        is_well = nothing != NULL;
        Py_XDECREF(nothing);
        Py_DECREF(observer);
    }
    Py_XDECREF(list);
    return is_well;
}

/* Turns the pending exception into a status, unless it is an interrupt. */
static PyObject *status_of_exception(PyObject *call)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return NULL;
    }
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) {
        PyException_SetTraceback(error, traceback);
    }
    PyObject *status = PyObject_CallFunctionObjArgs(fail, call, error, NULL);
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return status;
}

static PyObject *observed(PyObject *binding, PyObject *observers, PyObject *injection,
                          PyObject *call, PyObject *arguments)
{
    PyObject *handler = PyTuple_GET_ITEM(binding, 1), *on_failure = PyTuple_GET_ITEM(binding, 2);
    size_t count = 1 + PyTuple_GET_SIZE(arguments);
    PyObject *passed[count], *result = NULL;
    passed[0] = call;
    for (size_t i = 1; i < count; ++i) {
        passed[i] = PyTuple_GET_ITEM(arguments, i - 1);
    }
    if (announce(observers, names.called, &call, 1) &&
        announce(injection, names.before_call, &call, 1)) {
        result = PyObject_Vectorcall(handler, passed, count, NULL);
    }
    PyObject *status = result ? PyLong_FromLong(0) : status_of_exception(call);
    if (status && !result) {
        result = Py_NewRef(on_failure == Py_None ? status : on_failure);
    }
    if (!status || PyObject_GenericSetAttr(call, names.result, result) ||
        !announce(observers, names.returned, (PyObject *[]){call, status}, 2)) {
        Py_CLEAR(result);
    }
    Py_XDECREF(status);
    return result;
}

static PyObject *locked(PyObject *binding, PyObject *machine, PyObject *stack, PyObject *arguments)
{
    calls_begun += 1;
    PyObject *call = new_call(binding, stack, machine, arguments);
    PyObject *observers = call ? PyObject_GetAttr(machine, names.observers) : NULL;
    PyObject *injection = observers ? PyObject_GetAttr(machine, names.injection) : NULL;
    PyObject *result = injection ? observed(binding, observers, injection, call, arguments) : NULL;
    Py_XDECREF(injection);
    Py_XDECREF(observers);
    Py_XDECREF(call);
    return result;
}

PyObject *dispatch(PyObject *binding, PyObject *native_stack, PyObject *arguments)
{
    PyObject *stack = process.hosted ? PyObject_CallOneArg(with_python_frames, native_stack)
                                     : Py_NewRef(native_stack);
    PyObject *machine = stack ? PyObject_GetAttr(emulator, names.machine) : NULL;
    PyObject *lock = machine ? PyObject_GetAttr(machine, names.lock) : NULL;
    int was_pausing = pause_collector(0); /* or threads that take turns would starve it */
    PyObject *held = lock ? PyObject_CallMethodNoArgs(lock, names.acquire) : NULL;
    pause_collector(was_pausing);
    PyObject *result = NULL;
    if (held) {
        result = may_go_on(lock) ? locked(binding, machine, stack, arguments) : NULL;
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        Py_XDECREF(PyObject_CallMethodNoArgs(lock, names.release));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(held);
    Py_XDECREF(lock);
    Py_XDECREF(machine);
    Py_XDECREF(stack);
    return result;
}
