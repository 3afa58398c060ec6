/* Shared by the parts of the shim, the extension module aclnn_emu._base.shim. */
#ifndef ACLNN_EMU_SHIM_H
#define ACLNN_EMU_SHIM_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "bridge.h"
#include "clock.h"
#include "float_modes.h"
#include "slots.h"

#if defined(__linux__) && defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
#define CAN_REDIRECT_IMPORTS 1
#else
#define CAN_REDIRECT_IMPORTS 0
#endif

#define FAST(function) (PyCFunction)(void (*)(void))(function), METH_FASTCALL, NULL

enum { MAX_FRAMES = 16 };

struct thread_state {
    struct visit *visit;        /* the innermost one in progress */
    int inside;                 /* running the emulator's code, not the program's */
    int findings;               /* made since the debugger's hook last ran */
    int keeps_python_state, has_called, is_cancelled, pauses_collector;
    int has_wrapped_handlers, has_deferred_signals, signal_holds;
    long serial;
    sigjmp_buf *on_fault;       /* set while touching memory through the program's pointer */
    int is_ours;
    struct own_thread *listing; /* these two are for a thread of ours */
    PyObject *function;
};
extern _Thread_local struct thread_state this_thread;

/* An idle child may use the emulator, and has yet to. Until then it makes no reports. */
enum { NOT_FORKED, IDLE_CHILD, REFUSED_CHILD };

struct process_state {
    const struct emu_install *install;
    void (*on_finding)(void);
    PyObject *entry;  /* aclnn_emu._capi.entry, once it has started */
    PyObject *forks;  /* aclnn_emu._capi.forks */
    int hosted;       /* the interpreter is the program's, not ours */
    int links_python; /* hosted or not, the program may take the interpreter lock */
    atomic_int closed, forked, failing;
    struct thread_state *_Atomic ending_thread; /* once set, no other may call */
};
extern struct process_state process;

static inline int is_shut_out(void)
{
    return process.closed || (process.ending_thread && process.ending_thread != &this_thread);
}

/* It releases or waits, so it succeeds where there is no emulator to serve it. */
static inline int only_cleans_up(const struct emu_function *function)
{
    return function->if_closed != function->if_broken;
}

/* boundary.c: crossing between the program and the emulator. */
struct visit {
    struct visit *outer;
    int was_inside, outer_findings, is_counted, error_number, cancel_state;
    float_modes modes;
    PyGILState_STATE lock;
    struct {
        PyObject *type, *value, *traceback;
    } raised; /* a destructor may call while the program's exception unwinds a frame */
};
void enter_emulator(struct visit *visit);
void leave_emulator(struct visit *visit);
int begin_program_code(void); /* returns the argument of end_program_code */
void end_program_code(int was_inside);
void announce_findings(int count);
PyObject *invoke(PyObject *module, PyObject *args);
PyObject *new_array(PyObject *module, PyObject *size);

/* calls.c */
int start_interpreter(void);

/* collector.c. All need the interpreter lock. */
int pause_collector(int is_wanted); /* for this thread; returns what it wanted before */
PyObject *set_collector_pause(PyObject *module, PyObject *is_wanted);
void forget_others_collector_pauses(void);

/* messages.c */
void say_unsupported(const char *subject, const char *text, const char *fix);
void explain_exception(const char *doing);
void fail_run(void);
_Noreturn void stop_run(void);
PyObject *set_verdict(PyObject *module, PyObject *args);
PyObject *note_finding(PyObject *module, PyObject *failing);

/* ending.c */
void settle_at_exit(void);
int finish(void);
void note_finalized(void);
uint64_t answer_after_end(const struct emu_function *function);
PyObject *end_with_interpreter(PyObject *module, PyObject *unused);
PyObject *close_emulator(PyObject *module, PyObject *args);

/* forks.c */
void watch_forks(void);
void adopt_machine(void);
uint64_t refuse_in_child(const struct emu_function *function);
PyObject *fork_begins(PyObject *module, PyObject *unused);
PyObject *fork_ends(PyObject *module, PyObject *is_child);
PyObject *is_inherited(PyObject *module, PyObject *unused);

/* escapes.c */
void stop_if_jumped_out(void); /* for a thread that has a visit in progress */
void stop_if_abandoned(void);
void stop_unless_returned(const int *has_returned);
uint64_t refuse_in_signal_handler(const struct emu_function *function);
int is_cancelled(void);
void exit_if_cancelled(void);

/* signals.c */
void wrap_signal_handlers(void);
void schedule_signal_handlers(void);
int handler_raises_in_wait(PyObject *lock);
PyObject *hold_signals(PyObject *module, PyObject *unused);
PyObject *release_signals(PyObject *module, PyObject *unused);
PyObject *catches_signals(PyObject *module, PyObject *unused);

/* linked_python.c */
void watch_linked_python(void);
void explain_crash(void);

/* lending.c. A need is a stretch in which a thread may have to wait for the interpreter lock. */
void begin_need(void);
void end_need(void);
int is_interpreter_needed(void);
void suspend_lending(int is_suspended);
void forget_lending(void);
int is_lending_handler(const struct sigaction *action);

/* threads.c. A server runs our Python, and passes for the program's while it runs a callback. */
enum role { PROGRAM_THREAD, SERVER, IDLE_JUDGE, WATCHER };
enum { MAX_OWN_THREADS = 256 };
extern struct own_thread {
    atomic_int id, role;
} own_threads[MAX_OWN_THREADS];
void set_role(enum role role);
enum role role_of(int thread);
void forget_own_threads(void);
void block_asynchronous_signals(sigset_t *previous);
int start_watcher(void (*watch)(void));
PyObject *start_thread(PyObject *module, PyObject *function);
PyObject *thread_role(PyObject *module, PyObject *thread);

/* thread_states.c */
struct sleep {
    uintptr_t word; /* of the futex, or zero in any other system call */
    uint32_t value;
    int eventfd; /* that it reads, or -1 */
    uintptr_t stack, code;
    int is_timed, is_lock;
};
int native_thread_id(void);
int read_sleep(int thread, struct sleep *sleep); /* zero unless it is in a system call */
int blocks_signal(int thread, int number);

/* last_thread.c */
void note_calling_thread(void);
void forget_ended_threads(void);

/* dispatch.c. A binding is what aclnn_emu._capi.entry.bind returns. */
int prepare_dispatch(PyObject *entry);
PyObject *dispatch(PyObject *binding, struct emu_caller caller, PyObject *arguments);
int announce(PyObject *listeners, PyObject *const *details, size_t count);
PyObject *current_handles(void); /* borrowed; for a handler */
PyObject *machine_lock(void);
PyObject *thread_serial(PyObject *module, PyObject *unused);
PyObject *count_calls(PyObject *module, PyObject *unused);

/* handles.c */
extern PyTypeObject handles_type;
PyObject *describe_handles(PyObject *module, PyObject *args);
PyObject *live_object(PyObject *table, PyObject *handle); /* borrowed, or null */
PyObject *add_handle(PyObject *table, PyObject *item, PyObject *origin); /* returns the handle */
int remove_handle(PyObject *table, PyObject *item, PyObject *origin, PyObject *role, PyObject *note);

/* layouts.c. A record is what aclCreateTensor was told, as layout_of_record reads it. */
enum { USUAL_RANK = 8 };
struct record {
    int64_t rank, offset, dtype, format;
    int64_t lengths[3 * USUAL_RANK]; /* shape, strides and storage shape, with no gaps */
};
PyObject *describe_layouts(PyObject *module, PyObject *args);
PyObject *row_major_layout(PyObject *module, PyObject *bytes);
PyObject *without_lengths(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *copy_as(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* bindings.c */
PyObject *describe_bindings(PyObject *module, PyObject *args);
PyObject *bind_operands(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *may_overlap(PyObject *module, PyObject *accesses);

/* descriptors.c */
PyObject *tensor_creator(PyObject *module, PyObject *args);
PyObject *destroyer(PyObject *module, PyObject *args);
PyObject *decode_arguments(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* python_frames.c */
PyObject *with_python_frames(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* pause.c. pause_machine returns the machine's lock, held, or null if it cannot in that time. */
#define FOREVER (-1.0)
PyObject *pause_machine(double patience);
void prolong_pause(void);
void resume_machine(void);
void wait_out_pause(void);
int may_go_on(PyObject *lock); /* else it has set an exception */
void acquire_lock(PyObject *lock);
void release_lock(PyObject *lock);
PyObject *give_way(PyObject *module, PyObject *lock);
PyObject *after_nap(PyObject *module, PyObject *lock);

/* stacks.c */
PyObject *stack_of(struct emu_caller caller);
PyObject *tuple_of_frames(void *const *frames, int count);

/* modules.c. A library is given by a part of its name. */
#define CXX_LIBRARY "c++.so"
unsigned long long count_loaded_modules(void);
int program_needs(const char *library);
int is_python_in_program(void);
int is_in_shim(uintptr_t address);
int is_in_python(uintptr_t address);
int is_in_blas(uintptr_t address);
int is_in_library(uintptr_t address, const char *name);
PyObject *locate(PyObject *module, PyObject *address);

/* faults.c */
int install_fault_handler(void);
void restart_judge(void);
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
int try_copy(void *target, const void *source, size_t size); /* sets no exception */
PyObject *read_bytes(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *read_string(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *write_bytes(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *write_words(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *copy_rows(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *fill_words(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *map_pages(PyObject *module, PyObject *args);
PyObject *map_private_page(PyObject *module, PyObject *args);
PyObject *unmap_pages(PyObject *module, PyObject *args);
PyObject *prefer_huge_pages(PyObject *module, PyObject *args);
PyObject *protect_pages(PyObject *module, PyObject *args);

#endif
