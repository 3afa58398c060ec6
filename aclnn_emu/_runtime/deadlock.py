"""Tells a wait that can never end from one that is only long."""

import time
from typing import TYPE_CHECKING

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Party
from aclnn_emu._base.status import Status
from aclnn_emu._runtime import os_threads
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.tasks import Await, Goal

if TYPE_CHECKING:
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.scheduler import Scheduler

# How long the picture must stay the same. A running thread could still break a cycle.
_STILL_SECONDS = 0.1
_CYCLE_SECONDS = 2.0


class DeadlockWatch:
    def __init__(self, scheduler: "Scheduler", call: "Call", goal: Goal) -> None:
        self._scheduler = scheduler
        self._call = call
        self._goal = goal
        self._picture: object = None
        self._since = 0.0
        self._checked = time.monotonic()

    def check(self, status: Status) -> tuple[Failure, list[Stream]] | None:
        """Called each time that the wait wakes in vain. Returns the report and who is stuck."""
        now = time.monotonic()
        if now - self._checked < _STILL_SECONDS / 10:
            return None
        self._checked = now
        chain, is_cycle = self._chain()
        heads = [stream.queue[0][0] for stream in chain]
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

    def _chain(self) -> tuple[list[Stream], bool]:
        chain: dict[Stream, None] = {}
        stream = self._goal.source()
        while stream and stream.queue and stream not in chain:
            chain[stream] = None
            stream = stream.queue[0][0].source()
        return list(chain), stream in chain

    def _sleepers(self) -> dict[int, str] | None:
        """The state of each thread outside the emulator, if none can wake by itself."""
        scheduler = self._scheduler
        waits = scheduler.blocked.values()
        if any(deadline is not None or goal.is_ready() for goal, deadline in waits):
            return None
        heads = (stream.queue[0][0] for stream in scheduler.busy)
        if any(isinstance(task, Await) and task.timeout for task in heads):
            return None
        return os_threads.sleepers([call.thread.native_id for call in scheduler.blocked])

    def _failure(self, status: Status, chain: list[Stream], is_cycle: bool) -> Failure:
        history, links = [], []
        for stream in chain:
            task = stream.queue[0][0]
            history.append(Party("waits", task.origin, f"{stream}, for {task}"))
            links.append(f"{stream} waits for {task}")
        if is_cycle:
            reason = "each signal is queued behind another of these waits"
        else:
            reason = "nothing queued provides that, and every thread is blocked"
        message = f"this wait can never end: {', '.join(links) or 'it needs a task'}; {reason}"
        return Failure(status, message, rules.DEADLOCK, history)
