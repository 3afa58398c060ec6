"""Links a new communicator to its other ranks: each seeks the lower ones, and greets them."""

import errno
import os
import socket
import time

from aclnn_emu._base import collector, rules
from aclnn_emu._base.findings import Failure, Finding, Origin, as_failure
from aclnn_emu._base.status import Status
from aclnn_emu._collectives import links, verdicts
from aclnn_emu._collectives.communicators import Communicator, rank_taken
from aclnn_emu._collectives.messages import Greeting, Joined
from aclnn_emu._runtime.os_threads import start_helper
from aclnn_emu._runtime.queues import Goal

_NAP_SECONDS = 0.005
_USUAL_TIMEOUT = 120
_GRACE_SECONDS = 0.3


def _timeout() -> int:
    text = os.environ.get("HCCL_CONNECT_TIMEOUT", "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else _USUAL_TIMEOUT


class Joining(Goal):
    """Begins at once, on a thread of its own. For `alone_for` seconds it looks at threads only."""

    def __init__(self, origin: Origin, communicator: Communicator, alone_for: float = 0) -> None:
        self.communicator = communicator
        self._origin = origin
        self._world = world = communicator.world
        self._greeting = Greeting(
            origin, communicator.size, communicator.device.physical_id, world.process
        )
        self._timeout = _timeout()
        self._opens_at = time.monotonic() + alone_for
        self._listener: socket.socket | None = None
        self._is_over = False
        self._failure: Failure | None = None
        start_helper(self._run)

    def is_ready(self) -> bool:
        return self._is_over

    def finish(self) -> None:
        """Waits for it. After a failure the communicator is gone."""
        communicator, machine = self.communicator, self._world.machine
        try:
            # A limit marks the wait as one that ends by itself, though this one is never reached.
            machine.scheduler.wait(self._origin, self, float("inf"), Status.HCCL_E_TIMEOUT)
            if self._failure:
                raise self._failure
        except Failure as failure:
            communicator.leave(self._origin, "it could not join")
            machine.handles.remove(communicator, self._origin)
            raise failure from None
        if set(communicator.processes.values()) != {self._world.process}:
            for observer in machine.observers.joined:
                observer(communicator.key, communicator.rank, communicator.size)

    def _run(self) -> None:
        try:
            self._join()
        except Exception as error:
            self._failure = as_failure(error, Status.HCCL_E_INTERNAL)
        if self._listener:
            self._listener.close()
        scheduler = self._world.machine.scheduler
        with scheduler.lock:
            self.communicator.settle_key()
            self._is_over = True
            scheduler.changed.notify_all()

    def _join(self) -> None:
        communicator, inbox = self.communicator, self.communicator.inbox
        deadline, troubled_since = self._opens_at + self._timeout, 0.0
        while True:
            gone = {rank for rank in list(communicator.links) if communicator.has_lost(rank)}
            greetings = {rank: each for rank, (each, _) in inbox.greetings.copy().items()}
            greetings[communicator.rank] = self._greeting
            self._reach_out()
            if verdict := inbox.verdict:
                raise Failure(Status(verdict.status), verdict.reason, rule=None)
            missing = set(range(communicator.size)) - greetings.keys()
            if cause := self._trouble(greetings, gone - inbox.joined if missing else set()):
                troubled_since = troubled_since or time.monotonic()
                is_lowest = communicator.rank == min(greetings.keys() - gone)
                if is_lowest and time.monotonic() > troubled_since + _GRACE_SECONDS:
                    communicator.condemn(*cause)
            elif not missing:
                break
            if time.monotonic() > deadline:
                raise self._timed_out(missing or gone)
            with collector.resumed():
                time.sleep(_NAP_SECONDS)
        communicator.processes = {rank: each.process for rank, each in greetings.items()}
        communicator.tell_all(Joined())
        self._require_own_devices(greetings)

    def _reach_out(self) -> None:
        communicator, world = self.communicator, self._world
        key, deliver = communicator.key, world.inboxes.deliver
        if not self._listener and time.monotonic() >= self._opens_at:
            try:
                self._listener = links.listen(f"{key}/{communicator.rank}")
            except OSError as error:
                raise (
                    rank_taken(communicator.rank) if error.errno == errno.EADDRINUSE else error
                ) from None
        while self._listener and links.accept(self._listener, deliver):
            pass  # its greeting will say who it is
        found = {rank: link for rank, (_, link) in communicator.inbox.greetings.copy().items()}
        for rank in set(range(communicator.rank)) - communicator.links.keys():
            if (key, rank) in world.members:
                found[rank] = world.local_link
            elif self._listener and (link := links.connect(f"{key}/{rank}", deliver)):
                found[rank] = link
        for rank in found.keys() - communicator.links.keys():
            communicator.add_link(rank, found[rank])
            communicator.tell(rank, self._greeting)

    def _trouble(
        self, greetings: dict[int, Greeting], lost: set[int]
    ) -> tuple[Status, Finding] | None:
        sizes = {rank: (each.origin, str(each.size)) for rank, each in greetings.items()}
        if finding := verdicts.disagreement("the number of ranks", "as they join", sizes):
            return Status.HCCL_E_PARA, finding
        if not lost:
            return None
        message = f"{self._origin.api}: {verdicts.ranks_text(lost)} went before all had joined"
        history = [
            verdicts.party(rank, greetings[rank].origin, "is gone" if rank in lost else "waits")
            for rank in sorted(greetings, key=lambda rank: (rank in lost, rank))
        ]
        return Status.HCCL_E_REMOTE, Finding(rules.RANK_LOST, message, history)

    def _require_own_devices(self, greetings: dict[int, Greeting]) -> None:
        devices = [each.device for each in greetings.values()]
        if shared := [device for device in sorted(devices) if devices.count(device) > 1]:
            ranks = [rank for rank, each in greetings.items() if each.device == shared[0]]
            message = f"{verdicts.ranks_text(ranks)} share device {shared[0]}"
            fix = "set a device for each rank before it joins, and emulate enough with --devices"
            raise Failure(Status.HCCL_E_PARA, message, fix=fix)

    def _timed_out(self, missing: set[int]) -> Failure:
        message = f"{verdicts.ranks_text(missing or [0])} did not join within {self._timeout} s"
        fix = "start every rank on this machine, or raise HCCL_CONNECT_TIMEOUT for a slow one"
        return Failure(Status.HCCL_E_TIMEOUT, message, fix=fix)
