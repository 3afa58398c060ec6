/* Holds the other threads still while one forks or exits. OpenBLAS stops its workers at both, and
 * a matrix product that is running then never ends.
 *
 * The pausing thread does not keep the machine's lock, since the program's own handlers may wait
 * for a thread that is in a call. Each thread that takes the lock gives way instead, for a time. */
#include "shim.h"

static const double LONGEST_PAUSE_SECONDS = 2, POLL_SECONDS = 2e-4;

static struct thread_state *_Atomic pauser;
static _Atomic double paused_at; /* zero while the pauser waits for the lock */

static int must_wait(void)
{
    double since = paused_at;
    return pauser && pauser != &this_thread &&
           (!since || seconds_now() < since + LONGEST_PAUSE_SECONDS);
}

static int lock_says(PyObject *lock, const char *method)
{
    PyObject *answer = PyObject_CallMethod(lock, method, NULL);
    int is_true = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return is_true;
}

void release_lock(PyObject *lock)
{
    lock_says(lock, "release");
}

void acquire_lock(PyObject *lock)
{
    lock_says(lock, "acquire");
}

PyObject *pause_machine(double patience)
{
    struct thread_state *nobody = NULL;
    Py_BEGIN_ALLOW_THREADS
    while (!is_shut_out() && !atomic_compare_exchange_strong(&pauser, &nobody, &this_thread) &&
           nobody != &this_thread) {
        nobody = NULL;
        sleep_seconds(POLL_SECONDS);
    }
    Py_END_ALLOW_THREADS
    PyObject *lock = pauser == &this_thread ? machine_lock() : NULL;
    PyObject *held = lock ? PyObject_CallMethod(lock, "acquire", "id", 1, patience) : NULL;
    if (held == Py_True) {
        prolong_pause();
    } else {
        PyErr_Clear();
        Py_CLEAR(lock);
        resume_machine();
    }
    Py_XDECREF(held);
    return lock;
}

void prolong_pause(void)
{
    if (pauser == &this_thread) {
        paused_at = seconds_now();
    }
}

void resume_machine(void)
{
    if (pauser == &this_thread || process.forked) {
        paused_at = 0;
        pauser = NULL;
    }
}

void wait_out_pause(void)
{
    while (must_wait()) {
        sleep_seconds(POLL_SECONDS);
    }
}

int may_go_on(PyObject *lock)
{
    for (int is_nested = 0; pauser && !is_nested && must_wait();) {
        release_lock(lock);
        is_nested = lock_says(lock, "_is_owned"); /* then the pauser waits for the outer call */
        if (!is_nested) {
            Py_BEGIN_ALLOW_THREADS
            wait_out_pause();
            Py_END_ALLOW_THREADS
        }
        acquire_lock(lock);
    }
    if (is_shut_out()) {
        PyErr_SetNone(PyExc_SystemExit); /* unwinds the call, and goes no further */
        return 0;
    }
    return 1;
}

PyObject *give_way(PyObject *Py_UNUSED(module), PyObject *lock)
{
    return may_go_on(lock) ? Py_NewRef(Py_None) : NULL;
}

PyObject *after_nap(PyObject *Py_UNUSED(module), PyObject *lock)
{
    const char *reason = handler_raises_in_wait(lock) ? "an exception from a signal handler"
                         : is_cancelled()             ? "pthread_cancel"
                                                      : "";
    return may_go_on(lock) ? PyUnicode_FromString(reason) : NULL;
}
