/* Starts the interpreter, and forwards each call to its Python handler. */
#include "shim.h"

#include <sys/mman.h>

#ifndef MAP_POPULATE
#define MAP_POPULATE 0
#endif

static int broken;
static PyObject *modules; /* sys.modules */

/* Python fills each arena soon, and one call maps its pages faster than 256 faults do. */
static void *map_arena(void *Py_UNUSED(context), size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *arena = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return arena == MAP_FAILED ? NULL : arena;
}

int start_interpreter(void)
{
    PyObjectArenaAllocator arenas;
    PyObject_GetArenaAllocator(&arenas);
    arenas.alloc = map_arena;
    PyObject_SetArenaAllocator(&arenas);
    PyPreConfig preconfig;
    PyPreConfig_InitIsolatedConfig(&preconfig);
    preconfig.utf8_mode = 1;
    PyConfig config;
    PyConfig_InitIsolatedConfig(&config);
    config.site_import = 0; /* the root lists what we import, and .pth files are slow to run */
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
    process.forks = entry ? PyImport_ImportModule("aclnn_emu._capi.forks") : NULL;
    return process.forks && prepare_dispatch(entry) ? entry : NULL;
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
    modules = PyImport_GetModuleDict();
    process.entry = broken ? NULL : module;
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
        function->handler = PyObject_CallMethod(process.entry, "bind", "syi", function->name,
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
    PyObject *result = arguments ? dispatch(function->handler, caller, arguments) : NULL;
    Py_XDECREF(arguments);
    return result;
}

/* An import may have loaded another OpenBLAS. */
static int has_imported(void)
{
    static Py_ssize_t known;
    Py_ssize_t before = known;
    known = modules ? PyDict_Size(modules) : 0;
    return known != before;
}

static uint64_t serve(struct emu_function *function, const uint64_t *args, struct emu_caller caller)
{
    if (!this_thread.has_called) {
        this_thread.has_called = 1;
        if (process.hosted) {
            wrap_signal_handlers();
        } else if (!this_thread.is_ours) {
            note_calling_thread();
        }
    }
    if (process.forked) {
        adopt_machine();
    }
    if (!process.entry && (broken || !open_emulator())) {
        return function->if_broken;
    }
    PyObject *result = run_handler(function, args, caller);
    if (!result) {
        explain_exception("complete a call");
        return is_shut_out() ? function->if_closed : function->if_broken;
    }
    uint64_t value = result == Py_None               ? 0
                     : function->signature[0] == 'd' ? emu_from_double(PyFloat_AsDouble(result))
                                                     : PyLong_AsUnsignedLongLongMask(result);
    Py_DECREF(result);
    return value;
}

static uint64_t call(struct emu_function *function, const uint64_t *args, struct emu_caller caller)
{
    if (process.forked == REFUSED_CHILD) {
        return refuse_in_child(function);
    }
    if (process.closed) {
        return answer_after_end(function);
    }
    /* In a C program, only a signal handler can call while this thread is in the emulator. */
    if (this_thread.inside && !process.hosted) {
        return refuse_in_signal_handler(function);
    }
    struct visit visit;
    enter_emulator(&visit);
    int was_pausing = pause_collector(1);
    uint64_t value = serve(function, args, caller);
    pause_collector(was_pausing);
    int must_watch_forks = !visit.outer && has_imported();
    leave_emulator(&visit);
    if (must_watch_forks) {
        watch_forks();
    }
    exit_if_cancelled();
    return value;
}

static int start(const struct emu_install *install, int hosted, void (*on_finding)(void))
{
    if (process.install) {
        return 1; /* a second root, with other operators of the user's, joins the first */
    }
    process.install = install;
    process.links_python = process.hosted = hosted;
    process.on_finding = on_finding;
    watch_forks();
    install_fault_handler();
    if (!hosted) {
        struct visit visit;
        enter_emulator(&visit);
        open_emulator();
        leave_emulator(&visit);
        watch_linked_python();
        watch_forks();
        atexit(settle_at_exit);
    }
    Py_AtExit(note_finalized);
    return 1;
}

__attribute__((visibility("default"))) const struct emu_shim aclnn_emu_shim = {start, call, finish};
