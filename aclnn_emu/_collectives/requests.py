"""Checks the arguments of one call of an operation, and queues it."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Failure, Finding, Party
from aclnn_emu._base.footprint import dense
from aclnn_emu._base.status import Status
from aclnn_emu._collectives import support, trades
from aclnn_emu._collectives.communicators import Communicator
from aclnn_emu._collectives.groups import group_of
from aclnn_emu._collectives.links import NOTHING
from aclnn_emu._collectives.meetings import Meeting, Role
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.calls import Call

_MOST_ELEMENTS = 0x7FFFFFFFF  # hccl hccl_common.h


def bad(message: str) -> Failure:
    return Failure(Status.HCCL_E_PARA, message)


def _apart(outgoing: Sequence[Bytes], incoming: Sequence[Bytes]) -> Sequence[Bytes]:
    """Copies what a result could overwrite before it is sent."""
    copies = {
        id(each): each.copy()
        for each in {id(each): each for each in outgoing}.values()
        if any(np.may_share_memory(each, other) for other in incoming)
    }
    return [copies.get(id(each), each) for each in outgoing]


class Request:
    """Gathers a rank's terms and buffers. Each check raises Failure with the vendor's status."""

    def __init__(self, call: Call, comm: int, stream: int) -> None:
        self._call = call
        self._family = call.machine.product.family
        support.require_function(self._family, call.api)
        self.communicator = call.machine.handles.get(comm, Communicator, "comm")
        self.communicator.require_joined()
        self.rank, self.size = self.communicator.rank, self.communicator.size
        try:
            self.stream = call.any_stream(stream)
            self.stream.require_running()
        except Failure as failure:
            raise failure.with_status(Status.HCCL_E_RUNTIME) from None
        if self.stream.device is not self.communicator.device:
            where = f"{self.communicator} is on {self.communicator.device}"
            raise bad(f"{self.stream} is on {self.stream.device}, but {where}")
        self._begin_role()

    def _begin_role(self) -> None:
        self.terms: dict[str, str] = {}
        self._accesses: list[Access] = []
        self._how: trades.Reduction | None = None
        self._fault = ""

    def rank_in(self, name: str, rank: int) -> int:
        if rank >= self.size:
            raise bad(f"{name} is {rank}, but {self.communicator} has {self.size} ranks")
        return rank

    def root(self, rank: int) -> bool:
        """Returns whether this rank is the root."""
        self.terms["root"] = str(self.rank_in("root", rank))
        return rank == self.rank

    def limit(self, name: str, *counts: int) -> None:
        if max(counts) > _MOST_ELEMENTS:
            raise bad(f"{name} is {max(counts)}; at most {_MOST_ELEMENTS} are allowed")

    def count(self, name: str, count: int) -> None:
        self.limit(name, count)
        self.terms["count"] = str(count)

    def dtype(self, name: str, code: int) -> DType:
        return support.moved_dtype(self._family, name, code)

    def moves(self, code: int, name: str = "dataType") -> DType:
        dtype = self.dtype(name, code)
        self.terms["dataType"] = support.NAMES[dtype]
        return dtype

    def reduces(self, code: int, op: int) -> DType:
        dtype, name, self._how = support.reduction(self._family, self._call.api, code, op)
        self.terms |= {"dataType": support.NAMES[dtype], "op": name}
        return dtype

    def buffer(
        self, name: str, address: int, mode: int, dtype: DType, count: int, start: int = 0
    ) -> Bytes:
        """As for an operator, a bad range is reported now, and fails the wait."""
        if not count or self._fault:
            return NOTHING
        call, size = self._call, dtype.itemsize
        try:
            access = call.machine.memory.access(
                call, address, start * size, dense(count * size), mode, name
            )
            if not access or access.block.is_host:
                where = access.block if access else "host memory"
                message = f"{name} is in {where}; HCCL needs device memory"
                raise Failure(Status.HCCL_E_PARA, message, rules.NOT_DEVICE)
        except Failure as failure:
            call.machine.report_failure(call, failure.with_status(Status.RT_SYS_DMA))
            self._fault = failure.message
            return NOTHING
        if address % size:
            message = f"{call.api}: {access}, and does not start at a multiple of {size} bytes"
            history = [Party("called", call), *access.block.history()]
            call.machine.report(Finding(rules.MISALIGNED, message, history))
        self._accesses.append(access)
        assert access.block.backing is not None
        return access.block.backing[access.start : access.end]

    def pieces(
        self,
        name: str,
        address: int,
        mode: int,
        dtype: DType,
        counts: Sequence[int],
        starts: Sequence[int],
    ) -> list[Bytes]:
        if any(counts) and not address:
            raise Failure(Status.HCCL_E_PTR, f"{name} is null")
        return [
            self.buffer(f"{name} for rank {rank}", address, mode, dtype, *place)
            for rank, place in enumerate(zip(counts, starts, strict=True))
        ]

    def only(self, rank: int, piece: Bytes) -> list[Bytes]:
        return [piece if each == rank else NOTHING for each in range(self.size)]

    def move(
        self, outgoing: Sequence[Bytes], incoming: Sequence[Bytes], **amounts: list[str]
    ) -> None:
        self.collective(
            lambda met: trades.move(met, _apart(outgoing, incoming), incoming), **amounts
        )

    def reduce(self, outgoing: Sequence[Bytes], target: Bytes, **amounts: list[str]) -> None:
        how = self._how
        assert how
        self.collective(
            lambda met: trades.reduce(met, _apart(outgoing, [target]), target, how), **amounts
        )

    def all_reduce(self, source: Bytes, target: Bytes, is_in_place: bool) -> None:
        how = self._how
        assert how

        def work(meeting: Meeting) -> None:
            (kept,) = [source] if is_in_place else _apart([source], [target])
            trades.all_reduce(meeting, kept, target, how)

        self.collective(work)

    def collective(
        self,
        work: Callable[[Meeting], None] | None,
        sends: Sequence[str] = (),
        expects: Sequence[str] = (),
    ) -> None:
        self.terms = {"the operation": self._call.api, **self.terms}
        self.submit([self._role(work)._replace(sends=sends, expects=expects)])

    def send(self, data: Bytes, receiver: int) -> Role:
        return self._role(None)._replace(pair=(self.rank, receiver), payload=data)

    def receive(self, target: Bytes, sender: int) -> Role:
        work = functools.partial(_take, target, sender)
        return self._role(work)._replace(pair=(sender, self.rank))

    def _role(self, work: Callable[[Meeting], None] | None) -> Role:
        role = Role(self._call, self.communicator, self.terms, self._accesses, work)
        role = role._replace(only_moves=not self._how, fault=self._fault)
        self._begin_role()
        return role

    def with_own_pairs_joined(self, roles: Sequence[Role]) -> list[Role]:
        """What a batch sends to its own rank, it must receive too. Each pair becomes a copy."""
        own = [role for role in roles if role.pair == (self.rank, self.rank)]
        sends, receives = (
            [each for each in own if bool(each.work) is kind] for kind in (False, True)
        )
        if [each.terms for each in sends] != [each.terms for each in receives]:
            raise bad("the items that name the caller itself do not form equal sends and receives")
        copies = [
            taken._replace(
                accesses=[*sent.accesses, *taken.accesses],
                payload=sent.payload,
                fault=sent.fault or taken.fault,
            )
            for sent, taken in zip(sends, receives, strict=True)
        ]
        return [role for role in roles if role.pair != (self.rank, self.rank)] + copies

    def submit(self, roles: Sequence[Role]) -> None:
        if roles:
            group_of(self._call).add(self.stream, roles)


def _take(target: Bytes, sender: int, meeting: Meeting) -> None:
    target[:] = meeting.role.payload if sender == meeting.rank else meeting.receive(sender)
