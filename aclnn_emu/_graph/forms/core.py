"""StatelessUniform, QuantUpdateScatter and IndexPutV2, which the vendor lists for the 950 alone."""

from typing import Any

from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import form
from aclnn_emu._graph.values import Value
from aclnn_emu._nn.parameters import invalid, require_dtype

_UPDATE = 1


def _uniform(
    g: Lowering, shape: Value, seed: Value, offset: Value, low: Value, high: Value, dtype: DType
) -> Any:
    for name, value in {"shape": shape, "seed": seed, "offset": offset}.items():
        require_dtype(name, value.dtype, {DType.INT64}, g.family)
    for name, value in {"from": low, "to": high}.items():
        require_dtype(name, value.dtype, {DType.DOUBLE}, g.family)
    require_dtype("y", dtype, dtypes("FLOAT FLOAT16 BF16"), g.family)
    if shape.rank != 1:
        raise invalid(f"shape is {shape}; it must have 1 dimension")
    if (first := offset.integer("offset")) % 4:
        raise invalid(f"offset is {first}; it must be a multiple of 4")
    counters = (seed.integer("seed") % 2**64, first % 2**64)
    bounds = (low.number("from"), high.number("to"))
    return g.InplaceUniform(*bounds, *counters, shape=shape.integers("shape"), dtype=dtype)


def _quant_scatter(g: Lowering, *arguments: Any) -> Any:
    *tensors, reduction, axis, quant_axis, multiplies, round_mode = arguments
    if reduction != "update":
        raise invalid(f'reduce is "{reduction}"; it must be "update"')
    if not tensors[1].array.size:
        raise invalid(f"indices is {tensors[1]}; it may not be empty")
    return g.InplaceQuantScatterV2(
        *(*tensors, axis, quant_axis, _UPDATE, round_mode),
        fixed={"multiplies": multiplies},
    )


def _index_put(
    g: Lowering, x: Value, value: Value, sizes: Value, _: Value, indices: list[Value], adds: bool
) -> Any:
    """`sizes` flags the dimensions that take an index. With `accumulate` they are the first."""
    flags = [1] * len(indices) if adds else list(sizes.integers("indexed_sizes"))
    while flags and flags[-1] <= 0:
        flags.pop()
    if (count := sum(flag > 0 for flag in flags)) != len(indices):
        raise invalid(f"indexed_sizes flags {count} dimensions, but indices has {len(indices)}")
    if not all(each.array.size for each in indices):
        return x
    whole, remaining = g.empty((0,), indices[0].dtype), iter(indices)
    listed = [next(remaining) if flag > 0 else whole for flag in flags]
    return g.IndexPutImpl(x, listed, value, adds, False)


form(
    "StatelessUniform",
    "shape seed offset from to >y dtype=DT_FLOAT",
    "InplaceUniform",
    _uniform,
    "950",
)
form(
    "QuantUpdateScatter",
    "var indices updates quant_scales quant_zero_points? >var "
    "reduce:String axis=-2 quant_axis=-1 reciprocal_scale=False round_mode='rint'",
    "InplaceQuantScatter InplaceQuantScatterV2",
    _quant_scatter,
    "950",
)
form(
    "IndexPutV2",
    "x value indexed_sizes indexed_strides indices* >x accumulate=False",
    "IndexPutImpl",
    _index_put,
    "950",
)
