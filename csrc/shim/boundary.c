/* Crossing between the program and the emulator, so that neither sees the other's state. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

_Thread_local struct thread_state this_thread;
struct process_state process;

/* LeakSanitizer cannot scan Python's arenas, and would blame the program for our allocations. */
static void (*pause_leak_checks)(void);
static void (*resume_leak_checks)(void);
static pthread_key_t python_state_key;

static void release_python_state(void *state)
{
    if (process.closed || process.forked) {
        return;
    }
    pause_leak_checks();
    PyEval_RestoreThread(state);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
    resume_leak_checks();
    this_thread.keeps_python_state = 0;
}

static void do_nothing(void) {}

__attribute__((constructor)) static void prepare(void)
{
    pause_leak_checks = (void (*)(void))dlsym(RTLD_DEFAULT, "__lsan_disable");
    resume_leak_checks = (void (*)(void))dlsym(RTLD_DEFAULT, "__lsan_enable");
    if (!pause_leak_checks || !resume_leak_checks) {
        pause_leak_checks = resume_leak_checks = do_nothing;
    }
    pthread_key_create(&python_state_key, release_python_state);
}

/* Python would otherwise make and drop a thread state for each call from a foreign thread. */
static void keep_python_state(void)
{
    this_thread.keeps_python_state = 1;
    if (!PyGILState_GetThisThreadState()) {
        PyGILState_Ensure();
        pthread_setspecific(python_state_key, PyEval_SaveThread());
    }
}

void enter_emulator(struct visit *visit)
{
    visit->error_number = errno;
    visit->outer = this_thread;
    this_thread.inside = 1;
    this_thread.findings = 0;
    this_thread.program_modes = &visit->modes;
    pause_leak_checks();
    use_default_float_modes(&visit->modes);
    if (!Py_IsInitialized() && !start_interpreter()) {
        fflush(NULL);
        _Exit(EMU_EXIT_CANNOT_START);
    }
    if (!this_thread.keeps_python_state) {
        keep_python_state();
    }
    visit->lock = PyGILState_Ensure();
}

void leave_emulator(struct visit *visit)
{
    int findings = this_thread.findings;
    PyGILState_Release(visit->lock);
    restore_float_modes(&visit->modes);
    resume_leak_checks();
    this_thread.inside = visit->outer.inside;
    this_thread.findings = visit->outer.findings;
    this_thread.program_modes = visit->outer.program_modes;
    announce_findings(findings);
    errno = visit->error_number;
}

void announce_findings(int count)
{
    while (count-- > 0) {
        process.on_finding();
    }
}

/* Threads inherit the mask, and ours must never take a signal that is meant for the program. */
void block_asynchronous_signals(sigset_t *previous)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGFPE);
    sigdelset(&signals, SIGILL);
    pthread_sigmask(SIG_BLOCK, &signals, previous);
}

PyObject *invoke(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long function, first, second = 0, third = 0;
    if (!PyArg_ParseTuple(args, "KK|KK", &function, &first, &second, &third)) {
        return NULL;
    }
    Py_BEGIN_ALLOW_THREADS
    restore_float_modes(this_thread.program_modes);
    resume_leak_checks();
    this_thread.inside = 0;
    ((void (*)(uintptr_t, uintptr_t, uintptr_t))function)(first, second, third);
    this_thread.inside = 1;
    pause_leak_checks();
    use_default_float_modes(this_thread.program_modes);
    Py_END_ALLOW_THREADS
    Py_RETURN_NONE;
}

struct birth {
    PyObject *function;
    PyThread_type_lock unborn;
};

static void *run_thread(void *argument)
{
    struct birth *birth = argument;
    struct visit visit;
    enter_emulator(&visit);
    PyObject *function = Py_NewRef(birth->function);
    PyThread_release_lock(birth->unborn);
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result) {
        PyErr_WriteUnraisable(function);
    }
    Py_XDECREF(result);
    Py_DECREF(function);
    leave_emulator(&visit);
    return NULL;
}

/* Waits until the thread has joined the interpreter, which might otherwise be gone by then. */
PyObject *start_thread(PyObject *Py_UNUSED(module), PyObject *function)
{
    struct birth birth = {function, PyThread_allocate_lock()};
    if (!birth.unborn) {
        return PyErr_NoMemory();
    }
    pthread_t thread;
    sigset_t previous;
    PyThread_acquire_lock(birth.unborn, WAIT_LOCK);
    block_asynchronous_signals(&previous);
    int error = pthread_create(&thread, NULL, run_thread, &birth);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!error) {
        pthread_detach(thread);
        Py_BEGIN_ALLOW_THREADS
        PyThread_acquire_lock(birth.unborn, WAIT_LOCK);
        Py_END_ALLOW_THREADS
    }
    PyThread_free_lock(birth.unborn);
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

/* A C++ program releases the array with delete[], and a C program with free. */
PyObject *new_array(PyObject *Py_UNUSED(module), PyObject *size)
{
    size_t bytes = PyLong_AsSize_t(size);
    if (PyErr_Occurred()) {
        return NULL;
    }
    int is_cxx = dlsym(RTLD_DEFAULT, "_ZSt4cout") && program_needs_cxx();
    void *(*allocate)(size_t) = is_cxx ? (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znam") : malloc;
    resume_leak_checks();
    void *array = allocate(bytes ? bytes : 1);
    pause_leak_checks();
    return array ? PyLong_FromVoidPtr(array) : PyErr_NoMemory();
}
