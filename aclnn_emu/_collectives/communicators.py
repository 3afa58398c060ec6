"""One rank's communicator, and all that a process keeps for its communicators."""

import ctypes
import os
from collections import Counter
from collections.abc import Sequence

from aclnn_emu._base import shim
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.faults import is_injected
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.handles import Handled, dead_handle
from aclnn_emu._base.status import Status
from aclnn_emu._collectives.inboxes import Inboxes
from aclnn_emu._collectives.links import NOTHING, Link
from aclnn_emu._collectives.messages import Departure, Envelope, Excuse, Message, Tag, Verdict
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observer import Observer

# What a card's wait returns, after half an hour, for a collective that cannot end.
WAIT_FAILS = Status.RT_FFTS_PLUS_TIMEOUT
_USUAL_BUFFER_MIB = 200


def _buffer_mib() -> int:
    """From the C library, since os.environ misses what a program in C sets itself."""
    getenv = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    text = (getenv(b"HCCL_BUFFSIZE") or b"").strip()
    return int(text) if text.isdigit() and len(text) < 10 else _USUAL_BUFFER_MIB


class World(Observer):
    """This process's side of all communicators."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self.process = os.urandom(8).hex()  # process ids recur, between containers
        self.inboxes = Inboxes()
        self.local_link = Link(self.inboxes.deliver)
        self.members: dict[tuple[str, int], Communicator] = {}  # by key and rank
        self.generations: Counter[tuple[str, int]] = Counter()
        self.attach()

    def named(self, name: str, device: Device) -> "Communicator | None":
        members = reversed(self.members.values())
        return next((each for each in members if (each.name, each.device) == (name, device)), None)

    def on_found(self, finding: Finding) -> None:
        if is_injected(finding.rule.id, finding.message):
            for member in self.members.values():
                member.tell_all(Excuse())

    def on_closing(self) -> None:
        for member in list(self.members.values()):
            member.leave(Origin("exit", ()), "its machine was replaced")


class Communicator(Handled):
    """One rank's view. `links` and `processes` go by rank, and are whole once it has joined.

    All ranks derive the same `key`: from a `seed` that they share, and from how often they have
    used that. After a verdict, every operation fails.
    """

    kind = "communicator"
    c_type = "HcclComm"
    if_null = Status.HCCL_E_PTR
    if_invalid = Status.HCCL_E_PARA

    def __init__(
        self, world: World, seed: str, name: str, rank: int, size: int, device: Device
    ) -> None:
        self.world = world
        self.seed = seed
        self.key = f"{seed}.{world.generations[seed, rank]}"
        self.name = name
        self.rank = rank
        self.size = size
        self.device = device
        self.buffer_mib = _buffer_mib()  # that a card would reserve
        self.inbox = world.inboxes.of(self.key, rank)
        self.links: dict[int, Link] = {}
        self.processes: dict[int, str] = {}
        self.issued: Counter[str] = Counter()  # by channel
        self.captured = 0  # collectives
        self._has_spread_verdict = False
        if world.members.setdefault((self.key, rank), self) is not self:
            raise rank_taken(rank)

    def add_link(self, rank: int, link: Link) -> None:
        self.links[rank] = link
        link.users += 1

    def settle_key(self) -> None:
        """The seed's next use makes another communicator."""
        self.world.generations[self.seed, self.rank] += 1

    def split(self, ranks: Sequence[int], number: int, name: str) -> "Communicator":
        """Needs no word from the others, since it uses the same links."""
        seed = f"{self.key}/{number}/{','.join(map(str, ranks))}"
        part = Communicator(self.world, seed, name, ranks.index(self.rank), len(ranks), self.device)
        for rank, outer in enumerate(ranks):
            part.processes[rank] = self.processes[outer]
            if outer != self.rank:
                part.add_link(rank, self.links[outer])
        part.settle_key()
        return part

    def next_tag(self, channel: str) -> Tag:
        self.issued[channel] += 1
        return channel, self.issued[channel]

    def tell(self, rank: int, message: Message, payload: Bytes = NOTHING) -> None:
        self.links[rank].send(Envelope(self.key, self.rank, rank, message), payload)

    def tell_all(self, message: Message) -> None:
        for rank in list(self.links):
            self.tell(rank, message)

    def has_lost(self, rank: int) -> bool:
        """If so, all that the rank sent has come."""
        return rank != self.rank and (rank in self.inbox.departures or self.links[rank].is_closed)

    def require_joined(self) -> None:
        if not self.processes:
            raise Failure(Status.HCCL_E_PARA, f"{self} cannot be used before HcclGroupEnd")

    def require_alive(self) -> None:
        if self.destroyed_by:
            raise dead_handle(self, "the communicator of a collective", Status.RT_PARAM_INVALID)

    def require_sound(self) -> None:
        if verdict := self.inbox.verdict:
            self._spread_verdict()
            raise Failure(WAIT_FAILS, verdict.reason, rule=None)

    def condemn(self, status: Status, cause: Finding | str, keys: Sequence[str] = ()) -> None:
        """Reports first, since a launcher may end all ranks as soon as one fails."""
        machine = self.world.machine
        with machine.lock:
            shim.give_way(machine.lock)
            if not self.inbox.verdict:
                if isinstance(cause, Finding):
                    machine.report(cause)
                    cause = cause.message
                self.world.inboxes.pass_verdict(Verdict([self.key, *keys], status, cause))
        self._spread_verdict()

    def _spread_verdict(self) -> None:
        """Each rank passes it on, so that nobody hears of that rank's exit before its cause."""
        if (verdict := self.inbox.verdict) and not self._has_spread_verdict:
            self.tell_all(verdict)
            self._has_spread_verdict = True

    def withdraw(self, origin: Origin, reason: str) -> None:
        """A rank that needs this one from now on reports it as lost."""
        self._spread_verdict()
        self.tell_all(Departure(origin, reason))
        self.inbox.verdict = self.inbox.verdict or Verdict([], Status.HCCL_E_UNAVAIL, reason)
        self.inbox.ring_all()

    def leave(self, origin: Origin, reason: str) -> None:
        self.withdraw(origin, reason)
        del self.world.members[self.key, self.rank]
        self.inbox.trays.clear()
        for link in self.links.values():
            link.users -= 1
            if not link.users:
                link.close()


def rank_taken(rank: int) -> Failure:
    message = f"rank is {rank}, which another thread or process has taken"
    return Failure(Status.HCCL_E_PARA, message, fix="give each rank a number of its own")
