"""Describes what this process waits for, in plain values that others can read."""

from collections.abc import Sequence
from typing import Any, TypedDict

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Origin
from aclnn_emu._collectives import verdicts
from aclnn_emu._collectives.communicators import Communicator, World
from aclnn_emu._collectives.meetings import Meeting
from aclnn_emu._collectives.messages import plain_origin
from aclnn_emu._runtime import os_threads
from aclnn_emu._runtime.deadlock import may_end_in_time
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import Drained, Goal, Task, TaskQueue, Underway, chain_of

_MOST_LISTED = 256  # of a queue's tasks


class Attendance(Task):
    """A task that needs other ranks."""

    __slots__ = ("meetings",)

    def __init__(self, origin: Origin, meetings: Sequence[Meeting]) -> None:
        super().__init__(origin)
        self.meetings = meetings


class Need(TypedDict):
    """An arrival that is missing."""

    process: str
    key: str
    channel: str  # with the communicator and the rank that owes it
    number: int
    rank: int  # that waits
    origin: list[Any]
    text: str


class Standing(TypedDict):
    """One process, as it was all the time from `since` to `until`."""

    since: float
    until: float
    is_idle: bool  # no thread will make a call before one of its waits ends
    waits: list[list[Need]]  # for each stream that waits
    issued: dict[str, int]  # by channel
    queued: dict[str, int | None]  # by channel and number: the wait that it is behind, if any


def _channel(communicator: Communicator, rank: int, channel: str) -> str:
    return f"{communicator.key} {rank} {channel}"


def attendance_at(task: Task) -> Attendance | None:
    task = task.task if isinstance(task, Underway) else task
    return task if isinstance(task, Attendance) else None


def outstanding(communicator: Communicator) -> list[Goal]:
    """Ready once the communicator's queued operations have run."""
    goals: list[Goal] = []
    for queue in communicator.world.machine.scheduler.busy:
        for position, (task, _) in enumerate(queue.tasks, queue.position + 1):
            meetings = attendance.meetings if (attendance := attendance_at(task)) else ()
            if any(each.communicator is communicator for each in meetings):
                goals.append(Drained(queue, position))
    return goals


def _needs(queue: TaskQueue) -> list[Need]:
    attendance = attendance_at(queue.head) if isinstance(queue.head, Underway) else None
    return [
        Need(
            process=each.communicator.processes[rank],
            key=each.communicator.key,
            channel=_channel(each.communicator, rank, each.tag[0]),
            number=each.tag[1],
            rank=each.rank,
            origin=plain_origin(each.role.origin),
            text=f"rank {rank} in {verdicts.name_of(each.tag)} of {each.communicator}",
        )
        for each in (attendance.meetings if attendance else ())
        for rank in each.missing
        if not each.communicator.inbox.verdict
    ]


def _sleepers(machine: Machine, waiting: Sequence[TaskQueue]) -> dict[int, str] | None:
    """The state of each other thread, if all are blocked for as long as the waits last."""
    busy, blocked = machine.scheduler.busy, machine.scheduler.blocked.values()
    is_working = any(isinstance(queue.head, Underway) for queue in busy if queue not in waiting)
    if is_working or not blocked or may_end_in_time(busy, blocked):
        return None
    callers = {thread.native_id for thread in machine.threads.values()}

    def serves_a_library(thread: int) -> bool:
        """MPI's threads and torch's wake all the time, and start no collective by themselves."""
        is_listening = thread not in callers and os_threads.is_listening(thread)
        return is_listening or (pytorch.owns_thread(thread) and os_threads.is_in_call(thread))

    return os_threads.sleepers([each.native_id for each in blocked], serves_a_library)


def survey(world: World) -> tuple[Standing, object]:
    """Called with the lock held. The second changes whenever a thread stirs in an idle process."""
    machine = world.machine
    waits = {queue: needs for queue in machine.scheduler.busy if (needs := _needs(queue))}
    waiting = list(waits)
    queued: dict[str, int | None] = {}
    for queue in machine.scheduler.busy:
        last = chain_of(Drained(queue))[0][-1]
        for task, _ in list(queue.tasks)[:_MOST_LISTED]:
            for each in task.meetings if isinstance(task, Attendance) else ():
                name = f"{_channel(each.communicator, each.rank, each.tag[0])} {each.tag[1]}"
                queued[name] = waiting.index(last) if last in waits else None
    issued = {
        _channel(member, member.rank, channel): count
        for member in world.members.values()
        for channel, count in member.issued.items()
    }
    sleepers = _sleepers(machine, waiting)
    standing = Standing(
        since=0,
        until=0,
        is_idle=sleepers is not None,
        waits=list(waits.values()),
        issued=issued,
        queued=queued,
    )
    return standing, None if sleepers is None else (sleepers, list(machine.scheduler.blocked))
