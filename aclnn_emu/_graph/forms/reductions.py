"""Reductions, scans and orderings."""

import math
from collections.abc import Iterable
from typing import Any

from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.findings import unsupported
from aclnn_emu._graph.forms.chains import rounding_once
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import FORMS, Lower, form
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.layout import Shape
from aclnn_emu._nn.promotion import normal_axis, reduced
from aclnn_emu._ops.moving import resized


def _normal(x: Value, axes: Iterable[int]) -> Shape:
    return tuple(sorted({normal_axis("an axis", each, x.rank) for each in axes}))


def _reduce(g: Lowering, operator: str, x: Value, axes: Shape, keeps: bool, *more: object) -> Any:
    """No axes mean all."""
    axes = _normal(x, axes or range(x.rank))
    return getattr(g, operator)(x, axes, keeps, *more, shape=reduced(x.shape, axes, keeps))


def _sum(g: Lowering, x: Value, axes: Shape, keeps: bool) -> Any:
    return _reduce(g, "ReduceSum", x, axes, keeps, x.dtype)


def _product(g: Lowering, x: Value, axes: Shape, keeps: bool) -> Any:
    for axis in reversed(_normal(x, axes or range(x.rank))):
        x = g.ProdDim(x, axis, keeps, x.dtype, shape=reduced(x.shape, (axis,), keeps))
    return x


def _plain(operator: str) -> Lower:
    return lambda g, x, axes, keeps: _reduce(g, operator, x, axes, keeps)


def _with_axes_as_input(reduction: Lower) -> Lower:
    def lower(g: Lowering, x: Value, axes: Value, keeps: bool, skips_if_none: bool = True) -> Any:
        listed = axes.integers("axes")
        return x if skips_if_none and not listed else reduction(g, x, listed, keeps)

    return lower


_REDUCE = "x axes >y keep_dims=False"
_SKIPPING = f"{_REDUCE} noop_with_empty_axes=True"
_BY_AXES: dict[str, tuple[str, str, Lower]] = {
    "ReduceSum": (_SKIPPING, "ReduceSum", _sum),
    "ReduceMean": (_SKIPPING, "Mean", lambda g, x, *how: _reduce(g, "Mean", x, *how, x.dtype)),
    "ReduceProd": (_SKIPPING, "ProdDim", rounding_once(_product)),
    "ReduceMax": (_SKIPPING, "Amax", _plain("Amax")),
    "ReduceMin": (_SKIPPING, "Amin", _plain("Amin")),
    "ReduceAll": (_REDUCE, "All", _plain("All")),
    "ReduceAny": (_REDUCE, "Any", _plain("Any")),
    "ReduceLogSumExp": (f"{_REDUCE} noop_with_empty_axes=False", "LogSumExp", _plain("LogSumExp")),
    "EuclideanNorm": (
        _REDUCE,
        "Norm",
        rounding_once(lambda g, x, *how: g.Sqrt(_sum(g, g.Mul(x, x), *how)), integers_too=True),
    ),
}
for _type, (_signature, _operator, _reduction) in _BY_AXES.items():
    form(_type, _signature, _operator, _with_axes_as_input(_reduction))


def _mean_as(g: Lowering, x: Value, axes: Value, keeps: bool, skips: bool, dtype: DType) -> Any:
    x = x if dtype is DType.UNDEFINED else g.cast(x, dtype)
    return FORMS["ReduceMean"].lower(g, x, axes, keeps, skips)


def _spread_about(g: Lowering, x: Value, mean: Value, axes: Shape, *flags: Any) -> Any:
    is_std, is_unbiased, keeps, correction = flags
    count = math.prod(x.shape[axis] for axis in _normal(x, axes or range(x.rank)) if x.rank)
    freedom = count - correction * is_unbiased
    variance = g.Divs(
        _square_sum(g, g.Sub(x, mean, 1), axes, keeps), freedom if freedom > 0 else math.nan
    )
    return g.Sqrt(variance) if is_std else variance


def _square_sum(
    g: Lowering, x: Value, axes: Shape = (), keeps: bool = False, skips: bool = False
) -> Any:
    squares = g.Mul(x, x)
    return squares if skips and not axes else _sum(g, squares, axes, keeps)


def _moments(operator: str) -> Lower:
    def lower(g: Lowering, x: Value, axes: Shape, correction: int, keeps: bool, _: bool) -> Any:
        axes = _normal(x, axes or range(x.rank))
        outputs = [(reduced(x.shape, axes, keeps), x.dtype)] * 2
        return getattr(g, operator)(x, axes, correction, keeps, outputs=outputs)

    return lower


_MOMENTS = "dim=[] correction=1 keepdim=False is_mean_out=True"
form("ReduceVar", f"x >var >mean {_MOMENTS}", "VarMean", _moments("VarMean"))
form("ReduceStdV2", f"x >std >mean {_MOMENTS}", "StdMeanCorrection", _moments("StdMeanCorrection"))
form("ReduceMeanWithCast", f"{_SKIPPING} dtype=DT_UNDEFINED", "MeanV2", _mean_as)
form(
    "ReduceStdV2Update",
    "x mean >output_var dim:ListInt if_std=False unbiased=True keepdim=False correction=1",
    "VarCorrection",
    rounding_once(_spread_about),
)
form(
    "SquareSumV1",
    "x >y axis:ListInt keep_dims=False noop_with_empty_axes=False",
    "",
    rounding_once(_square_sum),
)
form(
    "SquareSumAll",
    "x1 x2 >y1 >y2",
    "",
    lambda g, *xs: [rounding_once(_square_sum)(g, x) for x in xs],
)
form("L2Loss", "x >y", "", rounding_once(lambda g, x: g.Muls(_square_sum(g, x), 0.5)))
form("Trace", "x >y", "Trace", lambda g, x: g.Trace(x, shape=()))
form("Slogdet", "self >signOut >logOut", "Slogdet", lambda g, x: g.Slogdet(x, shape=x.shape[:-2]))
form("Dot", "input_x input_y >output", "Dot", lambda g, x, y: g.Dot(x, y, shape=()))


def _extreme(operator: str) -> Lower:
    def lower(g: Lowering, x: Value, axis: int, keeps: bool, dtype: DType) -> list[Value]:
        shape = reduced(x.shape, _normal(x, [axis]), keeps)
        outputs = [(shape, x.dtype), (shape, DType.INT64)]
        values, indices = getattr(g, operator)(x, axis, keeps, outputs=outputs)
        return [g.cast(indices, dtype), values]

    return lower


def _position(operator: str) -> Lower:
    both = _extreme(operator)
    return lambda g, x, axis, dtype: both(g, x, axis.integer("dimension"), False, dtype)[0]


_WITH_VALUE = "x >indice >values dimension:Int keep_dims=False indice_dtype=DT_INT32"
form("ArgMaxWithValue", _WITH_VALUE, "MaxDim", _extreme("MaxDim"))
form("ArgMinWithValue", _WITH_VALUE, "MinDim", _extreme("MinDim"))
form("ArgMaxV2", "x dimension >y dtype=DT_INT64", "ArgMax", _position("MaxDim"))
form("ArgMin", "x dimension >y dtype=DT_INT64", "ArgMin", _position("MinDim"))


def _cumsum(g: Lowering, x: Value, axis: Value, exclusive: bool, reverse: bool) -> Any:
    return g.CumsumV2(x, axis.integer("axis"), exclusive, reverse)


def _cumprod(g: Lowering, x: Value, axis: Value, exclusive: bool, reverse: bool) -> Any:
    if exclusive or reverse:
        raise unsupported("an exclusive or reversed Cumprod")
    return g.Cumprod(x, axis.integer("axis"), x.dtype)


def _top(g: Lowering, x: Value, k: Value, sort: bool, axis: int, largest: bool, code: int) -> Any:
    count, (axis,) = k.integer("k"), _normal(x, [axis])
    shape = resized(x.shape, axis, count)
    outputs = [(shape, x.dtype), (shape, DType.INT64)]
    values, indices = g.Topk(x, count, axis, largest, sort, outputs=outputs)
    return [values, g.cast(indices, dtype_of(code))]


def _sort(g: Lowering, x: Value, axis: int, descending: bool, stable: bool, dtype: DType) -> Any:
    outputs = [(x.shape, x.dtype), (x.shape, DType.INT64)]
    values, indices = g.Sort(x, stable, axis, descending, outputs=outputs)
    return [values, g.cast(indices, dtype)]


form("Cumsum", "x axis >y exclusive=False reverse=False", "CumsumV2", _cumsum)
form("Cumprod", "x axis >y exclusive=False reverse=False", "Cumprod", _cumprod)
form("Sort", "x >y1 >y2 axis=-1 descending=False stable=False y2_dtype=DT_INT32", "Sort", _sort)
form("TopKV2", "x k >values >indices sorted=True dim=-1 largest=True indices_dtype=3", "Topk", _top)
form(
    "TopK",
    "x k >values >indices sorted=True largest=True dim=-1",
    "Topk",
    lambda g, x, k, sort, largest, axis: _top(g, x, k, sort, axis, largest, DType.INT32),
)
