/* Lends the interpreter lock. On a card a call needs no such lock, so a client may hold its own
 * mutex across one while another thread, which holds the interpreter lock, waits for that mutex.
 *
 * A watcher sees the holder asleep on a futex or an eventfd, and signals it. The handler releases
 * the lock, and takes it back before the thread can go on. */
#include "shim.h"

/* Each counts one end of a stretch in which a thread needs the lock. */
static atomic_ulong needs_begun, needs_ended;

int is_interpreter_needed(void)
{
    unsigned long ended = needs_ended;
    return needs_begun != ended;
}

void end_need(void)
{
    needs_ended += 1;
}

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

enum { KNOWN_OBJECTS = 16, MAX_THREADS = 4096 };
enum { SYSCALL_BYTES = 64 }; /* of the function through which other libraries wait on a futex */
static const double TICK_SECONDS = 5e-3, QUICK_TICK_SECONDS = 3e-4, IDLE_SECONDS = 1,
                    FIRST_LOAN_SECONDS = 0.1, SHORT_LOAN_SECONDS = 0.02, HOPELESS_SECONDS = 5;

static atomic_int is_watching, must_end, borrowers_returning;

/* The watcher writes the sleep only while no thread is named. */
static struct sleep offered_sleep;
static atomic_int offered_to;

/* Threads end without telling us, so their memory is read in a way that cannot fault. */
static int peek(void *copy, const void *address, size_t size)
{
    struct iovec ours = {copy, size}, theirs = {(void *)address, size};
    return process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

static int lock_holder(void)
{
    PyThreadState state;
#if PY_VERSION_HEX < 0x030C0000
    PyThreadState *current = _PyThreadState_UncheckedGet();
    return current && peek(&state, current, sizeof state) ? state.native_thread_id : 0;
#else
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    PyThreadState *next = interpreter ? PyInterpreterState_ThreadHead(interpreter) : NULL;
    for (int i = 0; i < MAX_THREADS && next && peek(&state, next, sizeof state); ++i) {
        if (state._status.active) {
            return state.native_thread_id;
        }
        next = state.next;
    }
    return 0;
#endif
}

/* The thread may have woken since the watcher looked. An interrupted system call is set to run
 * again, or has just returned. */
static int is_still_in(const struct sleep *sleep, const ucontext_t *context)
{
#ifdef __x86_64__
    uintptr_t stack = context->uc_mcontext.gregs[REG_RSP];
    uintptr_t code = context->uc_mcontext.gregs[REG_RIP], instruction = 2;
#else
    uintptr_t stack = context->uc_mcontext.sp, code = context->uc_mcontext.pc, instruction = 4;
#endif
    return stack == sleep->stack && (code == sleep->code || code == sleep->code - instruction);
}

/* Tells one thing that threads wait for from another. Zero if no loan can follow the wait. */
static uintptr_t object_of(const struct sleep *sleep)
{
    return sleep->word ? sleep->word : (uintptr_t)(sleep->eventfd + 1);
}

static int would_go_on_sleeping(const struct sleep *sleep)
{
    uint32_t value;
    return sleep->word ? peek(&value, (void *)sleep->word, sizeof value) && value == sleep->value
                       : poll(&(struct pollfd){.fd = sleep->eventfd, .events = POLLIN}, 1, 0) == 0;
}

/* Polls, since a wait on the object could take a wake-up that is meant for another thread. */
static void lend_during(const struct sleep *sleep)
{
    PyThreadState *python = PyEval_SaveThread();
    double soonest_end = seconds_now() + SHORT_LOAN_SECONDS;
    while (would_go_on_sleeping(sleep) &&
           (seconds_now() < soonest_end || (!sleep->is_timed && is_interpreter_needed()))) {
        sleep_seconds(1e-4);
    }
    borrowers_returning += 1; /* the next holder may in turn wait for this thread */
    PyEval_RestoreThread(python);
    borrowers_returning -= 1;
}

static void on_offer(int Py_UNUSED(number), siginfo_t *Py_UNUSED(info), void *context)
{
    int error_number = errno;
    if (offered_to == native_thread_id()) {
        struct sleep sleep = offered_sleep;
        offered_to = 0;
        if (is_still_in(&sleep, context) && !this_thread.inside && !process.closed &&
            PyGILState_Check()) {
            lend_during(&sleep);
        }
    }
    errno = error_number;
}

int is_lending_handler(const struct sigaction *action)
{
    return action->sa_sigaction == on_offer;
}

/* A real-time signal that the program has no use for and the thread does not block, or zero. */
static int signal_for(int thread)
{
    struct sigaction current;
    struct sigaction ours = {.sa_sigaction = on_offer, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (int number = SIGRTMAX - 2; number > SIGRTMIN; --number) {
        if (!sigaction(number, NULL, &current) &&
            (is_lending_handler(&current) || current.sa_handler == SIG_DFL)) {
            return blocks_signal(thread, number) || sigaction(number, &ours, NULL) ? 0 : number;
        }
    }
    return 0;
}

static int is_thread(int thread)
{
    return thread > 0 && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

/* A wait inside malloc or stdio may come in the midst of the interpreter's own work. Those locks,
 * unlike a pthread mutex, name no owner in their third word. */
static int is_inside_c_library(const struct sleep *sleep)
{
    int words[3];
    return sleep->is_lock && is_in_library(sleep->code, "/libc.so") &&
           sleep->code - (uintptr_t)syscall > SYSCALL_BYTES &&
           !(peek(words, (void *)sleep->word, sizeof words) && is_thread(words[2]));
}

static int offer(int thread, const struct sleep *sleep)
{
    int number = is_inside_c_library(sleep) ? 0 : signal_for(thread);
    if (!number || is_thread(offered_to)) {
        return 0;
    }
    offered_sleep = *sleep;
    offered_to = thread;
    return syscall(SYS_tgkill, getpid(), thread, number) == 0;
}

/* A thread of ours needs the lock to begin a callback, while no call is in progress. */
static int is_lock_awaited(void)
{
    int is_awaited = is_interpreter_needed() || borrowers_returning;
    struct sleep sleep;
    for (int i = 0; i < MAX_OWN_THREADS && !is_awaited; ++i) {
        is_awaited = own_threads[i].role == SERVER && read_sleep(own_threads[i].id, &sleep) &&
                     sleep.word && is_in_python(sleep.word);
    }
    return is_awaited;
}

static void name_cycle(int holder)
{
    static int has_said;
    if (!has_said++) {
        dprintf(STDERR_FILENO,
                "aclnn-emu: note: an AscendCL call waits for Python's interpreter lock, which the "
                "emulator needs. Thread %d has held it for %g s, asleep; if it waits for that "
                "call, neither will go on\n"
                "  fix: release the interpreter lock around that wait\n",
                holder, HOPELESS_SECONDS);
    }
}

/* What the watcher has seen since the last call ended. */
struct stall {
    int holder, looks, sleeps;
    uintptr_t object;
    double held_since, asleep_since;
};

/* Returns whether it has asked for a loan. */
static int look(struct stall *stall, double now)
{
    static uintptr_t known_objects[KNOWN_OBJECTS];
    static unsigned known_count;
    struct sleep sleep;
    int holder = lock_holder();
    if (holder != stall->holder) {
        *stall = (struct stall){.holder = holder, .held_since = now};
    }
    stall->looks += 1;
    if (!holder || !read_sleep(holder, &sleep)) {
        return 0;
    }
    stall->sleeps += 1;
    uintptr_t object = object_of(&sleep);
    if (object != stall->object) {
        stall->object = object;
        stall->asleep_since = now;
    }
    int is_known = 0;
    for (int i = 0; i < KNOWN_OBJECTS; ++i) {
        is_known |= known_objects[i] == object;
    }
    if (object && (is_known || now > stall->asleep_since + FIRST_LOAN_SECONDS) &&
        offer(holder, &sleep)) {
        if (!is_known) {
            known_objects[known_count++ % KNOWN_OBJECTS] = object;
        }
        return 1;
    }
    if (now > stall->held_since + HOPELESS_SECONDS && stall->sleeps > stall->looks / 2) {
        name_cycle(holder);
    }
    return 0;
}

static void watch(void)
{
    struct stall stall = {0};
    unsigned long ended = needs_ended;
    double busy_at = seconds_now(), lent_at = -IDLE_SECONDS;
    while (!must_end && !process.closed) {
        sleep_seconds(seconds_now() < lent_at + IDLE_SECONDS ? QUICK_TICK_SECONDS : TICK_SECONDS);
        double now = seconds_now();
        if (ended != needs_ended) {
            ended = needs_ended;
            stall.holder = 0;
            busy_at = now;
        } else if (is_lock_awaited()) {
            lent_at = look(&stall, now) ? now : lent_at;
            busy_at = now;
        } else if (now > busy_at + IDLE_SECONDS) {
            is_watching = 0;
            if (needs_begun == ended || atomic_exchange(&is_watching, 1)) {
                return; /* else a call began that still counted on this watcher */
            }
        } else {
            stall.holder = 0;
        }
    }
    is_watching = 0;
}

void begin_need(void)
{
    needs_begun += 1;
    if (!is_watching && process.links_python && !must_end && !process.closed &&
        !atomic_exchange(&is_watching, 1)) {
        start_watcher(watch); /* after a failure there are no loans, and no further attempts */
    }
}

void suspend_lending(int is_suspended)
{
    must_end = is_suspended;
    for (int i = 0; must_end && is_watching && i < 1000; ++i) {
        sleep_seconds(1e-4);
    }
}

void forget_lending(void)
{
    needs_begun = needs_ended = 0;
    is_watching = borrowers_returning = offered_to = 0;
}

#else
void begin_need(void)
{
    needs_begun += 1;
}

void forget_lending(void)
{
    needs_begun = needs_ended = 0;
}

void suspend_lending(int Py_UNUSED(is_suspended)) {}

int is_lending_handler(const struct sigaction *Py_UNUSED(action))
{
    return 0;
}
#endif
