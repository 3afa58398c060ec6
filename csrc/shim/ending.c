/* Ends the run, at exit or with the program's interpreter, and answers later calls. */
#include "shim.h"

#include <fcntl.h>
#include <unistd.h>

static const double LONGEST_DRAIN_SECONDS = 0.5, EXIT_FOLLOWS_SECONDS = 1;

/* Reports that hold only if the program makes no call after its interpreter has gone. */
static struct {
    char *text, *report_path, *report_lines;
    int failing;
} epilogue;

static struct thread_state *_Atomic finalizer; /* the thread that ran Py_Finalize */
static _Atomic double finalized_at;
static atomic_int is_exiting, is_called_when_closed;

static int can_run_python(void)
{
    return process.entry && !process.closed && !process.forked && !this_thread.inside;
}

static void run_step(const char *step)
{
    PyObject *result = PyObject_CallMethod(process.entry, step, NULL);
    if (!result) {
        explain_exception("end the run");
    }
    Py_XDECREF(result);
}

/* Runs the step with no other thread in the machine, and lets none in afterwards. */
static void run_alone(const char *step)
{
    struct visit visit;
    enter_emulator(&visit);
    PyObject *lock = pause_machine(FOREVER);
    if (lock) {
        process.ending_thread = &this_thread;
        run_step(step);
        prolong_pause();
        release_lock(lock);
        Py_DECREF(lock);
    }
    leave_emulator(&visit);
}

/* Queued work runs while the program's static objects still exist. */
void settle_at_exit(void)
{
    if (can_run_python()) {
        struct visit visit;
        enter_emulator(&visit);
        run_step("settle");
        leave_emulator(&visit);
    }
}

/* This runs after the program's destructors, which may join threads that compute, and before those
 * of NumPy's libraries. */
__attribute__((destructor)) static void stop_other_threads(void)
{
    if (can_run_python()) {
        run_alone("settle");
    }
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

int finish(void)
{
    if (can_run_python()) {
        run_alone("finish");
    }
    process.closed = 1;
    if (epilogue.text && !is_called_when_closed && !process.forked) {
        write_epilogue();
        epilogue.text = NULL;
    }
    return process.failing && !process.forked;
}

PyObject *end_with_interpreter(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!can_run_python()) {
        Py_RETURN_NONE;
    }
    run_alone("finish_later");
    process.closed = 1;
    resume_machine();
    /* Python ends a thread that asks for its lock from now on, so let the calls leave first. */
    Py_BEGIN_ALLOW_THREADS
    double deadline = seconds_now() + LONGEST_DRAIN_SECONDS;
    while (is_interpreter_needed() && seconds_now() < deadline) {
        sleep_seconds(1e-3);
    }
    Py_END_ALLOW_THREADS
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

static void note_exit(void)
{
    is_exiting = 1;
}

#ifdef __GLIBC__
extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *module);

/* exit runs its thread's destructors before any handler. */
static void note_thread_exit(void *Py_UNUSED(unused))
{
    note_exit();
}
#endif

/* What is registered now runs before each of the program's destructors. */
void note_finalized(void)
{
    process.closed = 1;
    finalized_at = seconds_now();
    finalizer = &this_thread;
    atexit(note_exit);
#ifdef __GLIBC__
    __cxa_thread_atexit_impl(note_thread_exit, NULL, &__dso_handle);
#endif
}

/* A script exits as soon as its interpreter has gone. A program that embeds Python may go on. */
static int outlives_python(void)
{
    while (finalizer && finalizer != &this_thread && !is_exiting &&
           seconds_now() < finalized_at + EXIT_FOLLOWS_SECONDS) {
        sleep_seconds(1e-3);
    }
    return finalizer && !is_exiting;
}

uint64_t answer_after_end(const struct emu_function *function)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    is_called_when_closed = 1;
    if (!only_cleans_up(function)) {
        wait_out_pause(); /* the process will most likely be gone first, as on a card */
        if (outlives_python() && !atomic_flag_test_and_set(&said)) {
            say_unsupported(function->name,
                            "is called after Py_Finalize, and the emulator ran in that interpreter",
                            "call Py_Finalize after the last AscendCL call, or not at all");
            fail_run();
        }
    }
    return function->if_closed;
}
