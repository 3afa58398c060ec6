"""Handles are numbers that are never reused, so a stale or foreign one can always be named."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, TypeVar

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.stacks import Stack
from aclnn_emu._base.status import Status

_FIRST_HANDLE = 0x0ACE_0000_0000
_REMEMBERED_DEAD = 4096
# Shared by all machines, so that a handle from an earlier one is invalid in the next.
_handles = itertools.count(_FIRST_HANDLE, 64)


class Handled:
    """An object that the program holds a handle to."""

    __slots__ = ("handle", "number", "created_by", "destroyed_by")
    kind: ClassVar[str]  # as in "stream #2"
    c_type: ClassVar[str]
    is_short_lived: ClassVar[bool] = False  # and, once dead, needs none of its own fields
    if_null: ClassVar[Status] = Status.INVALID_PARAM
    if_invalid: ClassVar[Status] = Status.RT_INVALID_HANDLE

    handle: int
    number: int
    created_by: Origin
    destroyed_by: Party | None

    def __str__(self) -> str:
        return f"{self.kind} #{self.number}"

    @property
    def must_be_destroyed(self) -> bool:
        return True

    def history(self) -> list[Party]:
        created = Party("created", self.created_by)
        return [self.destroyed_by, created] if self.destroyed_by else [created]

    def rule_when_dead(self) -> Rule:
        return rules.HANDLE_INVALID


H = TypeVar("H", bound=Handled)
_Listeners = Sequence[Callable[[Handled], None]]


# What a message needs of a dead object: its handle, type and number; the function and the stack
# that made it; and how it ended. A plain tuple, as that is the cheapest thing to make.
_DeadHandle = tuple[int, type[Handled], int, str, Stack, str, str, Stack, str]


def _rebuilt(dead: _DeadHandle) -> Handled:
    handle, kind, number, maker, made_at, role, ender, ended_at, note = dead
    item = kind.__new__(kind)
    item.handle, item.number, item.created_by = handle, number, Origin(maker, made_at)
    item.destroyed_by = Party(role, Origin(ender, ended_at), note)
    return item


class HandleTable:
    """The live objects by their handles, and the latest dead ones, so that misuse can be named.

    An object is in `live` exactly while its `destroyed_by` is None. Of a short-lived one only a
    summary is kept afterwards: thousands of whole descriptors would crowd the CPU's cache.
    """

    def __init__(self, made: _Listeners = (), destroyed: _Listeners = ()) -> None:
        self._made = made
        self._destroyed = destroyed
        self.live: dict[int, Handled] = {}
        self._dead: deque[Handled] = deque(maxlen=_REMEMBERED_DEAD)
        self._summaries: deque[_DeadHandle] = deque(maxlen=_REMEMBERED_DEAD)
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def add(self, item: H, origin: Origin) -> H:
        item.handle = handle = next(_handles)
        item.number = next(self._numbers[item.kind])
        item.created_by = origin
        item.destroyed_by = None
        self.live[handle] = item
        if self._made:
            for observer in self._made:
                observer(item)
        return item

    def remove(
        self, item: Handled, origin: Origin, role: str = "destroyed", note: str = ""
    ) -> None:
        item.destroyed_by = tuple.__new__(Party, (role, origin, note))  # a third of Party()'s cost
        del self.live[item.handle]
        if item.is_short_lived and not self._destroyed:  # a trace needs the calls themselves
            made = item.created_by
            self._summaries.append(
                (
                    item.handle,
                    type(item),
                    item.number,
                    made.api,
                    made.stack,
                    role,
                    origin.api,
                    origin.stack,
                    note,
                )
            )
        else:
            self._dead.append(item)
            for observer in self._destroyed:
                observer(item)

    def get(self, handle: int, kind: type[H], name: str, status: Status | None = None) -> H:
        """`status` replaces the kind's own for a null or invalid handle."""
        item = self.live.get(handle)
        if isinstance(item, kind):
            return item
        if not handle:
            raise Failure(status or kind.if_null, f"{name} is null; it must be an {kind.c_type}")
        raise self._invalid(handle, kind, name, status or kind.if_invalid)

    def find(self, handle: int) -> Handled | None:
        """The object, live or lately destroyed."""
        whole = (dead for dead in reversed(self._dead) if dead.handle == handle)
        others = (_rebuilt(each) for each in reversed(self._summaries) if each[0] == handle)
        return self.live.get(handle) or next(whole, None) or next(others, None)

    def _invalid(self, handle: int, kind: type[Handled], name: str, status: Status) -> Failure:
        item = self.find(handle)
        if item is None:
            message = f"{name} is {handle:#x}, which is no live {kind.c_type}"
            return Failure(status, message, rules.HANDLE_INVALID)
        if not isinstance(item, kind):
            message = f"{name} is an {item.c_type} ({item}), expected an {kind.c_type}"
            return Failure(status, message, rules.HANDLE_INVALID, item.history())
        return dead_handle(item, name, status)


def dead_handle(item: Handled, name: str, status: Status) -> Failure:
    assert item.destroyed_by
    role, origin, note = item.destroyed_by
    message = f"{name} is {item}, which {origin.api} {role} {note}".rstrip()
    return Failure(status, message, item.rule_when_dead(), item.history())
