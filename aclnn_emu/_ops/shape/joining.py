"""One tensor from a list."""

import functools
import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.moving import (
    ALL_FLOAT8,
    FLOAT4,
    PLAIN,
    as_bits,
    more_on_950,
    require_room,
    resized,
)
from aclnn_emu._ops.results import copy_can_scatter, require_conversion
from aclnn_emu._ops.tensor_lists import Tensors, every_member

_CONCATENATED = more_on_950(PLAIN | {DType.COMPLEX64}, kit.WIDE_UNSIGNED | ALL_FLOAT8 | FLOAT4)
_STACKED = kit.NUMBERS | kit.WIDE_UNSIGNED
_JOINED_AT_ONCE = 32
_JOINED_IN_BLOCKS = 1536
_BLOCK_BYTES = 32


def _parts(tensors: Tensors) -> list[TensorInfo]:
    """A tensor of shape [0] takes no part, whatever the others are."""
    return [each for each in tensors if each.shape != (0,)]


def _dtype_of_parts(tensors: Tensors) -> DType:
    if not (parts := _parts(tensors)):
        raise kit.NothingToDo
    dtype = functools.reduce(kit.promote, (each.dtype for each in parts))
    if dtype is DType.COMPLEX128:
        raise invalid("the dtypes of tensors combine to COMPLEX128, which a card cannot join")
    return dtype


def _joined_axis(tensors: Tensors, dim: int, out: TensorInfo, chip: kit.Chip) -> int:
    first, *_ = parts = _parts(tensors)
    if not first.rank:
        raise invalid(f"{first.name} has no dimensions; it needs at least one")
    dim = kit.normal_axis("dim", dim, first.rank)
    for each in parts:
        name = each.name
        kit.require_dtype(name, each.dtype, _CONCATENATED, chip.family)
        if each.format != out.format:
            raise invalid(f"{name} has format {each.format_name}, but out has {out.format_name}")
        if each.rank != first.rank or resized(each.shape, dim) != resized(first.shape, dim):
            raise invalid(
                f"{name} is {each} and {first.name} is {first}; only dimension {dim} may differ"
            )
    if not (count := sum(each.size > 0 for each in parts)):
        raise kit.NothingToDo
    shape = resized(first.shape, dim, sum(each.shape[dim] for each in parts))
    kit.require_result_shape(out, shape, kit.refused if count == 1 else invalid)
    return dim


def _joined_dtype(
    tensors: Tensors, dim: int, out: TensorInfo, promoted: DType, chip: kit.Chip
) -> DType:
    """If only one tensor has elements, aclnn_cat.cpp converts it straight to out."""
    parts = [each for each in tensors if each.size]
    dtype = parts[0].dtype if len(parts) == 1 else promoted
    for each in parts:
        require_conversion(each.name, each.dtype, dtype, chip)
        if promoted in FLOAT4 and math.prod(each.shape[dim:]) % 2:  # concat_tiling_arch35.cpp
            raise kit.refused(
                f"{each.name} is {each}; it needs whole bytes from dimension {dim} on"
            )
    require_conversion("out", dtype, out.dtype, chip)
    return dtype


def _rows_stay_in_blocks(tensors: Tensors, dim: int, promoted: DType, chip: kit.Chip) -> None:
    """aclnn_cat.cpp picks its kernel for long lists by the first dtype, before it converts."""
    parts = [each for each in tensors if each.size]
    old = parts[0].dtype
    is_long = _JOINED_AT_ONCE < len(parts) <= _JOINED_IN_BLOCKS
    if chip.has_buffer_kernels and is_long and not dim and old is not promoted:
        before, after = (
            all(each.shape[-1] * dtype.itemsize % _BLOCK_BYTES == 0 for each in parts)
            for dtype in (old, promoted)
        )
        if before and not after:
            raise kit.refused(
                f"tensors has rows of whole {_BLOCK_BYTES}-byte blocks in {old}, but not in "
                f"{promoted}; then {chip.family} takes at most {_JOINED_AT_ONCE} tensors"
            )


@op(
    "aclnnCat",
    "aclnn_cat.h",
    kit.InputList("tensors", _CONCATENATED, coded=True),
    kit.Value("dim"),
    Output("out", _CONCATENATED, coded=True),
    checks=[
        kit.castable("promoted", "out"),
        kit.plain_format("out"),
        kit.provide("dim", _joined_axis),
        kit.provide("promoted", _joined_dtype),
        _rows_stay_in_blocks,
        copy_can_scatter,
        as_bits("tensors", "out"),
    ],
    promotion=_dtype_of_parts,
    widens=False,
    gaps="4-bit tensors that are not contiguous",
    copies="tensors",
)
def cat(tensors: list[Array], dim: int, into: Array | None) -> Array:
    """Joins tensors along one of their dimensions."""
    parts = [each for each in tensors if each.size]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, dim, out=into)


def _stacked(tensors: Tensors, dim: int, out: TensorInfo) -> Shape:
    if not tensors:
        raise invalid("tensors is an empty list; it needs at least one tensor")
    first = tensors[0]
    kit.stop_if_empty(first)
    shape = (*first.shape[:dim], len(tensors), *first.shape[dim:])
    require_room(out, shape)
    return shape


def _stacks_can_be_joined(tensors: Tensors, promoted: DType, chip: kit.Chip) -> None:
    """aclnn_stack.cpp joins several stacks by a kernel that lacks a dtype: concat_d_def.cpp."""
    is_long = len(tensors) > _JOINED_AT_ONCE
    if is_long and chip.has_register_kernels and promoted is DType.COMPLEX128:
        given = f"tensors has {len(tensors)} tensors"
        raise kit.refused(f"{given}; in COMPLEX128 the 950 takes at most {_JOINED_AT_ONCE}")


@op(
    "aclnnStack",
    "aclnn_stack.h",
    kit.InputList("tensors", _STACKED, ranks=range(9)),
    kit.Axis("dim", of="tensors", extra=1),
    Output("out", _STACKED),
    checks=[
        every_member("tensors", _STACKED),
        kit.castable("promoted", "out"),
        kit.same_shape("tensors"),
        kit.provide("shape", _stacked),
        _stacks_can_be_joined,
        as_bits("tensors", "out"),
    ],
    widens=False,
    max_rank=9,
    if_null=kit.Status.INNER_NULLPTR,
    copies="tensors",
)
def stack(tensors: list[Array], dim: int, shape: Shape, into: Array | None = None) -> Array:
    """Joins tensors along a new dimension."""
    layers = [each.reshape(resized(shape, dim, 1)) for each in tensors]
    return np.concatenate(layers, dim, out=into if len(layers) > 1 else None)


def _chunk_size(shape: Shape, chunks: int) -> int:
    return -(-shape[0] // chunks) * math.prod(shape[1:])


def _check_chunks(
    tensors: Tensors, chunks: int, out: TensorInfo, promoted: DType, chip: kit.Chip
) -> None:
    if not tensors:
        raise kit.NothingToDo
    kit.only_on(kit.SINCE_A2, "it takes no dtype on {family}")(chip)
    if promoted is DType.FLOAT and out.dtype is not DType.FLOAT:
        raise invalid(f"out has dtype {out.dtype}; for FLOAT tensors it must be FLOAT")
    if not any(each.size for each in tensors):
        raise kit.NothingToDo
    if chunks <= 0:
        raise kit.refused(f"numChunks is {chunks}; it must be positive")
    width = sum(_chunk_size(each.shape, chunks) for each in tensors)
    require_room(out, (chunks, width))


@op(
    "aclnnChunkCat",
    "aclnn_chunk_cat.h",
    kit.InputList("tensors", kit.FLOATS, ranks=range(1, 9)),
    kit.Value("dim", choices=[0]),
    kit.Value("numChunks", alias="chunks"),
    Output("out", kit.FLOATS),
    checks=[
        every_member("tensors", kit.FLOATS),
        kit.same_dtype("tensors"),
        kit.plain_format("tensors", "out"),
        _check_chunks,
    ],
    widens=False,
    products=kit.SINCE_A2,
    copies="tensors",
)
def chunk_cat(tensors: list[Array], chunks: int) -> Array:
    """Cuts each tensor into chunks, padded with zeros; row i joins every tensor's chunk i."""
    parts = [np.zeros((chunks, _chunk_size(each.shape, chunks)), each.dtype) for each in tensors]
    for part, each in zip(parts, tensors, strict=True):
        part.reshape(-1)[: each.size] = each.reshape(-1)
    return np.concatenate(parts, 1)
