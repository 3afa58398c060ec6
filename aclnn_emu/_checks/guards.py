"""The watch over the host bytes of one asynchronous copy."""

from collections.abc import Hashable

import numpy as np

from aclnn_emu._base import shim
from aclnn_emu._runtime.blocks import WRITE, Access, BlockKind, address_of, round_up
from aclnn_emu._runtime.pages import NO_ACCESS, PAGE, READ_ONLY
from aclnn_emu._runtime.timeline import Timeline


def pages_around(start: int, end: int) -> range:
    """The addresses of the pages that have any of these bytes."""
    return range(start - start % PAGE, round_up(end, PAGE), PAGE)


class Guard:
    """Lasts from the time that the copy could be running until the host has waited for it.

    Whole pages, from `low` to `high`, are protected. The other bytes, in `rows`, are compared with
    a snapshot. All positions are host addresses, since a registered block need not start a page.
    """

    def __init__(self, key: Hashable, stream: Timeline, access: Access) -> None:
        self.key = key
        self.stream = stream
        self.access = access
        self.protection = NO_ACCESS if access.mode & WRITE else READ_ONLY
        self.position = 0  # on its stream
        self.since = 0  # the host's position when the snapshot was last known to hold
        self.is_armed = True
        self.snapshot: list[bytes | None] = []
        block, pattern = access.block, access.pattern
        self.start, self.end = start, end = [
            block.location + at for at in (access.start, access.end)
        ]
        owns_tail = block.kind is BlockKind.PINNED and access.end >= block.size
        low, high = round_up(start, PAGE), round_up(end, PAGE) if owns_tail else end - end % PAGE
        self.low, self.high = (low, high) if low < high and not pattern.axes else (0, 0)
        # Each is a start, a width, a height and a pitch.
        if pattern.axes:
            self.rows = [(start, pattern.run, *pattern.axes[0])]
        else:
            ends = ((start, low), (high, end)) if self.high else ((start, end),)
            self.rows = [(at, to - at, 1, 0) for at, to in ends if at < to]

    @property
    def is_dense_download(self) -> bool:
        return self.protection == NO_ACCESS and not self.access.pattern.axes

    def take_snapshot(self) -> None:
        self.snapshot = [_read(*rows) for rows in self.rows]

    def first_change(self) -> int | None:
        for rows, old in zip(self.rows, self.snapshot, strict=False):
            if old is not None and (new := _read(*rows)) is not None and old != new:
                start, width, _, pitch = rows
                at = int((np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8)).argmax())
                return start + at // width * pitch + at % width
        return None


def _read(start: int, width: int, height: int, pitch: int) -> bytes | None:
    copy = np.empty(width * height, np.uint8)
    try:
        shim.copy_rows(address_of(copy), start, width, height, width, pitch)
    except shim.BadAddress:
        return None  # these bytes are protected, so a change would have been caught
    return copy.tobytes()
