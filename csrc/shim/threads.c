/* The emulator's own threads: starting them, and telling them from the program's. */
#include "shim.h"

#include <errno.h>

struct own_thread own_threads[MAX_OWN_THREADS];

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

/* A thread that finds no room passes for one of the program's, which is the careful guess. */
static void list_thread(enum role role)
{
    this_thread.is_ours = 1;
    for (int i = 0; i < MAX_OWN_THREADS && !this_thread.listing; ++i) {
        int none = 0;
        if (atomic_compare_exchange_strong(&own_threads[i].id, &none, native_thread_id())) {
            this_thread.listing = &own_threads[i];
        }
    }
    set_role(role);
}

static void unlist_thread(void)
{
    if (this_thread.listing) {
        set_role(PROGRAM_THREAD);
        this_thread.listing->id = 0;
        this_thread.listing = NULL;
    }
}

void set_role(enum role role)
{
    if (this_thread.listing) {
        this_thread.listing->role = role;
    }
}

enum role role_of(int thread)
{
    for (int i = 0; i < MAX_OWN_THREADS; ++i) {
        if (own_threads[i].id == thread) {
            return own_threads[i].role;
        }
    }
    return PROGRAM_THREAD;
}

PyObject *thread_role(PyObject *Py_UNUSED(module), PyObject *thread)
{
    enum role role = role_of(PyLong_AsLong(thread));
    return PyUnicode_FromString(role == WATCHER ? "watcher" : role ? "emulator" : "program");
}

void forget_own_threads(void)
{
    memset(own_threads, 0, sizeof own_threads);
    this_thread.listing = NULL;
}

static int start_detached(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    sigset_t previous;
    block_asynchronous_signals(&previous);
    int error = pthread_create(&thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!error) {
        pthread_detach(thread);
    }
    return error;
}

static void *run_watcher(void *watch)
{
    list_thread(WATCHER);
    ((void (*)(void))watch)();
    unlist_thread();
    return NULL;
}

int start_watcher(void (*watch)(void))
{
    return start_detached(run_watcher, (void *)watch) == 0;
}

struct start {
    PyObject *function;
    PyThread_type_lock until_joined;
};

static void *run_function(void *argument)
{
    struct start *start = argument;
    struct visit visit;
    list_thread(SERVER);
    enter_emulator(&visit);
    PyObject *function = this_thread.function = Py_NewRef(start->function);
    PyThread_release_lock(start->until_joined);
    PyObject *result = PyObject_CallNoArgs(function);
    if (!result && is_shut_out()) {
        PyErr_Clear();
    } else if (!result) {
        PyErr_WriteUnraisable(function);
    }
    Py_XDECREF(result);
    Py_DECREF(function);
    leave_emulator(&visit);
    unlist_thread();
    return NULL;
}

/* Waits until the thread has joined the interpreter, which might otherwise be gone by then. */
PyObject *start_thread(PyObject *Py_UNUSED(module), PyObject *function)
{
    struct start start = {function, PyThread_allocate_lock()};
    if (!start.until_joined) {
        return PyErr_NoMemory();
    }
    PyThread_acquire_lock(start.until_joined, WAIT_LOCK);
    int error = start_detached(run_function, &start);
    if (!error) {
        Py_BEGIN_ALLOW_THREADS
        PyThread_acquire_lock(start.until_joined, WAIT_LOCK);
        Py_END_ALLOW_THREADS
    }
    PyThread_free_lock(start.until_joined);
    errno = error;
    return error ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}
