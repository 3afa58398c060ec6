"""Pauses of a Python program's garbage collector; csrc/shim/collector.c says why."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from aclnn_emu._base import shim


@contextlib.contextmanager
def paused() -> Iterator[None]:
    was_paused = shim.pause_collector(True)
    try:
        yield
    finally:
        shim.pause_collector(was_paused)


@contextlib.contextmanager
def resumed() -> Iterator[None]:
    """For a thread that is about to sleep, and holds no lock."""
    was_paused = shim.pause_collector(False)
    try:
        yield
    finally:
        shim.pause_collector(was_paused)


class Condition(threading.Condition):
    """A thread ends its pause for just as long as it sleeps here without the lock."""

    def __init__(self, lock: Any) -> None:
        super().__init__(lock)

        def release() -> list[Any]:
            saved = [lock._release_save(), None]  # made first, as it could start a collection
            saved[1] = shim.pause_collector(False)
            return saved

        def acquire(saved: list[Any]) -> None:
            shim.pause_collector(saved[1])
            lock._acquire_restore(saved[0])

        self._release_save, self._acquire_restore = release, acquire
