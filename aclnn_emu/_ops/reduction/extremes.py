"""The largest and the smallest elements, and where they are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.reduction.axes import (
    OVER_ALL,
    OVER_DIM,
    OVER_DIM_OR_NONE,
    OVER_IMAGES,
    Reduction,
    copies_scalar,
    distinct_axes,
    exactly_reduced,
    loosely_reduced,
    no_empty_axis,
    reduction,
    repeats_on_950,
    scalar_keeps_format,
)
from aclnn_emu._ops.reduction.conditions import writes_nothing_if_empty
from aclnn_emu._ops.relabelling import require_format_of_rank

_ORDERED = kit.REALS | kit.BOOL
_POSITIONS = kit.dtypes("INT32 INT64")
_ANY_POSITIONS = kit.NUMBERS | kit.WIDE_UNSIGNED  # where a cast follows the kernel
_PAIRED = {
    "950": kit.FLOATS | kit.dtypes("INT32 INT64 BOOL"),
    "*": kit.FLOATS | kit.dtypes("INT64 BOOL"),
}


def _extreme(find: Callable[..., Any]) -> kit.Function:
    return lambda self, plan: plan.shaped(find(self, plan.axes))


def _both(self: Array, plan: Reduction) -> tuple[Array, Array]:
    return plan.shaped(np.min(self, plan.axes)), plan.shaped(np.max(self, plan.axes))


def _position(find: Callable[..., Any]) -> kit.Function:
    return lambda self, dim, plan: plan.shaped(find(self, dim))


def _value_and_position(find: Callable[..., Any]) -> kit.Function:
    def body(self: Array, dim: int, plan: Reduction) -> tuple[Array, Array]:
        indices = find(self, dim, keepdims=True)
        return plan.shaped(np.take_along_axis(self, indices, dim)), plan.shaped(indices)

    return body


def _int64_as_float_on_small_products(combined: DType, chip: kit.Chip) -> DType:
    return DType.FLOAT if combined is DType.INT64 and not chip.reduces_int64 else combined


def _fills(*outputs: str) -> list[kit.Function]:
    return [writes_nothing_if_empty("self", *outputs), loosely_reduced(*outputs)]


def _positions_on_950(status: kit.Status, name: str) -> kit.Step:
    """Its kernels, which serve these dtypes, write the positions with no cast after them."""
    served = kit.FLOATS | kit.dtypes("INT32 INT64 BOOL")

    def check(self: TensorInfo, positions: TensorInfo, chip: kit.Chip) -> None:
        if chip.has_register_kernels and self.dtype in served and positions.dtype not in _POSITIONS:
            message = f"{name} has dtype {positions.dtype}; the 950 requires INT32 or INT64"
            raise kit.Failure(status, message)

    return kit.given(check, positions=name)


_FILLS_EXACTLY: list[kit.Function] = [
    no_empty_axis,
    exactly_reduced("out"),
    writes_nothing_if_empty("self", "out"),
    scalar_keeps_format("out"),
]
_ALONG = kit.Axis("dim"), kit.Bool("keepdim", alias="keep")

for _name, _find, _find_position in (("max", np.max, np.argmax), ("min", np.min, np.argmin)):
    op(
        f"aclnn{_name.title()}",
        "",
        Input("self", _ORDERED),
        Output("out", _ORDERED),
        checks=[kit.done_if_empty("out"), OVER_ALL, *_fills("out")],
        summary=f"The {_name}imum of all elements.",
    )(_extreme(_find))
    op(
        f"aclnnA{_name}",
        "",
        Input("self", _ORDERED),
        kit.Axes("dim"),
        kit.Bool("keepDim", alias="keep"),
        Output("out", _ORDERED),
        checks=[kit.same_dtype("self", "out"), OVER_DIM, *_FILLS_EXACTLY],
        summary=f"The {_name}imum over some axes, or over all if none is named.",
    )(_extreme(_find))
    op(
        f"aclnn{_name.title()}Dim",
        "",
        Input("self", _PAIRED),
        *_ALONG,
        Output("out", _PAIRED),
        Output("indices", _ANY_POSITIONS),
        checks=[
            kit.same_dtype("self", "out"),
            OVER_DIM,
            *_fills("out", "indices"),
            _positions_on_950(kit.Status.PARAM_NULLPTR, "indices"),
        ],
        promotion=_int64_as_float_on_small_products,
        summary=f"The {_name}imum along one axis, and its first position.",
    )(_value_and_position(_find_position))

op(
    "aclnnMaxV2",
    "aclnn_max_v2.h",
    Input("self", _ORDERED),
    kit.Axes("dims", alias="dim"),
    kit.Bool("keepDims", alias="keep"),
    kit.Bool("noopWithEmptyDims", alias="noop"),
    Output("out", _ORDERED),
    checks=[kit.same_dtype("self", "out"), OVER_DIM_OR_NONE, *_FILLS_EXACTLY],
    summary="The maximum over some axes, as in ONNX: naming none may mean a copy.",
)(_extreme(np.max))

op(
    "aclnnArgMax",
    "aclnn_argmax.h",
    Input("self", {"950": kit.REALS | {DType.UINT16}, "*": kit.REALS}),
    *_ALONG,
    Output("out", _ANY_POSITIONS),
    checks=[
        kit.done_if_empty("out"),
        OVER_DIM,
        *_fills("out"),
        _positions_on_950(kit.Status.INNER_NULLPTR, "out"),
    ],
    summary="The first position of the maximum along one axis.",
)(_position(np.argmax))


def _takes_format_of_out(self: TensorInfo, plan: Reduction, out: TensorInfo) -> None:
    if self.rank:
        require_format_of_rank(out, len(plan.shape))


op(
    "aclnnArgMin",
    "aclnn_argmin.h",
    Input("self", kit.REALS),
    *_ALONG,
    Output("out", _POSITIONS),
    checks=[
        kit.plain_format("self", "out"),
        OVER_DIM,
        no_empty_axis,
        copies_scalar("out"),
        *_fills("out"),
        _takes_format_of_out,
    ],
    summary="The first position of the minimum along one axis.",
)(_position(np.argmin))


def _aminmax_axes(self: TensorInfo, dim: Shape | int, keep: bool) -> Reduction:
    """The vendor itself checks only a single axis, and its size only if it is not negative."""
    named = (dim,) if isinstance(dim, int) else dim
    if len(named) != 1 and not self.size:
        raise invalid(f"self is empty, so dim must name one dimension, not {len(named)}")
    try:
        axes = distinct_axes(self, named) if self.rank or len(named) == 1 else ()
    except kit.Failure as failure:
        status = failure.status if len(named) == 1 else kit.Status.PARAM_NULLPTR
        raise kit.Failure(status, failure.message) from None
    plan = reduction(self, axes, keep, noop=True)  # an empty list means a copy: reduce_min.cpp
    if min(named, default=0) >= 0:
        no_empty_axis(self, axes, plan)
    return plan


_PAIR_ALIKE = kit.same_dtype("self", "minOut", "maxOut")
_OVER_NAMED = kit.provide("plan", _aminmax_axes)
_REPEATS = repeats_on_950(kit.Status.PARAM_NULLPTR, on_ai_cpu=kit.dtypes("INT16 DOUBLE"))
_FILLS_PAIR = [
    copies_scalar("minOut", "maxOut"),
    *_fills("minOut", "maxOut"),
    scalar_keeps_format("minOut", "maxOut"),
]
aminmax = op(
    "aclnnAminmax",
    "aclnn_aminmax.h",
    Input("self", _ORDERED),
    kit.Ints("dim"),
    kit.Bool("keepDim", alias="keep"),
    Output("minOut", _ORDERED),
    Output("maxOut", _ORDERED),
    checks=[_PAIR_ALIKE, _OVER_NAMED, _REPEATS, *_FILLS_PAIR],
    summary="The minimum and the maximum over some axes; naming none means a copy.",
)(_both)
aminmax.variant(
    "aclnnAminmaxDim",
    kit.Value("dim", const=True),
    header="aclnn_aminmax_dim.h",
    checks=[_PAIR_ALIKE, _OVER_NAMED, *_FILLS_PAIR],
    products=kit.SINCE_910,
    summary="The minimum and the maximum along one axis.",
)
aminmax.variant(
    "aclnnAminmaxAll",
    header="aclnn_aminmax_all.h",
    fixed={"dim": (), "keep": False},
    checks=[_PAIR_ALIKE, OVER_ALL, *_FILLS_PAIR],
    products=kit.SINCE_910,
    summary="The minimum and the maximum of all elements.",
)


@op(
    "aclnnGlobalMaxPool",
    "aclnn_global_max_pool.h",
    Input("self", kit.dtypes("FLOAT FLOAT16 DOUBLE"), ranks=range(4, 9), formats="ND NCHW NCDHW"),
    Output("out", kit.dtypes("FLOAT FLOAT16 DOUBLE")),
    checks=[
        kit.same_dtype("self", "out"),
        kit.same_format("self", "out"),
        OVER_IMAGES,
        exactly_reduced("out"),
    ],
)
def global_max_pool(self: Array, plan: Reduction) -> Any:
    """The maximum of each channel."""
    return np.max(self, plan.axes, keepdims=True, initial=-np.inf)
