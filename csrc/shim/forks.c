/* Brings the machine to rest for a fork, and decides whether the child may use it. */
#include "shim.h"

#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

/* Our handlers are registered more than once, and only the outermost pair acts. */
static _Thread_local struct {
    int depth, is_paused;
    PyObject *lock; /* held across the fork, if the child may use the machine */
    PyGILState_STATE python;
} this_fork;

/* Before 2.36, glibc makes a library that registers fork handlers wait for the fork, so a call
 * that is importing SciPy would never end. */
static double patience(void)
{
#ifdef __GLIBC__
    if (strverscmp(gnu_get_libc_version(), "2.36") < 0) {
        return 10;
    }
#endif
    return FOREVER;
}

/* Whether the step answers True. */
static int ask(const char *step)
{
    PyObject *answer = PyObject_CallMethod(process.forks, step, NULL);
    if (!answer) {
        explain_exception("fork");
    }
    int is_true = answer == Py_True;
    Py_XDECREF(answer);
    return is_true;
}

static void before_fork(int may_restart_python)
{
    if (this_fork.depth++ || !process.entry || process.forked == REFUSED_CHILD || is_shut_out() ||
        this_thread.inside) {
        return;
    }
    struct visit visit;
    enter_emulator(&visit);
    PyObject *lock = pause_machine(patience());
    this_fork.is_paused = lock != NULL;
    int may_be_used = lock && ask("before_fork");
    prolong_pause(); /* that step waits for long operators */
    if (may_be_used && may_restart_python) {
        this_fork.lock = lock;
        suspend_lending(1); /* Python warns of a fork in a process that has threads */
    } else if (lock) {
        release_lock(lock);
        Py_DECREF(lock);
    }
    leave_emulator(&visit);
    if (this_fork.lock && !process.hosted) {
        this_fork.python = PyGILState_Ensure();
        enter_emulator(&visit);
        PyOS_BeforeFork();
        leave_emulator(&visit);
    }
}

static void after_fork(void (*restart_python)(void), const char *step)
{
    int has_stopped_python = this_fork.lock && !process.hosted;
    struct visit visit;
    enter_emulator(&visit);
    if (has_stopped_python) {
        restart_python();
    }
    ask(step);
    resume_machine();
    if (this_fork.lock) {
        release_lock(this_fork.lock);
        Py_CLEAR(this_fork.lock);
        suspend_lending(0);
    }
    leave_emulator(&visit);
    if (has_stopped_python) {
        PyGILState_Release(this_fork.python);
    }
}

static int ends_pause(void)
{
    if (!this_fork.depth || --this_fork.depth || !this_fork.is_paused) {
        return 0;
    }
    this_fork.is_paused = 0;
    return 1;
}

static void in_parent(void)
{
    if (ends_pause()) {
        after_fork(PyOS_AfterFork_Parent, "after_fork_in_parent");
    }
}

static void in_child(void)
{
    process.forked = REFUSED_CHILD;
    process.failing = 0;
    if (ends_pause() && this_fork.lock) {
        forget_own_threads();
        forget_ended_threads();
        forget_lending();
        after_fork(PyOS_AfterFork_Child, "after_fork_in_child");
        process.forked = IDLE_CHILD;
    }
}

/* A program's own Python is fit for use in a child only if the fork went through it. */
static void before_native_fork(void)
{
    before_fork(!process.hosted);
}

/* The last handler registered runs first, and ours must precede each OpenBLAS's. */
void watch_forks(void)
{
    static atomic_ullong registered_at;
    unsigned long long loads = count_loaded_modules();
    if (atomic_exchange(&registered_at, loads) != loads) {
        pthread_atfork(before_native_fork, in_parent, in_child);
    }
}

PyObject *fork_begins(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    before_fork(1);
    Py_RETURN_NONE;
}

PyObject *fork_ends(PyObject *Py_UNUSED(module), PyObject *is_child)
{
    if (is_child == Py_True) {
        forget_others_collector_pauses();
    }
    (is_child == Py_True ? in_child : in_parent)();
    Py_RETURN_NONE;
}

PyObject *is_inherited(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(process.forked);
}

void adopt_machine(void)
{
    process.forked = NOT_FORKED;
    restart_judge();
    Py_XDECREF(PyObject_CallMethod(process.entry, "adopt", NULL));
    PyErr_Clear();
}

uint64_t refuse_in_child(const struct emu_function *function)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    if (only_cleans_up(function)) {
        return function->if_closed;
    }
    if (!atomic_flag_test_and_set(&said)) {
        say_unsupported(function->name,
                        "is called in a child forked after aclInit or aclrtSetDevice, or "
                        "behind the back of the program's Python",
                        "fork before those calls (in Python, with os.fork), or exec in the child");
    }
    return function->if_broken;
}
