/* What the shim says by itself, when Python cannot. */
#include "shim.h"

#include <fcntl.h>
#include <unistd.h>

static int do_errors_fail;
static char *verdict_path;

/* A signal handler may call this, so it takes no lock and allocates nothing. */
void say_unsupported(const char *subject, const char *text, const char *fix)
{
    char message[1024];
    snprintf(message, sizeof message, "aclnn-emu: error[emulator.unsupported]: %s %s\n  fix: %s\n",
             subject, text, fix);
    ssize_t written = write(STDERR_FILENO, message, strlen(message));
    (void)written; /* there is nobody else to tell */
}

void explain_exception(const char *doing)
{
    if (is_shut_out() && PyErr_ExceptionMatches(PyExc_SystemExit)) {
        PyErr_Clear();
        return;
    }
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

void fail_run(void)
{
    process.failing |= do_errors_fail;
    if (do_errors_fail && verdict_path && *verdict_path) {
        close(open(verdict_path, O_WRONLY | O_CREAT, 0600));
    }
}

void stop_run(void)
{
    fail_run();
    fflush(stdout);
    _Exit(EMU_EXIT_FINDINGS);
}

PyObject *set_verdict(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "py", &do_errors_fail, &path)) {
        return NULL;
    }
    verdict_path = strdup(path);
    Py_RETURN_NONE;
}

PyObject *note_finding(PyObject *Py_UNUSED(module), PyObject *failing)
{
    this_thread.findings += 1;
    process.failing |= failing == Py_True;
    Py_RETURN_NONE;
}
