"""A reshape and a transposition in one operator."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo
from aclnn_emu._ops.moving import mover
from aclnn_emu._ops.results import written_by_kernel


def _check(
    x: TensorInfo, perm: Shape, shape: Shape, transposes_first: bool, out: TensorInfo
) -> None:
    kit.stop_if_empty(x)
    if x.format == kit.FRACTAL_NZ:
        raise kit.refused("x has format FRACTAL_NZ, which the kernel does not take")
    if math.prod(shape) != x.size or min(shape, default=1) < 1 or len(shape) > kit.MAX_RANK:
        raise kit.refused(f"shape is {list(shape)}; it must hold x {x} in at most 8 dimensions")
    rank = x.rank if transposes_first else len(shape)
    if sorted(perm) != list(range(rank)):
        raise kit.refused(f"perm is {list(perm)}; it must hold each of 0 to {rank - 1} once")
    # Its tiling, confusion_transpose_d_tiling_arch35.cpp, asks only for room in out.
    if not (x.rank and (out.rank or out.storage_shape) and shape):
        raise kit.refused(f"x is {x}, out is {out} and shape is {list(shape)}; each needs a size")
    if out.size < x.size:
        raise kit.refused(f"out is {out}; it needs room for the {x.size} elements of x")


@mover(
    "aclnnConfusionTranspose",
    "aclnn_confusion_transpose.h",
    Input("x", kit.FLOATS | kit.INTEGERS | kit.WIDE_UNSIGNED),
    kit.Ints("perm"),
    kit.Ints("shape"),
    kit.Bool("transpose_first", alias="transposes_first"),
    Output("out", spare=True),
    data=("x", "out"),
    checks=[_check, written_by_kernel],
    copies="x",
    products="950",
)
def confusion_transpose(x: Array, perm: Shape, shape: Shape, transposes_first: bool) -> Array:
    """Reshapes and permutes the dimensions, in either order."""
    return (
        x.transpose(perm).reshape(shape) if transposes_first else x.reshape(shape).transpose(perm)
    )
