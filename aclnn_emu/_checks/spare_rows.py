"""Rows that an operator leaves unwritten by contract, such as those after the last expert's.

A card cannot size a tensor by data, so correct programs run whole tensors through activations and
quantisers, and never use those rows of the results. Such an operator hands the rows on, unwritten.
"""

from collections import deque

from aclnn_emu._base.arrays import Array
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.operators import OPERATORS
from aclnn_emu._runtime.blocks import Access, PoolChunk

_TENSORS = "tensors with spare rows"  # a key of Block.notes
_REMEMBERED = 256


def chunk_of(access: Access) -> PoolChunk | None:
    """Only while the access's work is the latest to have run."""
    return access.block.chunk_of(access) if access.block.chunk_of else None


def note(tensor: Access) -> None:
    """From now on, whatever is unwritten in it is spare."""
    known = tensor.block.notes.setdefault(_TENSORS, deque(maxlen=_REMEMBERED))
    if (entry := (tensor.start, tensor.end, chunk_of(tensor))) in known:
        known.remove(entry)
    known.append(entry)


def forget(access: Access) -> None:
    """Its bytes have got another use."""
    known = access.block.notes.get(_TENSORS, [])
    for entry in [each for each in known if each[0] < access.end and access.start < each[1]]:
        known.remove(entry)


def are_spare(access: Access, first_unwritten: int) -> bool:
    return any(
        start <= first_unwritten and access.end <= end and chunk is chunk_of(access)
        for start, end, chunk in access.block.notes.get(_TENSORS, ())
    )


def _first_row(elements: Array) -> int:
    return int(elements.argmax()) * len(elements) // elements.size


def handed_on(launch: Launch, unwritten: dict[str, Array]) -> dict[str, Array] | None:
    """By output, the elements that these spoil; None unless all of them lie in the same rows."""
    # A user's body might notice that it is run again.
    if launch.origin.api not in OPERATORS or (spoilt := launch.affected_by(unwritten)) is None:
        return None
    row_counts = {each.shape[:1] for each in (*unwritten.values(), *spoilt.values())}
    if spoilt and (len(row_counts) > 1 or () in row_counts):
        return None
    keeps_rows = all(
        _first_row(each) >= min(map(_first_row, unwritten.values())) for each in spoilt.values()
    )
    return spoilt if keeps_rows else None
