"""For the rows that take several operators."""

from typing import Any

import numpy as np

from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._base.findings import unsupported
from aclnn_emu._graph.lowering import Lowering
from aclnn_emu._graph.signatures import Lower
from aclnn_emu._graph.values import Value

_CHANNELS_LAST = {"NHWC": 4, "NDHWC": 5}


def rounding_once(lower: Lower, *, integers_too: bool = False) -> Lower:
    """Narrow floats go through the chain as FLOAT, and with `integers_too` integers as DOUBLE."""

    def wide(dtype: DType) -> DType:
        if dtype.category is Category.INTEGER and integers_too:
            return DType.DOUBLE
        return DType.FLOAT if dtype in (DType.FLOAT16, DType.BF16) else dtype

    def widened(g: Lowering, first: Value, *others: Any) -> Any:
        arguments = [
            g.cast(each, wide(each.dtype)) if isinstance(each, Value) else each
            for each in (first, *others)
        ]
        result = lower(g, *arguments)
        if isinstance(result, Value):
            return g.cast(result, first.dtype)
        return [g.cast(each, first.dtype) for each in result]

    return widened


def affine(g: Lowering, x: Value, scale: float, shift: float) -> Any:
    scaled = x if scale == 1 else g.Muls(x, scale)
    return scaled if shift == 0 else g.Adds(scaled, shift, 1)


def filled_like(g: Lowering, x: Value, number: float) -> Any:
    return g.InplaceFillScalar(number, shape=x.shape, dtype=x.dtype)


def zero_where(g: Lowering, condition: Value, x: Value) -> Any:
    return g.SWhere(condition, filled_like(g, x, 0), x, dtype=x.dtype)


def is_zero(g: Lowering, x: Value) -> Any:
    return g.EqScalar(x, 0, dtype=DType.BOOL)


def _moved(g: Lowering, x: Value, source: int, target: int) -> Value:
    if g.format not in ("ND", "NCHW", "NCDHW", *_CHANNELS_LAST):
        raise unsupported(f"an image in the format {g.format}")
    if _CHANNELS_LAST.get(g.format) != x.rank:
        return x
    return Value(np.moveaxis(x.array, source, target).copy(), x.dtype)


def channels_first(g: Lowering, x: Value) -> Value:
    """For a node's first input, whose format says where its channels are."""
    return _moved(g, x, -1, 1)


def channels_restored(g: Lowering, y: Value) -> Value:
    return _moved(g, y, 1, -1)
