/* Shared by the parts of the shim, the extension module aclnn_emu._base.shim. */
#ifndef ACLNN_EMU_SHIM_H
#define ACLNN_EMU_SHIM_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "bridge.h"
#include "clock.h"
#include "float_modes.h"

#if defined(__linux__) && defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
#define CAN_REDIRECT_IMPORTS 1
#else
#define CAN_REDIRECT_IMPORTS 0
#endif

enum { MAX_FRAMES = 16 };

struct thread_state {
    int inside;             /* running the emulator's code, not the program's */
    int findings;           /* made since the debugger's hook last ran */
    int keeps_python_state;
    long serial;
    float_modes *program_modes;
    sigjmp_buf *on_fault;   /* set while touching memory through the program's pointer */
};
extern _Thread_local struct thread_state this_thread;

struct process_state {
    const struct emu_install *install;
    void (*on_finding)(void);
    int hosted; /* the interpreter is the program's, not ours */
    atomic_int closed, forked, failing, called_when_closed;
};
extern struct process_state process;

/* boundary.c: crossing between the program and the emulator. */
struct visit {
    struct thread_state outer;
    float_modes modes;
    int error_number;
    PyGILState_STATE lock;
};
void enter_emulator(struct visit *visit);
void leave_emulator(struct visit *visit);
void announce_findings(int count);
void block_asynchronous_signals(sigset_t *previous);
PyObject *invoke(PyObject *module, PyObject *args);
PyObject *start_thread(PyObject *module, PyObject *function);
PyObject *new_array(PyObject *module, PyObject *size);

/* calls.c */
int start_interpreter(void);
PyObject *note_finding(PyObject *module, PyObject *failing);
PyObject *close_emulator(PyObject *module, PyObject *args);

/* dispatch.c. A binding is what aclnn_emu._capi.entry.bind returns. */
int prepare_dispatch(PyObject *entry);
PyObject *dispatch(PyObject *binding, PyObject *native_stack, PyObject *arguments);
PyObject *thread_serial(PyObject *module, PyObject *unused);
PyObject *count_calls(PyObject *module, PyObject *unused);

/* pause.c */
PyObject *give_way(PyObject *module, PyObject *lock);
PyObject *after_nap(PyObject *module, PyObject *lock);

/* stacks.c */
PyObject *stack_of(struct emu_caller caller);
PyObject *tuple_of_frames(void *const *frames, int count);
int program_needs_cxx(void);
PyObject *locate(PyObject *module, PyObject *address);

/* faults.c */
int install_fault_handler(void);
PyObject *claim_faults(PyObject *module, PyObject *unused);
PyObject *next_fault(PyObject *module, PyObject *unused);
PyObject *answer_fault(PyObject *module, PyObject *verdict);

/* imports.c. There is one table; a second call covers the modules loaded since the first. */
struct redirection {
    const char *name;
    void *wrapper, *real;
};
int redirect_imports(struct redirection *table, size_t count);

/* system_calls.c */
int is_in_wrapper(uintptr_t address);
void note_protection(uintptr_t address, size_t size);
PyObject *hook_system_calls(PyObject *module, PyObject *unused);
PyObject *share_page(PyObject *module, PyObject *address);
PyObject *unshare_page(PyObject *module, PyObject *address);

/* memory.c */
extern PyObject *bad_address_error;
PyObject *read_bytes(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *read_string(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *write_bytes(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *copy_rows(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *fill_words(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *map_pages(PyObject *module, PyObject *args);
PyObject *unmap_pages(PyObject *module, PyObject *args);
PyObject *protect_pages(PyObject *module, PyObject *args);

#endif
