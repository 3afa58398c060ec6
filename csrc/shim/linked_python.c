/* A program that links Python may call AscendCL before Py_Initialize. Then the interpreter is ours:
 * its Py_Initialize does nothing, and it goes on without the lock that it thinks it holds. */
#include "shim.h"

#include <unwind.h>

static _Unwind_Reason_Code find_python(struct _Unwind_Context *context, void *is_found)
{
    *(int *)is_found = is_in_python(_Unwind_GetIP(context));
    return *(int *)is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void explain_crash(void)
{
    static const char fix[] = "call Py_Initialize before the first AscendCL call";
    static atomic_flag said = ATOMIC_FLAG_INIT;
    int has_python_frame = 0;
    if (!process.links_python || process.hosted || this_thread.visit ||
        atomic_flag_test_and_set(&said)) {
        return;
    }
    _Unwind_Backtrace(find_python, &has_python_frame);
    if (has_python_frame && !is_python_in_program()) {
        say_unsupported("the program", "has crashed in Python, which the emulator had started for "
                                       "itself at the first AscendCL call", fix);
        stop_run();
    }
    /* pybind11 throws if Python is running. Any other crash looks the same, so it goes on. */
    fprintf(stderr, "aclnn-emu: note: the emulator started Python at the first AscendCL call\n"
                    "  if this crash concerns Python, %s\n", fix);
}

static void on_abort(int number)
{
    explain_crash();
    raise(number);
}

void watch_linked_python(void)
{
    struct sigaction current, ours = {.sa_handler = on_abort, .sa_flags = SA_RESETHAND};
    process.links_python = program_needs("libpython") || is_python_in_program();
    if (process.links_python && !sigaction(SIGABRT, NULL, &current) &&
        current.sa_handler == SIG_DFL) {
        sigaction(SIGABRT, &ours, NULL);
    }
}
