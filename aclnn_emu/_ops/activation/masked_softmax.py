"""The softmax of attention scores, scaled and masked, and its gradient."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.softmax import softmax, softmax_backward
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_MASKED = np.float32(-10000)  # finite, so a row that is all masked comes out uniform


def _all_given(x: TensorInfo | None, mask: TensorInfo | None, y: TensorInfo | None) -> None:
    """The vendor's source gives another status than its page, and than the gradient does."""
    for name, each in (("x", x), ("mask", mask), ("y", y)):
        if each is None:
            raise kit.refused(f"{name} is null")


def _mask_fits(scores: TensorInfo, mask: TensorInfo) -> None:
    if (
        mask.shape[2:] != scores.shape[2:]
        or kit.broadcast(mask.shape, scores.shape) != scores.shape
    ):
        given = f"mask is {mask} and {scores.name} is {scores}"
        raise invalid(f"{given}; only the mask's first two sizes may differ, by being 1")


def _rows_fit(scores: TensorInfo, chip: kit.Chip, shortest: int) -> None:
    longest = 8192 if chip.has_register_kernels else 4096
    if not shortest <= scores.shape[3] <= longest:
        allowed = f"{shortest} to {longest} on {chip.family}"
        raise invalid(f"{scores.name} is {scores}; its last size must be {allowed}")


def _no_triangle(is_wanted: bool, planning: kit.Planning) -> None:
    if is_wanted:
        name = planning.name_of("triangle")
        raise invalid(f"{name} is true; it must be false, with the triangle given as mask")


@op(
    "aclnnScaledMaskedSoftmax",
    "aclnn_scaled_masked_softmax.h",
    Input("x", kit.FLOATS, ranks=[4], optional=True),
    Input("mask", kit.BOOL, promotes=False, ranks=[4], optional=True),
    kit.Real("scale"),
    kit.Bool("fixedTriuMask", alias="triangle"),
    Output("y", kit.FLOATS, ranks=[4], spare=True, optional=True),
    fixed={"shortest": 1},
    promotion=kit.in_float,
    checks=[
        _all_given,
        kit.same_dtype("x", "y"),
        kit.given(_mask_fits, "x"),
        kit.given(_rows_fit, "x"),
        kit.given(_no_triangle, "triangle"),
        kit.plain_format("x", "mask", "y"),
        kit.done_if_empty("y"),
        lambda x, y: kit.require_room(y, x.shape),
    ],
    products=kit.A2_AND_A3,
    masks="x",
    may_alias="x",
)
def _forward(x: Array, mask: Array, scale: float, y: TensorInfo) -> Array:
    """Softmax along the last axis of x * scale, with -10000 where the mask is true."""
    dtype = DType.FLOAT if y.dtype is DType.BF16 else y.dtype  # scaled_masked_softmax_v2.h
    scores = np.where(mask, _MASKED, kit.rounded(x * kit.rounded(np.float32(scale), dtype), dtype))
    return np.asarray(softmax(scores, 3, scores))


@op(
    "aclnnScaledMaskedSoftmaxBackward",
    "aclnn_scaled_masked_softmax_backward.h",
    Input("gradOutput", kit.FLOATS, ranks=[4]),
    Input("y", kit.FLOATS, shape="gradOutput"),
    Input("mask", kit.BOOL, promotes=False, ranks=[4]),
    kit.Real("scale"),
    kit.Bool("fixTriuMask", alias="triangle"),
    Output("out", kit.FLOATS, shape="gradOutput"),
    fixed={"shortest": 0},
    checks=[
        kit.same_dtype("gradOutput", "y", "out"),
        kit.plain_format("gradOutput", "y", "mask", "out"),
        kit.given(_rows_fit, "gradOutput"),
        kit.given(_mask_fits, "gradOutput"),
        kit.given(_no_triangle, "triangle"),
    ],
    products=kit.A2_AND_A3,
    may_alias="gradOutput y",
)
def _backward(gradOutput: Array, y: Array, mask: Array, scale: float) -> Array:
    """The gradient of aclnnScaledMaskedSoftmax, from its result."""
    return np.where(mask, 0, softmax_backward(gradOutput, y, 3) * scale)
