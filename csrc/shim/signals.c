/* Puts off Python's signal handlers while the emulator runs. On a card they run only once a call
 * has returned, and here an exception from one would tear through the emulator's own code.
 *
 * Each handler is wrapped, and the signal module hides the wrapper. Python runs handlers on its
 * main thread alone, so no other thread touches what is kept here. */
#include "shim.h"

/* A body of the user's that never ends must still yield to Ctrl-C. */
static const double STUCK_SECONDS = 5;

static PyObject *real_signal, *real_getsignal, *default_interrupt;
static PyObject *deferred[NSIG];
static double interrupted_at;
static struct {
    PyObject *type, *value, *traceback;
} raised; /* by a handler that had to run during a call */
static int is_scheduled;

static int must_defer(void)
{
    return this_thread.inside || this_thread.signal_holds;
}

static PyObject *on_signal(PyObject *handler, PyObject *args)
{
    int number;
    PyObject *frame;
    if (!must_defer()) {
        return PyObject_Call(handler, args, NULL);
    }
    if (!PyArg_ParseTuple(args, "iO", &number, &frame)) {
        return NULL;
    }
    if (handler == default_interrupt && !deferred[number]) {
        interrupted_at = seconds_now();
    } else if (handler == default_interrupt && seconds_now() > interrupted_at + STUCK_SECONDS) {
        Py_CLEAR(deferred[number]);
        return PyObject_Call(handler, args, NULL);
    }
    Py_XSETREF(deferred[number], Py_NewRef(handler));
    this_thread.has_deferred_signals = 1;
    Py_RETURN_NONE;
}

static int is_wrapper(PyObject *handler)
{
    return PyCFunction_Check(handler) && PyCFunction_GET_FUNCTION(handler) == on_signal;
}

/* Takes over the reference. */
static PyObject *unwrapped(PyObject *handler)
{
    if (handler && is_wrapper(handler)) {
        Py_SETREF(handler, Py_NewRef(PyCFunction_GET_SELF(handler)));
    }
    return handler;
}

static PyObject *set_handler(PyObject *Py_UNUSED(module), PyObject *args)
{
    static PyMethodDef wrapper = {"handler", on_signal, METH_VARARGS, NULL};
    PyObject *number, *handler;
    if (!PyArg_ParseTuple(args, "OO:signal", &number, &handler)) {
        return NULL;
    }
    handler = PyCallable_Check(handler) ? PyCFunction_New(&wrapper, handler) : Py_NewRef(handler);
    return handler ? unwrapped(PyObject_CallFunction(real_signal, "ON", number, handler)) : NULL;
}

static PyObject *get_handler(PyObject *Py_UNUSED(module), PyObject *number)
{
    return unwrapped(PyObject_CallOneArg(real_getsignal, number));
}

static void keep_exception(void)
{
    Py_CLEAR(raised.type);
    Py_CLEAR(raised.value);
    Py_CLEAR(raised.traceback);
    PyErr_Fetch(&raised.type, &raised.value, &raised.traceback);
    this_thread.has_deferred_signals = 1;
}

static int replace_functions(void)
{
    static PyMethodDef functions[] = {{"signal", set_handler, METH_VARARGS, NULL},
                                      {"getsignal", get_handler, METH_O, NULL},
                                      {NULL, NULL, 0, NULL}};
    PyObject *module = PyImport_ImportModule("_signal");
    if (module && !real_signal) {
        default_interrupt = PyObject_GetAttrString(module, "default_int_handler");
        real_getsignal = PyObject_GetAttrString(module, "getsignal");
        real_signal = PyObject_GetAttrString(module, "signal");
        PyModule_AddFunctions(module, functions);
    }
    Py_XDECREF(module);
    PyErr_Clear();
    return default_interrupt && real_getsignal && real_signal;
}

/* Returns zero on any thread but the main one, where Python refuses with a ValueError. */
static int wrap_handler(int number, PyObject *handler)
{
    struct sigaction action; /* its flags are the program's, and Python would reset them */
    sigaction(number, NULL, &action);
    PyObject *args = Py_BuildValue("iO", number, handler), *previous = NULL;
    for (int tries = 0; args && tries < NSIG && !(previous = set_handler(NULL, args)); ++tries) {
        if (PyErr_ExceptionMatches(PyExc_ValueError)) {
            break;
        }
        keep_exception(); /* of a handler that was due, and is not wrapped yet */
    }
    if (previous) {
        sigaction(number, &action, NULL);
    }
    Py_XDECREF(previous);
    Py_XDECREF(args);
    return previous != NULL;
}

void wrap_signal_handlers(void)
{
    this_thread.has_wrapped_handlers = 1;
    for (int number = 1, goes_on = real_signal || replace_functions(); goes_on && number < NSIG;
         ++number) {
        PyObject *handler = PyObject_CallFunction(real_getsignal, "i", number);
        if (handler && PyCallable_Check(handler) && !is_wrapper(handler)) {
            goes_on = wrap_handler(number, handler);
        }
        Py_XDECREF(handler);
        PyErr_Clear();
    }
}

/* Stops at the first that raises. */
static int run_handlers(void)
{
    for (int number = 1; number < NSIG; ++number) {
        PyObject *handler = deferred[number];
        if (!handler) {
            continue;
        }
        deferred[number] = NULL;
        PyObject *frame = (PyObject *)PyEval_GetFrame();
        PyObject *result = PyObject_CallFunction(handler, "iO", number, frame ? frame : Py_None);
        Py_DECREF(handler);
        if (!result) {
            return -1;
        }
        Py_DECREF(result);
    }
    return 0;
}

static int deliver(void)
{
    if (!this_thread.has_deferred_signals || must_defer()) {
        return 0;
    }
    this_thread.has_deferred_signals = 0;
    if (raised.type) {
        PyErr_Restore(raised.type, raised.value, raised.traceback);
        raised.type = raised.value = raised.traceback = NULL;
    } else if (run_handlers() == 0) {
        return 0;
    }
    for (int number = 1; number < NSIG; ++number) {
        this_thread.has_deferred_signals |= deferred[number] != NULL;
    }
    schedule_signal_handlers();
    return -1;
}

static int deliver_as_scheduled(void *Py_UNUSED(unused))
{
    is_scheduled = 0;
    return deliver();
}

/* Raising the signal again would wake an event loop twice. Plain Ctrl-C has no such listener, and
 * must also reach a C loop that only calls PyErr_CheckSignals. */
void schedule_signal_handlers(void)
{
    if (!this_thread.has_deferred_signals || this_thread.signal_holds) {
        return;
    }
    if (deferred[SIGINT] && deferred[SIGINT] == default_interrupt) {
        Py_CLEAR(deferred[SIGINT]);
        PyErr_SetInterrupt();
    }
    is_scheduled = is_scheduled || Py_AddPendingCall(deliver_as_scheduled, NULL) == 0;
}

/* A wait may be endless, so handlers run at its naps, as callbacks do: they may make calls. */
int handler_raises_in_wait(PyObject *lock)
{
    if (process.hosted && PyErr_CheckSignals() < 0) {
        keep_exception();
    }
    if (!this_thread.has_deferred_signals) {
        return 0;
    }
    if (!raised.type) {
        release_lock(lock);
        int was_inside = begin_program_code();
        if (run_handlers() < 0) {
            keep_exception();
        }
        end_program_code(was_inside);
        acquire_lock(lock);
    }
    return raised.type != NULL;
}

PyObject *hold_signals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    this_thread.signal_holds += 1;
    if (!this_thread.has_wrapped_handlers) {
        wrap_signal_handlers();
    }
    Py_RETURN_NONE;
}

PyObject *release_signals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    this_thread.signal_holds -= 1;
    return deliver() < 0 ? NULL : Py_NewRef(Py_None);
}

/* Faults do not come from outside. Python catches SIGINT, and readline SIGWINCH, unasked. */
static int may_wake_a_thread(int number)
{
    static const int others[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL,
                                 SIGTRAP, SIGABRT, SIGSYS, SIGWINCH};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(others); ++i) {
        if (number == others[i]) {
            return 0;
        }
    }
    struct sigaction action;
    if (sigaction(number, NULL, &action) || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || is_lending_handler(&action)) {
        return 0;
    }
    PyObject *handler = real_signal ? PyObject_CallFunction(real_getsignal, "i", number) : NULL;
    handler = unwrapped(handler);
    int is_pythons_own = process.hosted && handler && handler == default_interrupt;
    Py_XDECREF(handler);
    PyErr_Clear();
    return !is_pythons_own;
}

PyObject *catches_signals(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    int catches = 0;
    for (int number = 1; number < NSIG && !catches; ++number) {
        catches = may_wake_a_thread(number);
    }
    return PyBool_FromLong(catches);
}
