/* Runs one handler under the machine's lock, between the observers. In Python, this step took a
 * third of a small operator's time. */
#include "shim.h"

/* From aclnn_emu._capi.entry, which also explains these two tuples. */
enum { NAME, HANDLER, ON_FAILURE, TRAITS, NEEDS_INIT, IS_FLEETING, DESCRIBES };
enum { MACHINE, LOCK, ACQUIRE, RELEASE, HANDLES, NEEDING_INIT, CALLED, BEFORE_CALL, RETURNED };
static PyObject *emulator, *call_type, *fail, *file_owners, *borrowed_stack, *is_in_backend;
static PyObject *ports_of;
static PyObject *known_ports; /* of the machine that served the latest call */

static PyObject *machine_name, *threads_name;
static struct {
    Py_ssize_t api, traits, stack, machine, thread, arguments, result;
} at;
static unsigned long long calls_begun;

int prepare_dispatch(PyObject *entry)
{
#define FIND(name) (at.name = slot_offset(call_type, #name)) &&
    return (emulator = PyObject_GetAttrString(entry, "process")) &&
           (call_type = PyObject_GetAttrString(entry, "Call")) &&
           (fail = PyObject_GetAttrString(entry, "fail")) &&
           (file_owners = PyObject_GetAttrString(entry, "FILE_OWNERS")) &&
           (borrowed_stack = PyObject_GetAttrString(entry, "borrowed_stack")) &&
           (is_in_backend = PyObject_GetAttrString(entry, "is_in_backend")) &&
           (ports_of = PyObject_GetAttrString(entry, "ports_of")) &&
           FIND(api) FIND(traits) FIND(stack) FIND(machine) FIND(thread) FIND(arguments) FIND(result)
           (machine_name = PyUnicode_InternFromString("machine")) &&
           (threads_name = PyUnicode_InternFromString("threads"));
}

PyObject *count_calls(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyLong_FromUnsignedLongLong(calls_begun);
}

static PyObject *current_ports(void)
{
    PyObject *machine = PyObject_GetAttr(emulator, machine_name);
    if (machine && !(known_ports && PyTuple_GET_ITEM(known_ports, MACHINE) == machine)) {
        Py_XSETREF(known_ports, PyObject_CallOneArg(ports_of, machine));
    }
    Py_XDECREF(machine);
    return machine ? Py_XNewRef(known_ports) : NULL;
}

PyObject *machine_lock(void)
{
    PyObject *ports = current_ports();
    PyObject *lock = ports ? Py_NewRef(PyTuple_GET_ITEM(ports, LOCK)) : NULL;
    Py_XDECREF(ports);
    return lock;
}

PyObject *current_handles(void)
{
    return PyTuple_GET_ITEM(known_ports, HANDLES);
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
    PyObject *threads = PyObject_GetAttr(machine, threads_name);
    PyObject *serial = threads ? thread_serial(NULL, NULL) : NULL;
    PyObject *thread = serial ? Py_XNewRef(PyDict_GetItemWithError(threads, serial)) : NULL;
    Py_XDECREF(serial);
    Py_XDECREF(threads);
    if (!thread && !PyErr_Occurred()) {
        thread = PyObject_CallMethod(machine, "new_thread", NULL);
    }
    return thread;
}

static PyObject *whole_stack(struct emu_caller caller)
{
    PyObject *native = stack_of(caller);
    if (!native || !process.hosted) {
        return native;
    }
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    PyObject *arguments[] = {native, frame ? frame : Py_None, file_owners};
    PyObject *stack = with_python_frames(NULL, arguments, 3);
    if (stack == native) {
        Py_SETREF(stack, PyObject_CallOneArg(borrowed_stack, native));
    }
    Py_DECREF(native);
    return stack;
}

/* As much of it as a finding may show. If the call fails, the rest is taken then. */
static PyObject *needed_stack(PyObject *binding, PyObject *ports, struct emu_caller caller)
{
    for (int port = CALLED; port <= RETURNED; ++port) {
        if (PyList_GET_SIZE(PyTuple_GET_ITEM(ports, port))) {
            return whole_stack(caller);
        }
    }
    if (PyTuple_GET_ITEM(binding, IS_FLEETING) == Py_True) {
        return PyTuple_New(0);
    }
    if (!process.hosted || PyTuple_GET_ITEM(binding, DESCRIBES) != Py_True) {
        return whole_stack(caller);
    }
    PyObject *stack = tuple_of_frames(&caller.return_address, 1);
    PyObject *is_torch =
        stack ? PyObject_CallOneArg(is_in_backend, PyTuple_GET_ITEM(stack, 0)) : NULL;
    if (is_torch != Py_True) {
        Py_XSETREF(stack, is_torch ? whole_stack(caller) : NULL);
    }
    Py_XDECREF(is_torch);
    return stack;
}

static PyObject *new_call(PyObject *binding, PyObject *stack, PyObject *machine,
                          PyObject *arguments)
{
    PyObject *thread = current_thread(machine);
    PyObject *call = thread ? new_instance(call_type) : NULL;
    if (call) {
        SET_SLOT(call, at.api, PyTuple_GET_ITEM(binding, NAME));
        SET_SLOT(call, at.traits, PyTuple_GET_ITEM(binding, TRAITS));
        SET_SLOT(call, at.stack, stack);
        SET_SLOT(call, at.machine, machine);
        SET_SLOT(call, at.thread, thread);
        SET_SLOT(call, at.arguments, arguments);
    }
    Py_XDECREF(thread);
    return call;
}

/* A listener may take itself off the list. */
int announce(PyObject *listeners, PyObject *const *details, size_t count)
{
    int is_well = 1;
    for (Py_ssize_t i = 0; is_well && i < PyList_GET_SIZE(listeners);) {
        PyObject *listener = Py_NewRef(PyList_GET_ITEM(listeners, i));
        PyObject *nothing = PyObject_Vectorcall(listener, details, count, NULL);
        is_well = nothing != NULL;
        i += i < PyList_GET_SIZE(listeners) && PyList_GET_ITEM(listeners, i) == listener;
        Py_XDECREF(nothing);
        Py_DECREF(listener);
    }
    return is_well;
}

/* Turns the pending exception into a status, unless it is an interrupt. */
static PyObject *status_of_exception(PyObject *call, struct emu_caller caller)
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
    if (PyTuple_GET_SIZE(SLOT(call, at.stack)) <= 1) {
        Py_SETREF(SLOT(call, at.stack), whole_stack(caller));
    }
    PyObject *status =
        SLOT(call, at.stack) ? PyObject_CallFunctionObjArgs(fail, call, error, NULL) : NULL;
    Py_DECREF(type);
    Py_DECREF(error);
    Py_XDECREF(traceback);
    return status;
}

static PyObject *observed(PyObject *binding, PyObject *ports, PyObject *call,
                          struct emu_caller caller)
{
    PyObject *arguments = SLOT(call, at.arguments);
    size_t count = 1 + PyTuple_GET_SIZE(arguments);
    PyObject *passed[count], *result = NULL;
    passed[0] = call;
    for (size_t i = 1; i < count; ++i) {
        passed[i] = PyTuple_GET_ITEM(arguments, i - 1);
    }
    int needs_init = PyTuple_GET_ITEM(binding, NEEDS_INIT) == Py_True;
    if ((!needs_init || announce(PyTuple_GET_ITEM(ports, NEEDING_INIT), &call, 1)) &&
        announce(PyTuple_GET_ITEM(ports, CALLED), &call, 1) &&
        announce(PyTuple_GET_ITEM(ports, BEFORE_CALL), &call, 1)) {
        result = PyObject_Vectorcall(PyTuple_GET_ITEM(binding, HANDLER), passed, count, NULL);
    }
    PyObject *status = result ? PyLong_FromLong(0) : status_of_exception(call, caller);
    if (!status) {
        return NULL;
    }
    if (!result) {
        PyObject *on_failure = PyTuple_GET_ITEM(binding, ON_FAILURE);
        result = Py_NewRef(on_failure == Py_None ? status : on_failure);
    }
    SET_SLOT(call, at.result, result);
    if (!announce(PyTuple_GET_ITEM(ports, RETURNED), (PyObject *[]){call, status}, 2)) {
        Py_CLEAR(result);
    }
    Py_DECREF(status);
    return result;
}

PyObject *dispatch(PyObject *binding, struct emu_caller caller, PyObject *arguments)
{
    PyObject *ports = current_ports(), *stack = ports ? needed_stack(binding, ports, caller) : NULL;
    int was_pausing = pause_collector(0); /* or threads that take turns would starve it */
    PyObject *held = stack ? PyObject_CallNoArgs(PyTuple_GET_ITEM(ports, ACQUIRE)) : NULL;
    pause_collector(was_pausing);
    PyObject *result = NULL;
    if (held) {
        if (may_go_on(PyTuple_GET_ITEM(ports, LOCK))) {
            calls_begun += 1;
            PyObject *call = new_call(binding, stack, PyTuple_GET_ITEM(ports, MACHINE), arguments);
            result = call ? observed(binding, ports, call, caller) : NULL;
            Py_XDECREF(call);
        }
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        Py_XDECREF(PyObject_CallNoArgs(PyTuple_GET_ITEM(ports, RELEASE)));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(held);
    Py_XDECREF(ports);
    Py_XDECREF(stack);
    return result;
}
