"""The largest and the smallest elements, and where they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import SINCE_910, USUAL_PRODUCTS
from aclnn_emu._base.status import Status
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    REALS,
    Arguments,
    Array,
    Axes,
    Axis,
    Bool,
    Constraint,
    DType,
    Input,
    Ints,
    Output,
    Shape,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    op,
    plain_format,
    same_dtype,
    same_format,
)
from aclnn_emu._ops.reduction.axes import (
    exactly_reduced,
    loosely_reduced,
    merge_repeated_axes,
    no_empty_axis,
    select_axes,
    select_spatial_axes,
)
from aclnn_emu._ops.reduction.conditions import unwritten_if_empty

_ORDERED = REALS | BOOL
_PAIRED = {"950": FLOATS | dtypes("INT32 INT64 BOOL"), "*": FLOATS | dtypes("INT64 BOOL")}
_OVER_NAMED_AXES = [
    same_dtype("self", "out"),
    select_axes,
    no_empty_axis,
    exactly_reduced("out"),
    unwritten_if_empty("self", "out"),
]


def _largest(self: Array, *_: Any, axes: Shape) -> Any:
    return np.max(self, axes)


def _smallest(self: Array, *_: Any, axes: Shape) -> Any:
    return np.min(self, axes)


def _both(self: Array, *_: Any, axes: Shape) -> tuple[Any, Any]:
    return np.min(self, axes), np.max(self, axes)


def _position(find: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, dim, keep: find(self, dim)


def _value_and_position(find: Callable[..., Any]) -> Callable[..., Any]:
    def body(self: Array, dim: int, keep: bool) -> tuple[Array, Array]:
        indices = find(self, dim, keepdims=True)
        return np.take_along_axis(self, indices, dim), indices

    return body


def _int64_as_float_on_small_products(a: Arguments, dtype: DType) -> DType:
    return DType.FLOAT if dtype is DType.INT64 and not a.chip.reduces_int64 else dtype


def _fills(*outputs: str) -> list[Constraint]:
    return [unwritten_if_empty("self", *outputs), loosely_reduced(*outputs)]


for _name, _body, _find in (("max", _largest, np.argmax), ("min", _smallest, np.argmin)):
    op(
        f"aclnn{_name.title()}",
        f"aclnn_{_name}.h",
        Input("self", _ORDERED),
        Output("out", _ORDERED),
        rules=[done_if_empty("out"), select_axes, *_fills("out")],
        summary=f"The {_name}imum of all elements.",
    )(_body)
    op(
        f"aclnnA{_name}",
        f"aclnn_a{_name}.h",
        Input("self", _ORDERED),
        Axes("dim"),
        Bool("keepDim", alias="keep"),
        Output("out", _ORDERED),
        rules=_OVER_NAMED_AXES,
        summary=f"The {_name}imum over some axes, or over all if none is named.",
    )(_body)
    op(
        f"aclnn{_name.title()}Dim",
        f"aclnn_{_name}_dim.h",
        Input("self", _PAIRED),
        Axis("dim"),
        Bool("keepdim", alias="keep"),
        Output("out", _PAIRED),
        Output("indices", _ORDERED),
        rules=[same_dtype("self", "out"), select_axes, *_fills("out", "indices")],
        promotion=_int64_as_float_on_small_products,
        summary=f"The {_name}imum along one axis, and its first position.",
    )(_value_and_position(_find))

op(
    "aclnnMaxV2",
    "aclnn_max_v2.h",
    Input("self", _ORDERED),
    Axes("dims", alias="dim"),
    Bool("keepDims", alias="keep"),
    Bool("noopWithEmptyDims", alias="noop"),
    Output("out", _ORDERED),
    rules=_OVER_NAMED_AXES,
    summary="The maximum over some axes, as in ONNX: naming none may mean a copy.",
)(_largest)

op(
    "aclnnArgMax",
    "aclnn_argmax.h",
    Input("self", {"950": REALS | {DType.UINT16}, "*": REALS}),
    Axis("dim"),
    Bool("keepdim", alias="keep"),
    Output("out", _ORDERED),
    rules=[done_if_empty("out"), select_axes, *_fills("out")],
    summary="The first position of the maximum along one axis.",
)(_position(np.argmax))

op(
    "aclnnArgMin",
    "aclnn_argmin.h",
    Input("self", REALS),
    Axis("dim"),
    Bool("keepdim", alias="keep"),
    Output("out", dtypes("INT32 INT64")),
    rules=[plain_format("self", "out"), select_axes, no_empty_axis, *_fills("out")],
    summary="The first position of the minimum along one axis.",
)(_position(np.argmin))


def _check_aminmax_axes(a: Arguments) -> None:
    """The vendor itself checks only a single axis, and its size only if it is not negative."""
    named = (a.dim,) if isinstance(a.dim, int) else a.dim
    if len(named) != 1 and not a.self.size:
        raise invalid(f"self is empty, so dim must name one dimension, not {len(named)}")
    a.dim = named
    try:
        merge_repeated_axes(a)
    except Failure as failure:
        status = failure.status if len(named) == 1 else Status.PARAM_NULLPTR
        raise Failure(status, failure.message) from None
    select_axes(a)
    if min(named, default=0) >= 0:
        no_empty_axis(a)


def _copy_if_no_axis(a: Arguments) -> None:
    """The vendor's kernels take an empty list so; outputs of one element mean all axes."""
    a.noop = a.minOut.shape == a.self.shape


for _name, _header, _parameters, _rules, _products, _summary in (
    (
        "aclnnAminmax",
        "aclnn_aminmax.h",
        [Ints("dim"), Bool("keepDim", alias="keep")],
        [_copy_if_no_axis, _check_aminmax_axes],
        USUAL_PRODUCTS,
        "over some axes",
    ),
    (
        "aclnnAminmaxDim",
        "aclnn_aminmax_dim.h",
        [Value("dim", const=True), Bool("keepDim", alias="keep")],
        [_check_aminmax_axes],
        SINCE_910,
        "along one axis",
    ),
    (
        "aclnnAminmaxAll",
        "aclnn_aminmax_all.h",
        [],
        [select_axes],
        SINCE_910,
        "of all elements",
    ),
):
    op(
        _name,
        _header,
        Input("self", _ORDERED),
        *_parameters,
        Output("minOut", _ORDERED),
        Output("maxOut", _ORDERED),
        rules=[same_dtype("self", "minOut", "maxOut"), *_rules, *_fills("minOut", "maxOut")],
        products=_products,
        summary=f"The minimum and the maximum {_summary}.",
    )(_both)


@op(
    "aclnnGlobalMaxPool",
    "aclnn_global_max_pool.h",
    Input("self", dtypes("FLOAT FLOAT16 DOUBLE"), ranks=range(4, 9), formats="ND NCHW NCDHW"),
    Output("out", dtypes("FLOAT FLOAT16 DOUBLE")),
    rules=[
        same_dtype("self", "out"),
        same_format("self", "out"),
        select_spatial_axes,
        exactly_reduced("out"),
    ],
)
def global_max_pool(self: Array, *, axes: Shape) -> Any:
    """The maximum of each channel."""
    return np.max(self, axes, initial=-np.inf)
