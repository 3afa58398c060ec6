"""Tells a wait that can never end from one that is only long."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.status import Status
from aclnn_emu._runtime import os_threads
from aclnn_emu._runtime.queues import Goal, TaskQueue, Underway, chain_of, waits_for_suspended
from aclnn_emu._runtime.tasks import Await

# How long the picture must stay the same. A running thread could still break a cycle.
_STILL_SECONDS = 0.1
_CYCLE_SECONDS = 2.0


class BlockedThread(NamedTuple):
    goal: Goal
    deadline: float | None
    native_id: int


def may_end_in_time(busy: Iterable[TaskQueue], waits: Iterable[BlockedThread]) -> bool:
    """Whether a wait, of a thread or of a queue, is over already or has a time limit that runs."""
    return any(deadline is not None or goal.is_ready() for goal, deadline, _ in waits) or any(
        isinstance(task := queue.head, Await) and task.timeout and not waits_for_suspended(task)
        for queue in busy
    )


class DeadlockWatch:
    """Serves one wait of the host. `busy` and `blocked` are the scheduler's own tables."""

    def __init__(
        self, busy: Iterable[TaskQueue], blocked: Mapping[Origin, BlockedThread], goal: Goal
    ) -> None:
        self._busy = busy
        self._blocked = blocked
        self._goal = goal
        self._picture: object = None
        self._since = 0.0
        self._checked = time.monotonic()

    def check(self, status: Status) -> tuple[Failure, list[TaskQueue]] | None:
        """Called each time that the wait wakes in vain. Returns the report and who is stuck."""
        now = time.monotonic()
        if now - self._checked < _STILL_SECONDS / 10:
            return None
        self._checked = now
        chain, is_cycle = chain_of(self._goal)
        heads = [stream.head for stream in chain]
        if any(isinstance(task, Await) and task.timeout for task in heads):
            return None
        sleepers = self._sleepers()
        picture = (heads, sleepers) if sleepers is not None or is_cycle else None
        if picture is None or picture != self._picture:
            self._picture, self._since = picture, now
            return None
        if now - self._since < (_CYCLE_SECONDS if sleepers is None else _STILL_SECONDS):
            return None
        return self._failure(status, chain, is_cycle), chain

    def _sleepers(self) -> dict[int, str] | None:
        """The state of each thread outside the emulator, if none can wake by itself."""
        waits = self._blocked.values()
        if any(isinstance(queue.head, Underway) for queue in self._busy):
            return None  # it computes, or waits for other ranks, who have a watch of their own
        if may_end_in_time(self._busy, waits):
            return None
        return os_threads.sleepers([thread.native_id for thread in waits])

    def _failure(self, status: Status, chain: list[TaskQueue], is_cycle: bool) -> Failure:
        history, links = [], []
        for stream in chain:
            task = stream.head
            history.append(Party("waits", task.origin, f"{stream}, for {task}"))
            links.append(f"{stream} waits for {task}")
        if is_cycle:
            reason = "each signal is queued behind another of these waits"
        else:
            reason = "nothing queued provides that, and every thread is blocked"
        message = f"this wait can never end: {', '.join(links) or 'it needs a task'}; {reason}"
        return Failure(status, message, rules.DEADLOCK, history)
