/* Control that leaves a call by another way than its return. The interpreter's frames cannot be
 * unwound, so the run stops with the cause; only a cancellation is put off and then honoured. */
#include "shim.h"

#include <unwind.h>

static void stop_after_jump(void)
{
    say_unsupported("the program",
                    "has left an AscendCL call by longjmp, or by an exception or pthread_exit in a "
                    "signal handler, and the emulator cannot go on",
                    "let a signal handler set a flag and return, and let a callback return");
    stop_run();
}

void stop_if_abandoned(void)
{
    if (this_thread.visit) {
        stop_after_jump();
    }
}

void stop_unless_returned(const int *has_returned)
{
    /* Python itself ends a thread that runs a callback of Python's while it shuts down. */
    if (!*has_returned && !process.closed) {
        say_unsupported("a callback", "was left by an exception or by pthread_exit, and the "
                                      "emulator cannot go on",
                        "catch exceptions inside the callback, and return from it");
        stop_run();
    }
}

struct search {
    uintptr_t visit, code, frame; /* the last two are of the frame seen last */
    int has_left_shim, is_found;
};

static _Unwind_Reason_Code find_visit(struct _Unwind_Context *context, void *argument)
{
    struct search *search = argument;
    uintptr_t frame = _Unwind_GetCFA(context);
    search->is_found |= search->has_left_shim && search->frame <= search->visit &&
                        search->visit < frame && is_in_shim(search->code);
    search->code = _Unwind_GetIP(context);
    search->frame = frame;
    search->has_left_shim = search->has_left_shim || !is_in_shim(search->code);
    return search->is_found ? _URC_END_OF_STACK : _URC_NO_REASON;
}

void stop_if_jumped_out(void)
{
    /* Only a walk can tell: the abandoned frame may lie intact above this one. */
    struct search search = {.visit = (uintptr_t)this_thread.visit};
    _Unwind_Backtrace(find_visit, &search);
    if (!search.is_found && search.frame > search.visit) { /* else the walk ended too early */
        stop_after_jump();
    }
}

uint64_t refuse_in_signal_handler(const struct emu_function *function)
{
    static atomic_flag said = ATOMIC_FLAG_INIT;
    stop_if_jumped_out();
    if (!only_cleans_up(function) && !atomic_flag_test_and_set(&said)) {
        say_unsupported(function->name,
                        "is called from a signal handler that interrupted another AscendCL call",
                        "let the handler set a flag, and make the call after it has returned");
        fail_run();
    }
    return function->if_closed;
}

static void jump_back(void *place)
{
    siglongjmp(*(sigjmp_buf *)place, 1);
}

/* The only way to learn of a request is to act on it, so the unwinding is stopped at once. */
int is_cancelled(void)
{
    sigjmp_buf place;
    if (!this_thread.visit || this_thread.visit->cancel_state != PTHREAD_CANCEL_ENABLE) {
        return 0;
    }
    if (sigsetjmp(place, 0)) {
        this_thread.is_cancelled = 1;
    } else {
        pthread_cleanup_push(jump_back, &place);
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
        pthread_testcancel();
        pthread_cleanup_pop(0);
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return this_thread.is_cancelled;
}

void exit_if_cancelled(void)
{
    if (this_thread.is_cancelled && !this_thread.visit) {
        this_thread.is_cancelled = 0;
        pthread_exit(PTHREAD_CANCELED);
    }
}
