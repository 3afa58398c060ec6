"""Protects a page of a pinned block that a download fills only in part."""

from collections.abc import Sequence

from aclnn_emu._base import shim
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._checks.guards import Guard
from aclnn_emu._runtime import os_threads
from aclnn_emu._runtime.blocks import Block
from aclnn_emu._runtime.pages import NO_ACCESS, PAGE, READ_WRITE

_REMEMBERED_COPIES = 256


class _History:
    def __init__(self) -> None:
        self.reach: dict[int, int] = {}  # the furthest end of the copies from each start
        self.busy_pages: set[int] = set()


class SharedPages:
    """The page's other bytes are the program's, so three things keep it from harm.

    The page is protected only while those bytes look idle. An access to them lifts the protection,
    with no finding. And the shim's hooks make a system call on them fault first, instead of fail.
    """

    def __init__(self) -> None:
        self.protected: set[int] = set()

    def note_copy(self, guard: Guard) -> None:
        reach = self._history(guard.access.block).reach
        if len(reach) <= _REMEMBERED_COPIES:
            reach[guard.start] = max(guard.end, reach.get(guard.start, 0))

    def note_use(self, block: Block, page: int) -> None:
        """The host has touched the page's other bytes during a download, and may well again."""
        self._history(block).busy_pages.add(page)

    def protect(self, block: Block, page: int, guards: Sequence[Guard]) -> bool:
        """`guards` are all that have bytes on the page."""
        is_wanted = page not in self.protected and all(
            each.is_dense_download and each.is_armed and not each.low <= page < each.high
            for each in guards
        )
        if not (guards and is_wanted and self._is_rest_idle(block, page, guards)):
            return False
        is_safe = os_threads.all_take_faults() and shim.claim_faults() and shim.hook_system_calls()
        if is_safe and shim.share_page(page):
            self.protected.add(page)
            return shim.protect_pages(page, PAGE, NO_ACCESS)
        return False

    def lift(self, start: int, end: int) -> None:
        for page in [page for page in self.protected if page < end and start < page + PAGE]:
            shim.protect_pages(page, PAGE, READ_WRITE)
            shim.unshare_page(page)
            self.protected.remove(page)

    def _history(self, block: Block) -> _History:
        history: _History = block.notes.get(self) or block.notes.setdefault(self, _History())
        return history

    def _is_rest_idle(self, block: Block, page: int, guards: Sequence[Guard]) -> bool:
        """It is if it has only the tail of an earlier, longer batch, or a fill."""
        history, rest = self._history(block), Intervals()
        if page in history.busy_pages or len(history.reach) > _REMEMBERED_COPIES:
            return False
        rest.add(page, min(page + PAGE, block.location + block.size))
        for guard in guards:
            rest.remove(guard.start, history.reach[guard.start])
        if any(rest.meets(start, end) for start, end in history.reach.items()):
            return False
        pieces = (shim.read(start, end - start) for start, end in rest.within(page, page + PAGE))
        try:
            return all(piece.count(piece[0]) == len(piece) for piece in pieces)
        except shim.BadAddress:  # the program has protected it itself
            return False
