"""What Linux tells of this process's threads."""

import os
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Protocol, TypeVar

from aclnn_emu._base import collector, shim

_FUTEX_CALL = {"x86_64": "202", "aarch64": "98"}
_FUTEX_WAIT, _FUTEX_WAIT_BITSET, _FUTEX_COMMAND, _FUTEX_PRIVATE = 0, 9, 0x7F, 0x80
_SIGSEGV_BIT = 1 << 10
_LISTENING_CALLS = {"x86_64": ("7", "232", "271", "281"), "aarch64": ("22", "73")}  # poll, epoll
_helpers: set[int] = set()


class _Thread(Protocol):
    native_id: int


T = TypeVar("T", bound=_Thread)


def _listed() -> set[int]:
    threads = {int(name) for name in os.listdir("/proc/self/task")}
    if threading.get_native_id() not in threads:
        raise OSError("/proc belongs to another namespace")
    return threads


def still_running(threads: Mapping[int, T]) -> dict[int, T]:
    """All of them, where the system does not tell."""
    try:
        running = _listed()
    except OSError:
        return dict(threads)
    return {key: thread for key, thread in threads.items() if thread.native_id in running}


def start_helper(function: Callable[[], None]) -> None:
    """Starts a thread that only serves tasks, and so does not count among the sleepers."""

    def run() -> None:
        _helpers.add(threading.get_native_id())
        try:
            with collector.paused():
                function()
        finally:
            _helpers.discard(threading.get_native_id())

    shim.start_thread(run)


def _system_call(thread: int) -> list[str]:
    """Its number and arguments, or the word "running"."""
    with open(f"/proc/self/task/{thread}/syscall") as file:
        return file.read().split()


def is_in_call(thread: int) -> bool:
    return _system_call(thread)[0].isdecimal()


def is_listening(thread: int) -> bool:
    return _system_call(thread)[0] in _LISTENING_CALLS.get(os.uname().machine, ())


def sleepers(
    excepted: Collection[int], is_harmless: Callable[[int], bool] = lambda thread: False
) -> dict[int, str] | None:
    """The state of each other thread, if none of them can wake by itself."""
    try:
        threads = _listed()
        others = threads - {threading.get_native_id(), *excepted, *_helpers}
        watched = (thread for thread in others if shim.thread_role(thread) != "watcher")
        states = {
            thread: _sleep_state(thread, threads) for thread in watched if not is_harmless(thread)
        }
    except OSError:
        return None
    return states if all(states.values()) else None


def _sleep_state(thread: int, threads: set[int]) -> str:
    """Empty unless only another thread of this process can wake it; changes whenever it runs."""
    with open(f"/proc/self/task/{thread}/status", errors="replace") as file:
        status = file.read()
    if "\nState:\tZ" in status:
        return "ended"
    number, *arguments = _system_call(thread)
    if number != _FUTEX_CALL.get(os.uname().machine):
        return ""
    word, operation, value, timeout = (int(argument, 16) for argument in arguments[:4])
    is_wait = operation & _FUTEX_COMMAND in (_FUTEX_WAIT, _FUTEX_WAIT_BITSET)
    is_join = value in threads  # pthread_join waits on a thread id
    if not is_wait or timeout or not (is_join or operation & _FUTEX_PRIVATE):
        return ""
    if not is_join and _is_the_programs(thread, word) and shim.catches_signals():
        return ""  # a signal handler may post a semaphore
    return f"asleep {status.partition('voluntary_ctxt_switches')[2]}"


def _is_the_programs(thread: int, futex: int) -> bool:
    module, _ = shim.locate(futex) or ("", 0)
    is_blas = any(name in os.path.basename(module) for name in ("blas", "lapack"))
    return shim.thread_role(thread) == "program" and not is_blas


_TAKE_FAULTS: set[int] = set()


def all_take_faults() -> bool:
    """Whether no thread blocks SIGSEGV: one that does dies of any fault. Each is asked once."""
    try:
        threads = _listed()
        _TAKE_FAULTS.intersection_update(threads)
        for thread in threads - _TAKE_FAULTS:
            with open(f"/proc/self/task/{thread}/status", "rb") as file:
                blocked = file.read().partition(b"\nSigBlk:")[2].split()[0]
            if int(blocked, 16) & _SIGSEGV_BIT:
                return False
            _TAKE_FAULTS.add(thread)
    except (OSError, IndexError):
        return False
    return True


def count_sleeps() -> int:
    """How often the calling thread has given up the processor of its own accord."""
    import resource

    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw
