"""Lets an operator's body trade arrays with other ranks. Its launch runs as a collective."""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array, Bytes
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import HandleTable
from aclnn_emu._base.status import Status
from aclnn_emu._collectives import trades
from aclnn_emu._collectives.communicators import Communicator, World
from aclnn_emu._collectives.exchanges import issue
from aclnn_emu._collectives.meetings import Meeting, Role
from aclnn_emu._nn.descriptors import Descriptor
from aclnn_emu._nn.launch import Launch, device_error
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import Text
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.streams import Stream


class _Running(threading.local):
    meeting: Meeting


_running = _Running()  # plans are shared, and each launch has a thread of its own


def _bytes(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Ranks(NamedTuple):
    """A communicator. Phase 1 knows its sizes, or 0 if there is none; the rest is for the body."""

    name: str
    size: int
    buffer_mib: int

    @property
    def rank(self) -> int:
        return _running.meeting.rank

    def require(self, is_met: object, message: str) -> None:
        """Of data that must fit those of the other ranks."""
        if not is_met:
            raise device_error(message, rules.COLLECTIVE_MISMATCH)

    def swap(self, pieces: Sequence[Array]) -> list[Array]:
        """Both go by rank. All ranks' pieces have one dtype, and differ only in their lengths."""
        meeting, own = _running.meeting, pieces[self.rank]
        for rank in meeting.peers:
            meeting.send(rank, _bytes(pieces[rank]))
        taken = {rank: meeting.receive(rank).view(own.dtype) for rank in meeting.peers}
        return [
            taken[rank].reshape(-1, *own.shape[1:]) if rank in taken else own
            for rank in range(self.size)
        ]

    def gather(self, piece: Array) -> list[Array]:
        return self.swap([piece] * self.size)

    def sum(self, values: Array) -> Array:
        total = np.empty(values.shape, values.dtype)
        how = trades.Reduction(np.add, values.dtype)
        trades.all_reduce(_running.meeting, _bytes(values), _bytes(total), how)
        return total

    def sum_and_scatter(self, values: Array) -> Array:
        part = np.empty((len(values) // self.size, *values.shape[1:]), values.dtype)
        how = trades.Reduction(np.add, values.dtype)
        trades.reduce(_running.meeting, trades.slices(_bytes(values), self.size), _bytes(part), how)
        return part


class Group(Text):
    """A communicator's name, as HcclGetCommName gives it. It arrives as Ranks."""

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        if not (name := super().decode(raw, handles, used)):
            raise Failure(Status.PARAM_NULLPTR, f"{self.name} is null or empty")
        members = (each for each in reversed(handles.live.values()) if type(each) is Communicator)
        sizes = ((each.size, each.buffer_mib) for each in members if each.name == name)
        return Ranks(str(name), *next(sizes, (0, 0)))


class Collective:
    """For `queues=`. The ranks must agree on the operation, and on the parameters named.

    Of the tensors in `rows_vary` they need agree only on the dtype and the last size.
    """

    def __init__(self, operation: str, shared: str, rows_vary: str = "") -> None:
        self._operation = operation
        self._shared = shared.split()
        self._rows_vary = rows_vary.split()

    def __call__(self, call: Call, stream: Stream, operator: Operator, launch: Launch) -> None:
        terms = {"the operation": self._operation}
        for parameter, value in zip(operator.parameters, launch.plan.decoded, strict=True):
            if isinstance(value, Ranks):
                communicator = self._communicator(call, stream, parameter.name, value)
            elif parameter.alias in self._shared:
                terms[parameter.alias] = str(value)
            elif parameter.alias in self._rows_vary and isinstance(value, Layout):
                terms[parameter.alias] = f"rows of {value.dtype}[{value.shape[-1]}]"

        def work(meeting: Meeting) -> Sequence[Access] | None:
            _running.meeting = meeting
            return launch.perform()

        role = Role(
            call, communicator, terms, launch.accesses, work, only_moves=False, is_long=True
        )
        issue(stream, [role])

    def _communicator(self, call: Call, stream: Stream, name: str, ranks: Ranks) -> Communicator:
        found = call.machine.part(World).named(ranks.name, stream.device)
        if not found or found.size != ranks.size:
            message = f'{name} is "{ranks.name}", but {stream.device} had no such communicator'
            fix = "pass the name that HcclGetCommName gives on this rank"
            raise Failure(Status.RUNTIME_ERROR, message, fix=fix)
        found.require_joined()
        return found
