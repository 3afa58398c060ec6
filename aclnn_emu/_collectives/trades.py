"""The two patterns of which every collective is made: moving pieces, and reducing them.

Both go in rounds, and no rank gets more than a round ahead, so little is in flight at once.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._collectives.meetings import Meeting
from aclnn_emu._runtime.blocks import Bytes

_ROUND_BYTES = 3 << 20  # for all ranks together
_SMALL_BYTES = 16 << 10


class Reduction(NamedTuple):
    function: np.ufunc
    dtype: np.dtype[Any]


def slices(data: Bytes, count: int, unit: int = 1) -> list[Bytes]:
    """As equal as whole units allow."""
    edges = [data.size // unit * at // count * unit for at in range(count + 1)]
    return [data[start:end] for start, end in pairwise(edges)]


def _rounds(
    meeting: Meeting, outgoing: Sequence[Bytes], sizes: Sequence[int]
) -> Iterator[tuple[slice, dict[int, Bytes]]]:
    """Yields each round's window and, by sender, its pieces. `sizes` are of all that comes."""
    lengths = {rank: max(outgoing[rank].size, sizes[rank]) for rank in range(meeting.size)}
    step = _ROUND_BYTES >> (meeting.size - 1).bit_length()
    for start in range(0, max(lengths.values()), step):
        window = slice(start, start + step)
        peers = [rank for rank in meeting.peers if lengths[rank] > start]
        for rank in peers:
            meeting.send(rank, outgoing[rank][window])
        pieces = {rank: meeting.receive(rank) for rank in peers}
        pieces[meeting.rank] = outgoing[meeting.rank][window]
        yield window, pieces
        pieces.clear()  # or they would stay through the next round


def move(meeting: Meeting, outgoing: Sequence[Bytes], incoming: Sequence[Bytes]) -> None:
    """Both go by rank."""
    for window, pieces in _rounds(meeting, outgoing, [each.size for each in incoming]):
        for rank, piece in pieces.items():
            incoming[rank][window] = piece


def reduce(meeting: Meeting, outgoing: Sequence[Bytes], target: Bytes, how: Reduction) -> None:
    """In the order of the ranks, rounding each step, so that every run gives the same bytes."""
    for window, pieces in _rounds(meeting, outgoing, [target.size] * meeting.size):
        if not (out := target[window].view(how.dtype)).size:
            continue
        total, *others = (pieces[rank].view(how.dtype) for rank in range(meeting.size))
        partial = np.empty_like(out)
        for other in others[:-1]:
            total = how.function(total, other, out=partial)
        if others:
            how.function(total, others[-1], out=out)  # last, as `out` may be this rank's piece
        else:
            out[...] = total


def all_reduce(meeting: Meeting, source: Bytes, target: Bytes, how: Reduction) -> None:
    """Each rank reduces a slice, so that the work grows only as the data does."""
    if source.size <= _SMALL_BYTES:
        reduce(meeting, [source] * meeting.size, target, how)
        return
    sources, targets = (slices(each, meeting.size, how.dtype.itemsize) for each in (source, target))
    reduce(meeting, sources, targets[meeting.rank], how)
    move(meeting, [targets[meeting.rank]] * meeting.size, targets)
