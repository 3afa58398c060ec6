"""Handles are numbers that are never reused, so a stale or foreign one can always be named."""

from collections import deque
from collections.abc import Callable
from typing import ClassVar, TypeVar

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.rules import Rule
from aclnn_emu._base.status import Status

_REMEMBERED_DEAD = 4096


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
_Listeners = list[Callable[[Handled], None]]
shim.describe_handles(Handled, Origin, Party)


class HandleTable(shim.Handles):
    """The live objects by their handles, and the latest dead ones, so that misuse can be named.

    An object is in `live` exactly while its `destroyed_by` is None. Of a short-lived one only a
    summary is kept afterwards: thousands of whole descriptors would crowd the CPU's cache.
    """

    __slots__ = ("_dead",)

    def __init__(self, made: _Listeners, destroyed: _Listeners) -> None:
        self._dead: deque[Handled] = deque(maxlen=_REMEMBERED_DEAD)
        super().__init__(made, destroyed, self._dead)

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
        return self.live.get(handle) or next(whole, None) or self._rebuilt(handle)

    def _rebuilt(self, handle: int) -> Handled | None:
        if (summary := self.summary_of(handle)) is None:
            return None
        number, kind, maker, made_at, role, ender, ended_at, note = summary
        item = kind.__new__(kind)
        item.handle, item.number, item.created_by = handle, number, Origin(maker, made_at)
        item.destroyed_by = Party(role, Origin(ender, ended_at), note)
        return item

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
