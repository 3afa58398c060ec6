"""What Linux tells of this process's threads."""

import os
import threading
from collections.abc import Collection, Mapping
from typing import Protocol, TypeVar

_FUTEX_CALL = {"x86_64": "202", "aarch64": "98"}
_FUTEX_WAIT, _FUTEX_WAIT_BITSET, _FUTEX_COMMAND, _FUTEX_PRIVATE = 0, 9, 0x7F, 0x80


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


def sleepers(excepted: Collection[int]) -> dict[int, str] | None:
    """The state of each other thread, if none of them can wake by itself."""
    try:
        threads = _listed()
        others = threads - {threading.get_native_id(), *excepted}
        states = {thread: _sleep_state(thread, threads) for thread in others}
    except OSError:
        return None
    return states if all(states.values()) else None


def _sleep_state(thread: int, threads: set[int]) -> str:
    """Empty unless only another thread of this process can wake it; changes whenever it runs."""
    with open(f"/proc/self/task/{thread}/status", errors="replace") as file:
        status = file.read()
    if "\nState:\tZ" in status:
        return "ended"
    with open(f"/proc/self/task/{thread}/syscall") as file:
        number, *arguments = file.read().split()
    if number != _FUTEX_CALL.get(os.uname().machine):
        return ""
    operation, value, timeout = (int(argument, 16) for argument in arguments[1:4])
    is_wait = operation & _FUTEX_COMMAND in (_FUTEX_WAIT, _FUTEX_WAIT_BITSET)
    is_local = operation & _FUTEX_PRIVATE or value in threads  # pthread_join waits on a thread id
    switches = status.partition("voluntary_ctxt_switches")[2]
    return f"asleep {switches}" if is_wait and is_local and not timeout else ""
