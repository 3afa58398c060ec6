"""How dtypes and shapes combine."""

import itertools

from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._nn.layout import Layout, Shape
from aclnn_emu._nn.parameters import invalid

_WIDE_UNSIGNED = dtypes("UINT16 UINT32 UINT64")
_COMPLEX_OF = {
    DType.FLOAT16: DType.COMPLEX32,
    DType.BF16: DType.COMPLEX64,
    DType.FLOAT: DType.COMPLEX64,
    DType.DOUBLE: DType.COMPLEX128,
}


def promote(a: DType, b: DType) -> DType:
    """The vendor's PromoteType; UNDEFINED where it has no answer."""
    if a is b:
        return a
    if max(a, b) >= DType.HIFLOAT8:
        return DType.FLOAT
    if a in _WIDE_UNSIGNED and b in (DType.COMPLEX64, DType.COMPLEX128):
        return DType.COMPLEX128 if a is DType.UINT64 else b
    if {a, b} & _WIDE_UNSIGNED or Category.OTHER in (a.category, b.category):
        return DType.UNDEFINED
    lower, higher = sorted((a, b), key=lambda dtype: (dtype.category, dtype.bits))
    if (lower.category, higher.category) == (Category.FLOATING, Category.COMPLEX):
        return promote(_COMPLEX_OF[lower], higher)
    if (lower.category, lower.bits) == (higher.category, higher.bits):
        return DType.INT16 if lower.category is Category.INTEGER else DType.FLOAT
    return higher


def promote_with_scalar(tensor: DType, scalar: DType) -> DType:
    """A scalar matters only if it is of a higher category, and then as that one's usual type."""
    if scalar.category <= tensor.category:
        return tensor
    if scalar.category is Category.COMPLEX:
        return DType.COMPLEX128 if tensor is DType.DOUBLE else DType.COMPLEX64
    return promote(tensor, DType.FLOAT if scalar.category is Category.FLOATING else scalar)


def can_cast(source: DType, target: DType) -> bool:
    """Narrowing is allowed; moving to a lower category is not."""
    return source.category <= target.category


def require_cast(source: DType, name: str, target: DType) -> None:
    if not can_cast(source, target):
        raise invalid(f"{name} has dtype {target}, to which the result's {source} cannot be cast")


def broadcast(*shapes: Shape) -> Shape | None:
    sizes = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        longer = [size for size in column if size != 1] or [1]
        if longer.count(longer[0]) < len(longer):
            return None
        sizes.append(longer[0])
    return tuple(reversed(sizes))


def require_named_shape(name: str, layout: Layout, expected: Shape) -> None:
    if layout.shape != expected:
        raise invalid(f"{name} has shape {list(layout.shape)}; it must be {list(expected)}")


def reduced(shape: Shape, axes: Shape, keep: bool) -> Shape:
    """The shape that a reduction leaves."""
    return tuple(
        1 if at in axes else size for at, size in enumerate(shape) if keep or at not in axes
    )


def normal_axis(name: str, axis: int, rank: int) -> int:
    """A tensor without dimensions counts as having one."""
    rank = max(rank, 1)
    if not -rank <= axis < rank:
        raise invalid(f"{name} is {axis}; allowed: {-rank} to {rank - 1}")
    return axis % rank
