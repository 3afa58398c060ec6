"""One tensor from a list."""

import functools
import math

import numpy as np

from aclnn_emu._base.products import SINCE_A2
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.availability import only_on
from aclnn_emu._ops.old_kit import (
    FLOATS,
    NUMBERS,
    WIDE_UNSIGNED,
    Arguments,
    Array,
    Axis,
    DType,
    InputList,
    Layout,
    NothingToDo,
    Output,
    Shape,
    Value,
    castable,
    invalid,
    normal_axis,
    op,
    plain_format,
    promote,
    refused,
    same_dtype,
    same_shape,
)
from aclnn_emu._ops.shape.moving import (
    ALL_FLOAT8,
    FLOAT4,
    PLAIN,
    as_bits,
    every_member,
    more_on_950,
    require_room,
    resized,
)

_CONCATENATED = more_on_950(PLAIN | {DType.COMPLEX64}, WIDE_UNSIGNED | ALL_FLOAT8 | FLOAT4)
_STACKED = NUMBERS | WIDE_UNSIGNED


def _parts(a: Arguments) -> dict[str, Layout]:
    """A tensor of shape [0] takes no part, whatever the others are."""
    return {f"tensors[{at}]": each for at, each in enumerate(a.tensors) if each.shape != (0,)}


def _dtype_of_parts(a: Arguments, dtype: DType) -> DType:
    kinds = [each.dtype for each in _parts(a).values()]
    if not kinds:
        raise NothingToDo
    return functools.reduce(promote, kinds)


def _check_parts(a: Arguments) -> None:
    parts = _parts(a)
    first_name, first = next(iter(parts.items()))
    if not first.rank:
        raise invalid(f"{first_name} has no dimensions; it needs at least one")
    a.dim = normal_axis("dim", a.dim, first.rank)
    for name, each in parts.items():
        require_dtype(name, each.dtype, _CONCATENATED, a.family)
        if each.format != a.out.format:
            raise invalid(f"{name} has format {each.format_name}, but out has {a.out.format_name}")
        if each.rank != first.rank or resized(each.shape, a.dim) != resized(first.shape, a.dim):
            raise invalid(
                f"{name} is {each} and {first_name} is {first}; only dimension {a.dim} may differ"
            )
    if not any(each.size for each in parts.values()):
        raise NothingToDo
    length = sum(each.shape[a.dim] for each in parts.values())
    is_copy = sum(each.size > 0 for each in parts.values()) == 1
    require_room("out", a.out, resized(first.shape, a.dim, length), refused if is_copy else invalid)


@op(
    "aclnnCat",
    "aclnn_cat.h",
    InputList("tensors", _CONCATENATED),
    Value("dim"),
    Output("out", _CONCATENATED),
    rules=[
        castable("promoted", "out"),
        plain_format("out"),
        _check_parts,
        as_bits("tensors", "out"),
    ],
    promotion=_dtype_of_parts,
    widens=False,
    gaps="4-bit floats",
)
def cat(tensors: list[Array], dim: int, *, into: Array | None = None) -> Array:
    """Joins tensors along one of their dimensions."""
    parts = [each for each in tensors if each.size]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, dim, out=into)


def _check_stack(a: Arguments) -> None:
    if not a.tensors:
        raise invalid("tensors is an empty list; it needs at least one tensor")
    first = a.tensors[0]
    if not first.size:
        raise NothingToDo
    a.shape = (*first.shape[: a.dim], len(a.tensors), *first.shape[a.dim :])
    require_room("out", a.out, a.shape)


@op(
    "aclnnStack",
    "aclnn_stack.h",
    InputList("tensors", _STACKED, ranks=range(9)),
    Axis("dim", of="tensors", extra=1),
    Output("out", _STACKED),
    rules=[
        every_member("tensors", _STACKED),
        castable("promoted", "out"),
        same_shape("tensors"),
        _check_stack,
        as_bits("tensors", "out"),
    ],
    widens=False,
    max_rank=9,
)
def stack(tensors: list[Array], dim: int, *, shape: Shape, into: Array | None = None) -> Array:
    """Joins tensors along a new dimension."""
    layers = [each.reshape(resized(shape, dim, 1)) for each in tensors]
    return np.concatenate(layers, dim, out=into if len(layers) > 1 else None)


def _chunk_size(shape: Shape, chunks: int) -> int:
    return -(-shape[0] // chunks) * math.prod(shape[1:])


def _check_chunks(a: Arguments) -> None:
    if not a.tensors:
        raise NothingToDo
    only_on(SINCE_A2, "it takes no dtype on {family}")(a)
    if a.promoted is DType.FLOAT and a.out.dtype is not DType.FLOAT:
        raise invalid(f"out has dtype {a.out.dtype}; for FLOAT tensors it must be FLOAT")
    if not any(each.size for each in a.tensors):
        raise NothingToDo
    if a.numChunks <= 0:
        raise refused(f"numChunks is {a.numChunks}; it must be positive")
    width = sum(_chunk_size(each.shape, a.numChunks) for each in a.tensors)
    require_room("out", a.out, (a.numChunks, width))


@op(
    "aclnnChunkCat",
    "aclnn_chunk_cat.h",
    InputList("tensors", FLOATS, ranks=range(1, 9)),
    Value("dim", choices=[0]),
    Value("numChunks"),
    Output("out", FLOATS),
    rules=[
        every_member("tensors", FLOATS),
        same_dtype("tensors"),
        plain_format("tensors", "out"),
        _check_chunks,
    ],
    widens=False,
    products=SINCE_A2,
)
def chunk_cat(tensors: list[Array], dim: int, chunks: int) -> Array:
    """Cuts each tensor into chunks, padded with zeros; row i joins every tensor's chunk i."""
    parts = [np.zeros((chunks, _chunk_size(each.shape, chunks)), each.dtype) for each in tensors]
    for part, each in zip(parts, tensors, strict=True):
        part.reshape(-1)[: each.size] = each.reshape(-1)
    return np.concatenate(parts, 1)
