"""Handles are numbers that are never reused, so a stale or foreign one can always be named."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import ClassVar, TypeVar

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Origin, Party, Stack
from aclnn_emu._base.rules import Rule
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


# The handle, the type and the number; the function and the stack that made it; and its end.
_Epitaph = tuple[int, type[Handled], int, str, Stack, str, str, Stack, str]


def _remains(epitaph: _Epitaph) -> Handled:
    handle, kind, number, maker, made_at, role, ender, ended_at, note = epitaph
    item = kind.__new__(kind)
    item.handle, item.number, item.created_by = handle, number, Origin(maker, made_at)
    item.destroyed_by = Party(role, Origin(ender, ended_at), note)
    return item


class HandleTable:
    """Thousands of dead descriptors, kept whole, would push the live ones out of the cache."""

    _keeps_the_dead_whole = False

    def __init__(self) -> None:
        self.live: dict[int, Handled] = {}
        self._dead: deque[Handled] = deque(maxlen=_REMEMBERED_DEAD)
        self._epitaphs: deque[_Epitaph] = deque(maxlen=_REMEMBERED_DEAD)
        self._numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def add(self, item: H, origin: Origin) -> H:
        item.handle = handle = next(_handles)
        item.number = next(self._numbers[item.kind])
        item.created_by = origin
        item.destroyed_by = None
        self.live[handle] = item
        return item

    def remove(
        self, item: Handled, origin: Origin, role: str = "destroyed", note: str = ""
    ) -> None:
        item.destroyed_by = tuple.__new__(Party, (role, origin, note))  # a third of Party()'s cost
        del self.live[item.handle]
        if item.is_short_lived and not self._keeps_the_dead_whole:
            made = item.created_by
            self._epitaphs.append(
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
        others = (_remains(each) for each in reversed(self._epitaphs) if each[0] == handle)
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
