/* Catches the host's access to protected pages. Python is not signal-safe, so the handler only
 * records the address and the stack, and waits while another thread judges them. */
#include "shim.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum verdict { PENDING = -1, NOT_OURS, RETRY, END_PROCESS, WAIT };
enum { GENERATIONS = 6, PATIENCE_SECONDS = 20 };

struct fault {
    void *address;
    unsigned long thread;
    void *frames[MAX_FRAMES];
    int depth, findings, is_past_handler;
    enum verdict verdict;
};

/* These faults are synchronous, and code that holds these locks never faults. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct fault *asked;
static int has_judge, taken;
static PyObject *judge; /* what the judging thread runs */

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct fault *fault = argument;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    fault->is_past_handler |= interrupted;
    if (address && fault->is_past_handler && !is_in_wrapper(address - !interrupted)) {
        /* Like a return address, a frame points just past the instruction that it stands for. */
        fault->frames[fault->depth++] = (void *)(address + (interrupted != 0));
    }
    return fault->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void ask_judge(struct fault *fault)
{
    /* The judge needs the interpreter lock, which a Python program holds when it faults. */
    PyThreadState *python = PyGILState_Check() ? PyEval_SaveThread() : NULL;
    pthread_mutex_lock(&turn);
    pthread_mutex_lock(&lock);
    asked = fault;
    taken = 0;
    pthread_cond_broadcast(&changed);
    /* A crash inside malloc may hold a lock that the judge needs; it must still end. */
    struct timespec deadline = {.tv_sec = time(NULL) + PATIENCE_SECONDS};
    while (fault->verdict == PENDING && !pthread_cond_timedwait(&changed, &lock, &deadline)) {
    }
    while (fault->verdict == WAIT) {
        pthread_cond_wait(&changed, &lock);
    }
    asked = NULL;
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&turn);
    if (python) {
        PyEval_RestoreThread(python);
    }
}

static int is_protection_fault(int number, const siginfo_t *info)
{
#ifdef __APPLE__
    return number == SIGBUS && info->si_addr;
#else
    return number == SIGSEGV && info->si_code == SEGV_ACCERR;
#endif
}

static void pass_on(struct sigaction *previous, int number, siginfo_t *info, void *context)
{
    struct sigaction action = *previous;
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        explain_crash();
        if (info->si_code <= 0) {
            raise(number); /* sent, so no instruction will fault again */
        }
        return;
    }
    if (action.sa_flags & SA_RESETHAND) {
        previous->sa_handler = SIG_DFL;
    }
    if (!(action.sa_flags & SA_NODEFER)) {
        sigaddset(&action.sa_mask, number);
    }
    pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO) {
        action.sa_sigaction(number, info, context);
    } else {
        action.sa_handler(number);
    }
}

static void handle(struct sigaction *previous, int number, siginfo_t *info, void *context)
{
    if (this_thread.on_fault) {
        siglongjmp(*this_thread.on_fault, 1);
    }
    struct fault fault = {
        .address = info->si_addr, .thread = (unsigned long)pthread_self(), .verdict = PENDING};
    int error_number = errno;
    if (has_judge && is_protection_fault(number, info) && !this_thread.inside && !process.forked &&
        !process.closed) {
        _Unwind_Backtrace(add_frame, &fault);
        ask_judge(&fault);
        announce_findings(fault.findings);
    }
    errno = error_number;
    if (fault.verdict == END_PROCESS) {
        fflush(stdout);
        _Exit(EMU_EXIT_FINDINGS);
    }
    if (fault.verdict != RETRY) {
        pass_on(previous, number, info, context);
    }
}

/* A handler that the program installs over ours may chain back to it, or restore it. So each
 * time that we step in front again, it is with another function and its own predecessor. */
static struct sigaction predecessors[2][GENERATIONS];

#define GENERATION(n) \
    static void handle_##n(int number, siginfo_t *info, void *context) \
    { \
        handle(&predecessors[number == SIGBUS][n], number, info, context); \
    }
GENERATION(0) GENERATION(1) GENERATION(2) GENERATION(3) GENERATION(4) GENERATION(5)

static int step_in_front(int number)
{
    static void (*const handlers[GENERATIONS])(int, siginfo_t *, void *) = {
        handle_0, handle_1, handle_2, handle_3, handle_4, handle_5};
    static int used[2];
    struct sigaction *earlier = predecessors[number == SIGBUS], current;
    int *count = &used[number == SIGBUS], generation = *count;
    sigaction(number, NULL, &current);
    for (int i = 0; i < *count; ++i) {
        if (current.sa_sigaction == handlers[i]) {
            return 1;
        }
        if (current.sa_handler == earlier[i].sa_handler) {
            generation = i;
        }
    }
    if (generation == GENERATIONS) {
        return 0;
    }
    *count += generation == *count;
    earlier[generation] = current;
    struct sigaction ours = {.sa_sigaction = handlers[generation],
                             .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    return sigaction(number, &ours, NULL) == 0;
}

int install_fault_handler(void)
{
    return step_in_front(SIGSEGV) & step_in_front(SIGBUS);
}

PyObject *claim_faults(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    has_judge = 1;
    return PyBool_FromLong(install_fault_handler());
}

/* In a forked child, which has the state of an earlier machine's judge, but not its thread. */
void restart_judge(void)
{
    if (judge) {
        pthread_mutex_init(&turn, NULL);
        pthread_mutex_init(&lock, NULL);
        pthread_cond_init(&changed, NULL);
        asked = NULL;
        Py_XDECREF(start_thread(NULL, judge));
        PyErr_Clear();
    }
}

PyObject *next_fault(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    struct fault fault;
    judge = this_thread.function;
    Py_BEGIN_ALLOW_THREADS
    set_role(IDLE_JUDGE);
    pthread_mutex_lock(&lock);
    while (!asked || taken) {
        pthread_cond_wait(&changed, &lock);
    }
    taken = 1;
    fault = *asked;
    pthread_mutex_unlock(&lock);
    set_role(SERVER);
    Py_END_ALLOW_THREADS
    this_thread.findings = 0;
    return Py_BuildValue("NNk", PyLong_FromVoidPtr(fault.address),
                         tuple_of_frames(fault.frames, fault.depth), fault.thread);
}

PyObject *answer_fault(PyObject *Py_UNUSED(module), PyObject *verdict)
{
    pthread_mutex_lock(&lock);
    if (asked && taken) {
        asked->findings = this_thread.findings;
        asked->verdict = (enum verdict)PyLong_AsLong(verdict);
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    Py_RETURN_NONE;
}
