"""The softmax of attention scores, scaled and masked, and its gradient."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.declaring import require_count
from aclnn_emu._ops.activation.softmax import softmax, softmax_backward
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op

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
    Output("y", kit.FLOATS, ranks=[4], any_shape=True, optional=True),
    fixed={"shortest": 1},
    promotion=kit.in_float,
    checks=[
        _all_given,
        kit.same_dtype("x", "y"),
        lambda x, y: require_count(y, x.shape),
        kit.given(_mask_fits, "x"),
        kit.given(_rows_fit, "x"),
        kit.given(_no_triangle, "triangle"),
        kit.plain_format("x", "mask", "y"),
    ],
    products=kit.A2_AND_A3,
    masks="x",
    may_alias="x",
)
def _forward(x: Array, mask: Array, scale: float) -> Array:
    """Softmax along the last axis of x * scale, with -10000 where the mask is true."""
    scores = np.where(mask, _MASKED, x * scale)
    return np.asarray(softmax(scores, 3, scores))


def _not_tiled(chip: kit.Chip, *tensors: TensorInfo) -> None:
    for each in tensors:
        if each.format == kit.FRACTAL_NZ and not chip.has_register_kernels:
            raise invalid(f"{each.name} has format FRACTAL_NZ, which {chip.family} does not take")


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
        kit.given(_not_tiled, "chip", "gradOutput", "y", "mask", "out"),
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
