"""When work runs, and what the host sees of it."""

import ctypes
import threading

import numpy as np
import pytest
from runtime.scene import CALLBACK, Scene
from support.library import D2H, Acl


def first_byte(s):
    return s.download(s.block, 1, np.uint8)[0]


@pytest.mark.parametrize(("schedule", "seen"), [("eager", 5), ("late", 0)])
def test_a_missing_wait_shows_stale_data_only_when_late(schedule, seen):
    s = Scene(Acl(schedule=schedule))
    s.ok("aclrtMemsetAsync", s.block, 64, 5, 64, s.stream)
    assert first_byte(s) == seen
    s.ok("aclrtSynchronizeStream", s.stream)
    assert s.rules == ["stream.missing-sync"]


def test_a_random_schedule_repeats_and_explores():
    def winners(seed):
        s, found = Scene(Acl(schedule=f"random:{seed}", checks="none")), []
        for _ in range(24):
            s.ok("aclrtMemsetAsync", s.block, 64, 1, 64, s.stream)
            s.ok("aclrtMemsetAsync", s.block, 64, 2, 64, s.side)
            s.ok("aclrtSynchronizeDevice")
            found.append(first_byte(s))
        return found

    assert winners(1) == winners(1) != winners(2)
    assert set(winners(1)) == {1, 2}


def test_polling_makes_progress_and_counts_as_a_wait(s):
    s.ok("aclrtMemsetAsync", s.block, 64, 5, 64, s.stream)
    assert 0 in (s.ask("aclrtStreamQuery", s.stream) for _ in range(5))
    s.ok("aclrtMemsetAsync", s.block, 64, 6, 64, s.stream)
    s.ok("aclrtRecordEvent", s.event, s.stream)
    assert 1 in (s.ask("aclrtQueryEventStatus", s.event) for _ in range(5))
    assert (first_byte(s), s.rules) == (6, [])


def test_the_kinds_of_event_before_any_record(s):
    assert [s.ask("aclrtQueryEventStatus", each) for each in (s.event, s.latched, s.ex)] == [
        0,
        0,
        1,
    ]


def test_elapsed_time_changes_sign_with_the_order(s):
    for event in (s.event, s.timer):
        s.ok("aclrtRecordEvent", event, s.stream)
    s.ok("aclrtSynchronizeStream", s.stream)
    forward, backward = ctypes.c_float(), ctypes.c_float()
    s.ok("aclrtEventElapsedTime", ctypes.byref(forward), s.event, s.timer)
    s.ok("aclrtEventElapsedTime", ctypes.byref(backward), s.timer, s.event)
    assert forward.value == -backward.value > 0


def test_a_host_function_runs_in_order_on_another_thread_with_no_further_call(s):
    seen, done = [], threading.Event()

    @CALLBACK
    def note(argument):
        seen.append((argument, ctypes.string_at(s.pinned, 1), threading.get_ident()))
        done.set()

    s.ok("aclrtMemsetAsync", s.block, 64, 5, 64, s.stream)
    s.ok("aclrtMemcpyAsync", s.pinned, 64, s.block, 64, D2H, s.stream)
    s.ok("aclrtLaunchHostFunc", s.stream, note, 42)
    assert done.wait(60)
    s.ok("aclrtSynchronizeStream", s.stream)
    ((argument, byte, thread),) = seen
    assert (argument, byte, s.rules) == (42, b"\5", [])
    assert thread != s.this_thread


def test_a_subscribed_callback_runs_on_the_thread_that_serves_it(s):
    seen = []
    note = CALLBACK(lambda argument: seen.append((argument, threading.get_ident())))
    s.ok("aclrtSubscribeReport", s.this_thread, s.stream)
    s.ok("aclrtLaunchCallback", note, 7, 1, s.stream)
    assert s.aclrtSynchronizeStreamWithTimeout(s.stream, 5) == 507046
    s.ok("aclrtProcessReport", -1)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert seen == [(7, s.this_thread)]


def test_a_fault_reaches_the_exception_callback_and_later_tasks_run(s):
    seen = []
    getters = s.aclrtGetErrorCodeFromExceptionInfo, s.aclrtGetStreamIdFromExceptionInfo
    note = CALLBACK(lambda info: seen.extend(get(info) for get in getters))
    s.ok("aclrtSetExceptionInfoCallback", note)
    s.ok("aclrtMemsetAsync", s.block, 64, 5, 64, s.faulted)
    assert s.aclrtSynchronizeStream(s.stream) == s.aclrtGetLastError(0) == 507035
    assert (seen, first_byte(s)) == ([507035, s.ask("aclrtStreamGetId", s.stream)], 5)


def test_a_cycle_of_waits_is_reported_and_does_not_hang(s):
    s.ok("aclrtRecordEvent", s.ex, s.blocked)
    s.ok("aclrtStreamWaitEvent", s.side, s.ex)
    s.ok("aclrtRecordNotify", s.notify, s.side)
    assert s.aclrtSynchronizeStream(s.side) != 0
    assert s.rules == ["stream.deadlock"]


def test_a_wait_that_another_thread_ends_is_no_deadlock(s):
    def release():
        s.ok("aclrtSetDevice", 0)
        s.ok("aclrtRecordNotify", s.notify, None)

    stream, later = s.blocked, threading.Timer(0.15, release)
    later.start()
    s.ok("aclrtSynchronizeStream", stream)
    later.join()
    assert s.rules == []


def test_a_notify_with_the_largest_timeout_is_awaited_for_ever(s):
    s.ok("aclrtWaitAndResetNotify", s.notify, s.stream, 2**32 - 1)
    s.ok("aclrtRecordEvent", s.ex, s.stream)
    s.ok("aclrtStreamWaitEvent", s.side, s.ex)
    s.ok("aclrtRecordNotify", s.notify, s.side)  # a cycle is found whatever other threads do
    assert s.aclrtSynchronizeStream(s.stream) != 0
    assert s.rules == ["stream.deadlock"]


def test_a_finished_wait_tells_of_the_work_before_it(s):
    s.ok("aclrtRecordEvent", s.latched, s.side)
    s.ok("aclrtMemsetAsync", s.block, 64, 5, 64, s.stream)
    s.ok("aclrtStreamWaitEvent", s.stream, s.latched)
    assert 0 in (s.ask("aclrtQueryEventWaitStatus", s.latched) for _ in range(5))
    assert (first_byte(s), s.rules) == (5, [])


def test_an_abort_fails_the_wait_for_an_event(s):
    def abort():
        s.ok("aclrtSetDevice", 0)
        s.ok("aclrtStreamAbort", s.stream)

    # The timer's thread may be early, so the stream is held anew until the wait comes first.
    for _ in range(50):
        s.ok("aclrtWaitAndResetNotify", s.notify, s.stream, 0)
        s.ok("aclrtRecordEvent", s.event, s.stream)
        later = threading.Timer(0.05, abort)
        later.start()
        status = s.aclrtSynchronizeEvent(s.event)
        later.join()
        if status:
            break
    assert (status, s.aclrtSynchronizeEvent(s.event)) == (107023, 0)


def test_error_text_is_gathered_per_thread_and_cleared(s):
    assert s.aclGetRecentErrMsg() is None
    s.aclrtSetDevice(9), s.aclrtSetDevice(9), s.aclrtMalloc(None, 8, 0)
    assert s.in_thread(s.aclGetRecentErrMsg) is None
    headline, traceback, second = s.aclGetRecentErrMsg().decode().splitlines()
    assert headline.startswith("[PID: ")
    assert ("aclrtSetDevice" in headline, traceback[:9]) == (True, "TraceBack")
    assert ("aclrtMalloc" in second, s.aclGetRecentErrMsg()) == (True, None)
