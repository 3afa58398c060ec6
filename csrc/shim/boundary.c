/* Crossing between the program and the emulator, so that neither sees the other's state. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>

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
    stop_if_abandoned();
    pause_leak_checks();
    begin_need();
    PyEval_RestoreThread(state);
    PyThreadState_Clear(state);
    PyThreadState_DeleteCurrent();
    end_need();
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
    struct thread_state *thread = &this_thread;
    visit->error_number = errno;
    if (thread->visit) {
        stop_if_jumped_out();
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &visit->cancel_state);
    visit->outer = thread->visit;
    visit->was_inside = thread->inside;
    visit->outer_findings = thread->findings;
    thread->visit = visit;
    atomic_signal_fence(memory_order_seq_cst); /* a signal handler relies on this order */
    thread->inside = 1;
    thread->findings = 0;
    pause_leak_checks();
    use_default_float_modes(&visit->modes);
    if (!Py_IsInitialized() && !start_interpreter()) {
        fflush(NULL);
        _Exit(EMU_EXIT_CANNOT_START);
    }
    visit->is_counted = visit->outer || !thread->is_ours; /* a thread of ours stays for good */
    if (visit->is_counted) {
        begin_need();
    }
    if (!thread->keeps_python_state) {
        keep_python_state();
    }
    visit->lock = PyGILState_Ensure();
    PyErr_Fetch(&visit->raised.type, &visit->raised.value, &visit->raised.traceback);
}

void leave_emulator(struct visit *visit)
{
    struct thread_state *thread = &this_thread;
    int findings = thread->findings;
    if (thread->has_deferred_signals && !visit->was_inside) {
        schedule_signal_handlers();
    }
    if (visit->raised.type) {
        PyErr_Restore(visit->raised.type, visit->raised.value, visit->raised.traceback);
    }
    PyGILState_Release(visit->lock);
    if (visit->is_counted) {
        end_need();
    }
    restore_float_modes(&visit->modes);
    resume_leak_checks();
    thread->findings = visit->outer_findings;
    thread->inside = visit->was_inside;
    atomic_signal_fence(memory_order_seq_cst);
    thread->visit = visit->outer;
    pthread_setcancelstate(visit->cancel_state, NULL);
    announce_findings(findings);
    errno = visit->error_number;
}

void announce_findings(int count)
{
    while (count-- > 0) {
        process.on_finding();
    }
}

int begin_program_code(void)
{
    int was_inside = this_thread.inside;
    if (was_inside) {
        restore_float_modes(&this_thread.visit->modes);
        resume_leak_checks();
        this_thread.inside = 0;
        set_role(PROGRAM_THREAD);
    }
    return was_inside;
}

void end_program_code(int was_inside)
{
    if (was_inside) {
        set_role(SERVER);
        this_thread.inside = 1;
        pause_leak_checks();
        use_default_float_modes(&this_thread.visit->modes);
    }
}

PyObject *invoke(PyObject *Py_UNUSED(module), PyObject *args)
{
    unsigned long long function, first, second = 0, third = 0;
    if (!PyArg_ParseTuple(args, "KK|KK", &function, &first, &second, &third)) {
        return NULL;
    }
    if (is_shut_out()) {
        Py_RETURN_NONE; /* the program's objects are gone */
    }
    int was_pausing = pause_collector(0);
    PyThreadState *python = PyEval_SaveThread();
    int was_inside = begin_program_code();
    const struct visit *visit = this_thread.visit;
    __attribute__((cleanup(stop_unless_returned))) int has_returned = 0;
    ((void (*)(uintptr_t, uintptr_t, uintptr_t))function)(first, second, third);
    has_returned = 1;
    if (this_thread.visit != visit) {
        stop_if_abandoned();
    }
    end_program_code(was_inside);
    begin_need();
    PyEval_RestoreThread(python);
    end_need();
    pause_collector(was_pausing);
    Py_RETURN_NONE;
}

/* A C++ program releases the array with delete[], and a C program with free. GCC's UBSan brings the
 * C++ library into a C program too, so its presence says nothing. */
PyObject *new_array(PyObject *Py_UNUSED(module), PyObject *size)
{
    size_t bytes = PyLong_AsSize_t(size);
    if (PyErr_Occurred()) {
        return NULL;
    }
    int is_cxx = dlsym(RTLD_DEFAULT, "_ZSt4cout") && program_needs(CXX_LIBRARY);
    void *(*allocate)(size_t) = is_cxx ? (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znam") : malloc;
    resume_leak_checks();
    void *array = allocate(bytes ? bytes : 1);
    pause_leak_checks();
    return array ? PyLong_FromVoidPtr(array) : PyErr_NoMemory();
}
