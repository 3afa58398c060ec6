"""Constants, and operators that only move data or describe it."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.findings import unsupported
from aclnn_emu._graph.forms.chains import filled_like
from aclnn_emu._graph.lowering import Lowering, broadcast_shape
from aclnn_emu._graph.signatures import direct, form
from aclnn_emu._graph.values import Value, checked_shape, constant
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.parameters import invalid
from aclnn_emu._nn.promotion import normal_axis
from aclnn_emu._ops.moving import resized


def _axes(axes: Iterable[int], rank: int) -> list[int]:
    return [normal_axis("an axis", each, rank) for each in axes]


def _reshape(g: Lowering, x: Value, shape: Value, axis: int, count: int) -> Value:
    """A size of 0 keeps the input's, and one of -1 takes what is left."""
    if (axis, count) != (0, -1):
        raise unsupported("a Reshape of only some axes")
    given = shape.integers("shape")
    keeps = dict(enumerate(x.shape)) if x.array.size else {}
    sizes = [size or keeps.get(at, 0) for at, size in enumerate(given)]
    if sizes.count(-1) == 1 and (known := -math.prod(sizes)):
        sizes[sizes.index(-1)] = x.array.size // known
    if math.prod(checked_shape(tuple(sizes))) != x.array.size:
        raise invalid(f"x is {x}, which cannot take the shape {list(given)}")
    return x.reshaped(tuple(sizes))


def _squeeze(g: Lowering, x: Value, axes: Shape) -> Value:
    gone = _axes(axes, x.rank) or [at for at, size in enumerate(x.shape) if size == 1]
    if any(x.shape[at] != 1 for at in gone if x.rank):
        raise invalid(f"x is {x}; the axes {list(axes)} must have size 1")
    return x.reshaped(tuple(size for at, size in enumerate(x.shape) if at not in gone))


def _unsqueeze(g: Lowering, x: Value, axes: Shape) -> Value:
    rank = x.rank + len(axes)
    added, sizes = set(_axes(axes, rank)), iter(x.shape)
    if len(added) < len(axes):
        raise invalid(f"the axes {list(axes)} name a dimension twice")
    return x.reshaped(tuple(1 if at in added else next(sizes) for at in range(rank)))


def _permute(g: Lowering, x: Value, order: Shape) -> Any:
    """The axes that are left out follow in their order."""
    if not x.rank:
        return x
    first = _axes(order, x.rank)
    axes = (*first, *(at for at in range(x.rank) if at not in first))
    return g.Permute(x, axes, shape=tuple(x.shape[at] for at in axes))


def _broadcast_to(g: Lowering, x: Value, shape: Value) -> Any:
    sizes = shape.integers("shape")
    return g.Expand(x, sizes, shape=sizes)


def _expand(g: Lowering, x: Value, shape: Value) -> Any:
    sizes = tuple(1 if size == -1 else size for size in shape.integers("shape"))
    both = broadcast_shape([x, g.empty(sizes, x.dtype)])
    return g.Expand(x, both, shape=both)


def _tile(g: Lowering, x: Value, multiples: Value) -> Any:
    counts = multiples.integers("multiples")
    counts = (1,) * (x.rank - len(counts)) + counts
    sizes = (1,) * (len(counts) - x.rank) + x.shape
    return g.Repeat(x, counts, shape=tuple(a * b for a, b in zip(sizes, counts, strict=True)))


def _concat(g: Lowering, tensors: list[Value], axis: int, _: int = 0) -> Any:
    (axis,) = _axes([axis], tensors[0].rank)
    length = sum(each.shape[axis] for each in tensors if axis < each.rank)
    return g.Cat(tensors, axis, shape=resized(tensors[0].shape, axis, length))


def _pack(g: Lowering, tensors: list[Value], axis: int, _: int) -> Any:
    return _concat(g, [_unsqueeze(g, each, (axis,)) for each in tensors], axis)


def _split(g: Lowering, x: Value, axis: int, count: int) -> list[Value]:
    (axis,) = _axes([axis], x.rank)
    if count != g.output_count or not (count and x.rank) or x.shape[axis] % count:
        problem = f"{count} equal parts along axis {axis}, for {g.output_count} outputs"
        raise invalid(f"x is {x}, which cannot be split into {problem}")
    return [Value(part.copy(), x.dtype) for part in np.split(x.array, count, axis)]


def _unpack(g: Lowering, x: Value, count: int, axis: int) -> list[Value]:
    return [_squeeze(g, each, (axis,)) for each in _split(g, x, axis, count)]


def _gather(g: Lowering, x: Value, indices: Value, axis: Value, batches: int, *_: bool) -> Any:
    if batches:
        raise unsupported("a GatherV2 with batch_dims")
    (at,) = _axes([axis.integer("axis")], x.rank)
    return g.GatherV2(x, at, indices, shape=resized(x.shape, at, *indices.shape), dtype=x.dtype)


def _fill(g: Lowering, sizes: Value, value: Value) -> Any:
    return g.InplaceFillScalar(value, shape=sizes.integers("dims"))


def _spaced(g: Lowering, start: Value, stop: Value, count: Value) -> Any:
    steps = count.integer("num")
    return g.Linspace(start, stop, steps, shape=(steps,), dtype=start.dtype)


def _shape(g: Lowering, x: Value, code: int) -> Value:
    return g.cast(constant(x.shape, DType.INT64), dtype_of(code))


form("Const Constant", ">y value:Tensor", "", lambda g, tensor: tensor.value())
form("Identity", "x >y", "", lambda g, x: x)
form("IdentityN", "x* >y*", "", lambda g, tensors: tensors)
form("Shape", "x >y dtype=3", "", _shape)
form("ShapeN", "x* >y* dtype=3", "", lambda g, xs, code: [_shape(g, x, code) for x in xs])
form("Rank", "x >y", "", lambda g, x: constant(x.rank, DType.INT32))
form("Reshape", "x shape >y axis=0 num_axes=-1", "", _reshape)
form("Squeeze SqueezeV2", "x >y axis=[]", "", _squeeze)
form(
    "SqueezeV3",
    "x axes? >y",
    "",
    lambda g, x, at: _squeeze(g, x, at.integers("axes") if at else ()),
)
form("Unsqueeze", "x >y axes=[]", "", _unsqueeze)
form("UnsqueezeV2", "x >y axis=[]", "", _unsqueeze)
form("UnsqueezeV3", "x axes >y", "", lambda g, x, axes: _unsqueeze(g, x, axes.integers("axes")))
form("Permute", "x >y order=[0]", "Permute", _permute)
form("Transpose", "x perm >y", "Permute", lambda g, x, perm: _permute(g, x, perm.integers("perm")))
form("BroadcastTo", "x shape >y", "Expand", _broadcast_to)
form("Expand", "x shape >y", "Expand", _expand)
form("Tile", "x multiples >y", "Repeat", _tile)
form("ConcatD", "x* >y concat_dim:Int N=1", "Cat", _concat)
form(
    "Concat",
    "concat_dim x* >y N=1",
    "Cat",
    lambda g, at, xs, _: _concat(g, xs, at.integer("concat_dim")),
)
form(
    "ConcatV2",
    "x* concat_dim >y N=1",
    "Cat",
    lambda g, xs, at, _: _concat(g, xs, at.integer("concat_dim")),
)
form("Pack", "x* >y axis=0 N=1", "Stack", _pack)
form("SplitD", "x >y* split_dim:Int num_split:Int", "SplitTensor", _split)
form(
    "Split",
    "split_dim x >y* num_split:Int",
    "SplitTensor",
    lambda g, axis, x, count: _split(g, x, axis.integer("split_dim"), count),
)
form("Unpack", "x >y* num:Int axis=0", "", _unpack)
form("ReverseV2", "x axis >y", "Flip", lambda g, x, axes: g.Flip(x, axes.integers("axis")))
form(
    "GatherV2",
    "x indices axis >y batch_dims=0 is_preprocessed=False negative_index_support=False",
    "GatherV2",
    _gather,
)
form("Fill", "dims value >y", "InplaceFillScalar", _fill)
form("LinSpace", "start stop num >output", "Linspace", _spaced)
form("Fills", "x >y value:Float", "InplaceFillScalar", filled_like)
form("ZerosLike", "x >y", "InplaceZero", lambda g, x: filled_like(g, x, 0))
form("OnesLike", "x >y", "InplaceOne", lambda g, x: filled_like(g, x, 1))
direct("Tril", "x >y diagonal=0", "Tril")
direct("Triu", "x >y diagonal=0", "Triu")
direct("Roll", "x >y shifts:ListInt dims=[]", "Roll")
