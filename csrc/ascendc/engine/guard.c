/* Turns a kernel's crash, or its running for too long, into a finding. The program's own handlers
 * are back in place afterwards, and meanwhile they get the signals of its other threads. */
#include "internal.h"

#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Debuggers pass SIGVTALRM on in silence. */
static const struct {
    int number;
    const char *meaning;
} CAUGHT[] = {{SIGSEGV, "touches an invalid address, or overflows its stack"},
              {SIGBUS, "touches an invalid address"},
              {SIGFPE, "divides an integer by zero"},
              {SIGILL, "traps, or leaves a function without returning a value"},
              {SIGTRAP, "traps"},
              {SIGABRT, "aborts"},
              {SIGVTALRM, NULL}};
enum { COUNT = sizeof CAUGHT / sizeof *CAUGHT };

static struct sigaction previous[COUNT];
static pthread_t runner;
static sigjmp_buf escape;
static struct ac_finding crash;
static volatile sig_atomic_t is_armed;

static void pass_on(const struct sigaction *action, int number, siginfo_t *info, void *context)
{
    if (action->sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (action->sa_handler != SIG_IGN) {
        action->sa_flags & SA_SIGINFO ? action->sa_sigaction(number, info, context)
                                      : action->sa_handler(number);
    }
}

static void handle(int number, siginfo_t *info, void *context)
{
    int which = 0;
    while (CAUGHT[which].number != number) {
        ++which;
    }
    bool is_timer = number == SIGVTALRM;
    if (!pthread_equal(pthread_self(), runner) || (is_timer && info->si_code != SI_TIMER)) {
        pass_on(&previous[which], number, info, context);
        return;
    }
    if (is_timer && (!is_armed || crash.rule || core->registers.is_in_library)) {
        return; /* it fires again */
    }
    if (!crash.rule) { /* or else the unwinder has itself crashed, on a ruined stack */
        crash.rule = is_timer ? "kernel.timeout" : "kernel.crash";
        crash.call = CAUGHT[which].meaning;
        trace(&crash);
        /* After trace, this handler and the signal's own frame comes the interrupted instruction.
         * Like a return address, it must point past the place that it stands for. */
        crash.frames[3] = (char *)crash.frames[3] + 1;
    }
    siglongjmp(escape, 1);
}

/* It counts this thread's processor time, so a stop in a debugger costs none. */
static bool start_timer(timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGVTALRM};
    event._sigev_un._tid = syscall(SYS_gettid);
    struct itimerspec times = {.it_value.tv_sec = launch->seconds, .it_interval.tv_nsec = 1000000};
    return !timer_create(CLOCK_THREAD_CPUTIME_ID, &event, timer) &&
           !timer_settime(*timer, 0, &times, NULL);
}

static void record_crash(void)
{
    if (crash.call) {
        snprintf(crash.message, sizeof crash.message, "%s", crash.call);
    } else {
        snprintf(crash.message, sizeof crash.message, "is still running after %" PRId64 " s",
                 launch->seconds);
    }
    crash.call = "";
    crash.is_fatal = 1;
    record(&crash);
}

static int run_or_escape(int (*run)(void))
{
    if (sigsetjmp(escape, 1)) {
        is_armed = 0;
        record_crash();
        return AC_FAILED;
    }
    is_armed = 1;
    int outcome = run();
    is_armed = 0;
    return outcome;
}

int guarded(int (*run)(void))
{
    static char handler_stack[256 << 10];
    stack_t ours = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, theirs;
    struct sigaction action = {.sa_sigaction = handle,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigset_t caught, blocked;
    timer_t timer;

    backtrace(crash.frames, 1); /* its first call loads a library, which a handler must not */
    crash = (struct ac_finding){0};
    runner = pthread_self();
    sigaltstack(&ours, &theirs);
    sigemptyset(&caught);
    for (int i = 0; i < COUNT; ++i) {
        sigaction(CAUGHT[i].number, &action, &previous[i]);
        sigaddset(&caught, CAUGHT[i].number);
    }
    pthread_sigmask(SIG_UNBLOCK, &caught, &blocked);
    bool has_timer = start_timer(&timer);

    int outcome = run_or_escape(run);

    if (has_timer) {
        timer_delete(timer);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    for (int i = 0; i < COUNT; ++i) {
        sigaction(CAUGHT[i].number, &previous[i], NULL);
    }
    sigaltstack(&theirs, NULL);
    return outcome;
}
