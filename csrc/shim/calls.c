/* Starts the interpreter, forwards each call to its Python handler, and ends the run. */
#include "shim.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static PyObject *entry_module;
static int broken;

/* Reports that hold only if the program makes no call after its interpreter has gone. */
static struct {
    char *text, *report_path, *report_lines;
    int failing;
} epilogue;

int start_interpreter(void)
{
    PyPreConfig preconfig;
    PyPreConfig_InitIsolatedConfig(&preconfig);
    preconfig.utf8_mode = 1;
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    PyStatus status = Py_PreInitialize(&preconfig);
    if (!PyStatus_Exception(status)) {
        status = PyConfig_SetBytesString(&config, &config.executable, process.install->python);
    }
    if (!PyStatus_Exception(status)) {
        status = Py_InitializeFromConfig(&config);
    }
    PyConfig_Clear(&config);
    if (PyStatus_Exception(status)) {
        fprintf(stderr, "aclnn-emu: error: cannot start %s: %s\n  fix: run `aclnn-emu doctor`\n",
                process.install->python, status.err_msg);
        return 0;
    }
    /* The first import of this module takes over SIGINT, so get it done and undo it. */
    struct sigaction interrupt;
    sigaction(SIGINT, NULL, &interrupt);
    Py_XDECREF(PyImport_ImportModule("_signal"));
    sigaction(SIGINT, &interrupt, NULL);
    PyGC_Disable(); /* until the imports are done */
    PyEval_SaveThread();
    return 1;
}

static void explain_exception(const char *doing)
{
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        PyErr_SetInterrupt(); /* belongs to the Python program that called us */
        return;
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PySys_FormatStderr("aclnn-emu: error: cannot %s: %S\n  fix: run `aclnn-emu doctor`\n", doing,
                       value ? value : type);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    process.failing = 1;
}

static PyObject *import_entry(void)
{
    PyObject *search = PySys_GetObject("path");
    for (const char *const *path = process.install->import_paths; *path; ++path) {
        PyObject *item = PyUnicode_DecodeFSDefault(*path);
        if (item && PySequence_Contains(search, item) == 0) {
            PyList_Append(search, item);
        }
        Py_XDECREF(item);
    }
    PyObject *entry = PyImport_ImportModule("aclnn_emu._capi.entry");
    return entry && prepare_dispatch(entry) ? entry : NULL;
}

/* Python answers with an exit status, after saying why, if it cannot serve. */
static int open_emulator(void)
{
    sigset_t previous;
    block_asynchronous_signals(&previous);
    PyObject *module = import_entry();
    PyObject *refusal = module ? PyObject_CallMethod(module, "start", "yik", process.install->root,
                                                     process.hosted, (unsigned long)&process)
                               : NULL;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!refusal) {
        explain_exception("load the emulator");
    }
    int status = refusal ? (int)PyLong_AsLong(refusal) : EMU_EXIT_CANNOT_START;
    Py_XDECREF(refusal);
    if (status && !process.hosted) {
        fflush(NULL);
        _Exit(status);
    }
    broken = status != 0;
    process.failing |= broken;
    entry_module = broken ? NULL : module;
    return !broken;
}

static PyObject *box(char kind, uint64_t value)
{
    return kind == 'd'   ? PyFloat_FromDouble(emu_to_double(value))
           : kind == 'i' ? PyLong_FromLongLong((int64_t)value)
                         : PyLong_FromUnsignedLongLong(value);
}

static PyObject *run_handler(struct emu_function *function, const uint64_t *args,
                             struct emu_caller caller)
{
    if (!function->handler) {
        function->handler = PyObject_CallMethod(entry_module, "bind", "syi", function->name,
                                                function->module, function->if_broken != 0);
        if (!function->handler) {
            return NULL;
        }
    }
    const char *kinds = function->signature + 1;
    PyObject *arguments = PyTuple_New(strlen(kinds));
    for (size_t i = 0; arguments && kinds[i]; ++i) {
        PyObject *boxed = box(kinds[i], args[i]);
        if (!boxed) {
            Py_CLEAR(arguments);
        } else {
            PyTuple_SET_ITEM(arguments, i, boxed);
        }
    }
    PyObject *stack = arguments ? stack_of(caller) : NULL;
    PyObject *result = stack ? dispatch(function->handler, stack, arguments) : NULL;
    Py_XDECREF(stack);
    Py_XDECREF(arguments);
    return result;
}

static uint64_t refuse_in_child(const struct emu_function *function)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&said)) {
        dprintf(STDERR_FILENO,
                "aclnn-emu: error[emulator.unsupported]: %s is called in a child forked after "
                "the first AscendCL call\n  fix: fork before that call, or exec in the child\n",
                function->name);
    }
    return function->if_broken;
}

static uint64_t call(struct emu_function *function, const uint64_t *args, struct emu_caller caller)
{
    if (process.forked) {
        return refuse_in_child(function);
    }
    /* In a C program, only a signal handler can call while this thread is in the emulator. */
    if (process.closed || (this_thread.inside && !process.hosted)) {
        process.called_when_closed = 1;
        return function->if_closed;
    }
    struct visit visit;
    enter_emulator(&visit);
    uint64_t value = function->if_broken;
    if (entry_module || (!broken && open_emulator())) {
        PyObject *result = run_handler(function, args, caller);
        if (!result) {
            explain_exception("complete a call");
        } else if (result == Py_None) {
            value = 0;
        } else if (function->signature[0] == 'd') {
            value = emu_from_double(PyFloat_AsDouble(result));
        } else {
            value = PyLong_AsUnsignedLongLongMask(result);
        }
        Py_XDECREF(result);
    }
    leave_emulator(&visit);
    return value;
}

static void run_exit_step(const char *step)
{
    if (!entry_module || process.closed || process.forked || this_thread.inside) {
        return;
    }
    struct visit visit;
    enter_emulator(&visit);
    PyObject *result = PyObject_CallMethod(entry_module, step, NULL);
    if (!result) {
        explain_exception("end the run");
    }
    Py_XDECREF(result);
    leave_emulator(&visit);
}

/* Queued work runs before the destructors of NumPy's libraries do. */
static void settle(void)
{
    run_exit_step("settle");
}

static void write_epilogue(void)
{
    dprintf(STDERR_FILENO, "%s", epilogue.text);
    int report = open(epilogue.report_path, O_WRONLY | O_APPEND);
    if (report >= 0) {
        if (write(report, epilogue.report_lines, strlen(epilogue.report_lines)) < 0) {
            perror("aclnn-emu: error: cannot write the report");
        }
        close(report);
    }
    process.failing |= epilogue.failing;
}

static int finish(void)
{
    run_exit_step("finish");
    process.closed = 1;
    if (epilogue.text && !process.called_when_closed && !process.forked) {
        write_epilogue();
        epilogue.text = NULL;
    }
    return process.failing && !process.forked;
}

static void mark_child(void)
{
    process.forked = 1;
}

static int start(const struct emu_install *install, int hosted, void (*on_finding)(void))
{
    if (process.install) {
        return 1; /* a second root, with other operators of the user's, joins the first */
    }
    process.install = install;
    process.hosted = hosted;
    process.on_finding = on_finding;
    pthread_atfork(NULL, NULL, mark_child);
    install_fault_handler();
    if (!hosted) {
        struct visit visit;
        enter_emulator(&visit);
        open_emulator();
        leave_emulator(&visit);
        atexit(settle);
    }
    return 1;
}

__attribute__((visibility("default"))) const struct emu_shim aclnn_emu_shim = {start, call, finish};

PyObject *note_finding(PyObject *Py_UNUSED(module), PyObject *failing)
{
    this_thread.findings += 1;
    process.failing |= failing == Py_True;
    Py_RETURN_NONE;
}

PyObject *close_emulator(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text, *path, *lines;
    if (!PyArg_ParseTuple(args, "yyyp", &text, &path, &lines, &epilogue.failing)) {
        return NULL;
    }
    epilogue.report_path = strdup(path);
    epilogue.report_lines = strdup(lines);
    epilogue.text = strdup(text);
    process.closed = 1;
    Py_RETURN_NONE;
}
