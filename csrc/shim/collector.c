/* Keeps a Python program's garbage collector out of our calls.
 *
 * A collection runs the program's destructors, on the thread that happens to allocate. They take
 * its locks and make calls, which is safe neither under the machine's lock nor amid a call that the
 * program's own allocator is making. Python has one switch for all threads, so pauses are counted,
 * under the interpreter lock, and a thread that blocks or runs a callback ends its own. */
#include "shim.h"

static int pausing_threads, was_enabled;

int pause_collector(int is_wanted)
{
    int was_pausing = this_thread.pauses_collector;
    this_thread.pauses_collector = is_wanted && process.hosted;
    if (this_thread.pauses_collector > was_pausing && !pausing_threads++) {
        was_enabled = PyGC_Disable();
    } else if (this_thread.pauses_collector < was_pausing && !--pausing_threads && was_enabled) {
        PyGC_Enable();
    }
    return was_pausing;
}

PyObject *set_collector_pause(PyObject *Py_UNUSED(module), PyObject *is_wanted)
{
    return PyBool_FromLong(pause_collector(is_wanted == Py_True));
}

void forget_others_collector_pauses(void)
{
    if (pausing_threads && !(pausing_threads = this_thread.pauses_collector) && was_enabled) {
        PyGC_Enable();
    }
}
