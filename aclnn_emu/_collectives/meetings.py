"""One rank's attendance at one operation: it arrives, waits for the others, and trades bytes."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._collectives import verdicts
from aclnn_emu._collectives.communicators import Communicator
from aclnn_emu._collectives.links import NOTHING, mapped
from aclnn_emu._collectives.messages import Arrival, Data, Envelope
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.timeline import Moment
from aclnn_emu._runtime.virtual_memory import anonymous_file

NAP_SECONDS = 0.05
# The lowest rank present reports a mistake. It gives the others a moment to come and be named.
_GRACE_SECONDS = 0.3
# It sees less than they do if a rank died while sending. Then they report after all.
_PATIENCE_SECONDS = 5.0
_PATIENCE_WHILE_TRADING = 1.0


class Role(NamedTuple):
    """What one call asks of its rank. It keeps no state, so a captured one can run many times."""

    origin: Origin
    communicator: Communicator
    terms: Mapping[str, str]
    accesses: Sequence[Access]
    # Runs once all have arrived. Returns the bytes that it really touched, if they depend on data.
    work: Callable[["Meeting"], Sequence[Access] | None] | None
    sends: Sequence[str] = ()
    expects: Sequence[str] = ()
    pair: tuple[int, int] | None = None  # the sender and the receiver, unless all ranks take part
    payload: Bytes = NOTHING  # goes with the arrival
    only_moves: bool = True  # and does not compute with what it reads
    is_long: bool = False
    fault: str = ""  # why the device would fail; that has been reported


class Meeting:
    """Made in the order of the calls. Its other methods run without the machine's lock."""

    def __init__(self, role: Role) -> None:
        self.role = role
        self.communicator = communicator = role.communicator
        self.rank, self.size = communicator.rank, communicator.size
        channel = verdicts.transfer(*role.pair) if role.pair else verdicts.COLLECTIVE
        self.tag = communicator.next_tag(channel)
        self.peers = [rank for rank in role.pair or range(self.size) if rank != self.rank]
        self.tray = communicator.inbox.tray(self.tag)
        self._troubled_since = 0.0

    @property
    def missing(self) -> list[int]:
        return [rank for rank in self.peers if rank not in self.tray.arrivals]

    def arrive(self, moment: Moment) -> None:
        role, communicator = self.role, self.communicator
        if role.fault:
            communicator.condemn(Status.HCCL_E_REMOTE, f"on rank {self.rank}, {role.fault}")
        communicator.require_sound()
        arrival = Arrival(role.origin, self.tag, role.terms, role.sends, role.expects)
        self.tray.arrivals[self.rank] = arrival
        world = communicator.world
        for rank in self.peers:
            if communicator.links[rank] is world.local_link:
                world.inboxes.of(communicator.key, rank).tray(self.tag).moments.append(moment)
            communicator.tell(rank, arrival, role.payload)

    def is_complete(self) -> bool:
        """Whether all have come, and agree. Raises Failure once that can never be."""
        communicator = self.communicator
        gone = self._gone()  # first, since a rank's arrival comes before its departure
        arrivals = dict(sorted(self.tray.arrivals.copy().items()))
        communicator.require_sound()
        missing = [rank for rank in self.peers if rank not in arrivals]
        lost = [rank for rank in missing if rank in gone]
        if finding := verdicts.mismatch(communicator, arrivals):
            cause: tuple[Status, Finding | str] = Status.HCCL_E_PARA, finding
        elif lost:
            cause = Status.HCCL_E_REMOTE, verdicts.loss(communicator, arrivals, lost)
        else:
            return not missing
        if self.rank != min(arrivals.keys() - gone):
            self._condemn_after(_PATIENCE_SECONDS, *cause)
        else:
            self._condemn_after(_GRACE_SECONDS if missing != lost else 0, *cause)
        return False

    def shared_memory(self, size: int) -> Bytes:
        """Every rank gets the same bytes. They have no name, and go with the last view."""
        memory = NOTHING
        if self.rank:
            memory = self.receive(0)
        else:
            with contextlib.suppress(OSError), open(anonymous_file(), "rb") as file:
                os.ftruncate(file.fileno(), size)
                memory = mapped(file.fileno())
                for rank in self.peers:
                    envelope = Envelope(self.communicator.key, self.rank, rank, Data(self.tag))
                    self.communicator.links[rank].share(envelope, memory, file.fileno())
        if not memory.size:
            message = f"rank {self.rank} cannot map {size} bytes that the ranks share"
            raise Failure(Status.RT_MEMORY_ALLOCATION, message, fix="raise the limits of ulimit")
        return memory

    def send(self, rank: int, piece: Bytes = NOTHING) -> None:
        self.communicator.tell(rank, Data(self.tag), piece)

    def receive(self, rank: int, is_witness: bool = False) -> Bytes:
        """A witness reports the sender's loss at once, as no lower rank would notice it."""
        pieces = self.tray.pieces(rank)
        while True:
            is_lost = self.communicator.has_lost(rank)
            if pieces:
                return pieces.popleft()
            self.communicator.require_sound()
            if is_lost:
                arrivals = dict(sorted(self.tray.arrivals.items()))
                is_lowest = self.rank == min(arrivals.keys() - self._gone())
                cause = verdicts.loss(self.communicator, arrivals, [rank])
                patience = 0 if is_lowest or is_witness else _PATIENCE_WHILE_TRADING
                self._condemn_after(patience, Status.HCCL_E_REMOTE, cause)
            self.tray.bell.wait(NAP_SECONDS)

    def close(self) -> None:
        self.communicator.inbox.trays.pop(self.tag, None)

    def _gone(self) -> set[int]:
        return {rank for rank in self.peers if self.communicator.has_lost(rank)}

    def _condemn_after(self, seconds: float, status: Status, cause: Finding | str) -> None:
        self._troubled_since = self._troubled_since or time.monotonic()
        if time.monotonic() >= self._troubled_since + seconds:
            self.communicator.condemn(status, cause)
            self.communicator.require_sound()
