"""What a thread calls between HcclGroupStart and HcclGroupEnd."""

from collections import defaultdict
from collections.abc import Sequence

from aclnn_emu._base.findings import Failure
from aclnn_emu._collectives.exchanges import issue
from aclnn_emu._collectives.joining import Joining
from aclnn_emu._collectives.meetings import Role
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import HostThread, Machine
from aclnn_emu._runtime.streams import Stream


class Group:
    """Holds calls back until its end, so that none of them blocks another."""

    def __init__(self) -> None:
        self.depth = 0
        self._joinings: list[Joining] = []
        self._collectives: list[tuple[Stream, Sequence[Role]]] = []
        self._transfers: defaultdict[Stream, list[Role]] = defaultdict(list)

    def add_joining(self, joining: Joining) -> None:
        self._joinings.append(joining)
        self._flush()

    def add(self, stream: Stream, roles: Sequence[Role]) -> None:
        if roles[0].pair:
            self._transfers[stream] += roles
        else:
            self._collectives.append((stream, roles))
        self._flush()

    def end(self) -> None:
        self.depth -= 1
        self._flush()

    def _flush(self) -> None:
        if self.depth:
            return
        joinings, tasks = self._joinings, [*self._collectives, *self._transfers.items()]
        self._joinings, self._collectives, self._transfers = [], [], defaultdict(list)
        failures = []
        for joining in joinings:
            try:
                joining.finish()
            except Failure as failure:
                failures.append(failure)
        if failures:
            raise failures[0]
        for stream, roles in tasks:
            issue(stream, roles)


class _Groups(defaultdict[HostThread, Group]):
    def __init__(self, machine: Machine) -> None:
        super().__init__(Group)


def group_of(call: Call) -> Group:
    """Outside a group, it passes each call on at once."""
    return call.machine.part(_Groups)[call.thread]
