"""The patterns of which every collective is made: moving pieces, and reducing them.

Pieces go in rounds, and no rank gets more than a round ahead, so little is in flight at once.
A large AllReduce, on which training spends most, goes through memory that the ranks share.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base.arrays import Array, Bytes
from aclnn_emu._collectives.meetings import Meeting

_ROUND_BYTES = 3 << 20  # for all ranks together
_SMALL_BYTES = 128 << 10
_SHARED_BYTES = 8 << 20  # for all ranks together
_LARGEST_PIECE = 2 << 20


class Reduction(NamedTuple):
    function: np.ufunc
    dtype: np.dtype[Any]


def slices(data: Bytes, count: int) -> list[Bytes]:
    edges = [data.size * at // count for at in range(count + 1)]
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
    if source.size <= _SMALL_BYTES or meeting.size == 1:
        reduce(meeting, [source] * meeting.size, target, how)
    else:
        _relay(meeting, source.view(how.dtype), target.view(how.dtype), how)


def _relay(meeting: Meeting, source: Array, target: Array, how: Reduction) -> None:
    """Each piece has a shared slot. Its turn goes up the ranks, which add to it, and down again.

    On the way down each rank copies the total, so rank 0 can then fill the slot anew. A rank
    passes over its buffer twice, however many ranks there are, and messages carry only turns.
    """
    rank, size = meeting.rank, meeting.size
    step = min(_SHARED_BYTES // size, _LARGEST_PIECE) // source.itemsize
    slots = meeting.shared_memory(min(size * step, source.size) * source.itemsize).view(how.dtype)
    count = -(-source.size // step)

    def piece_and_slot(whole: Array, number: int) -> tuple[Array, Array]:
        piece = whole[number * step :][:step]
        return piece, slots[number % size * step :][: piece.size]

    lead = size - 1 - rank  # the pieces that can be with higher ranks
    for number in range(count + lead):
        if number < count:
            piece, slot = piece_and_slot(source, number)
            if rank:
                meeting.receive(rank - 1)
                how.function(slot, piece, out=slot)
            else:
                slot[...] = piece
            if lead:
                meeting.send(rank + 1)
        if number >= lead:
            piece, slot = piece_and_slot(target, number - lead)
            if lead:
                meeting.receive(rank + 1, is_witness=True)
            piece[...] = slot
            if rank:
                meeting.send(rank - 1)
