"""Rotary position embedding."""

import enum

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.products import A2_AND_A3
from aclnn_emu._base.status import Status
from aclnn_emu._ops.old_kit import (
    FLOATS,
    Arguments,
    Array,
    Input,
    Output,
    Value,
    broadcast,
    done_if_empty,
    op,
    plain_format,
    same_dtype,
)

_TENSORS = ("x", "cos", "sin", "out")


class Pairing(enum.IntEnum):
    HALF = 0
    INTERLEAVE = 1
    QUARTER = 2
    INTERLEAVE_HALF = 3


def _shapes(a: Arguments) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise Failure(Status.INNER_TILING_ERROR, message)

    is_950 = a.chip.has_register_kernels
    modes, widest = (4, 1024) if is_950 else (2, 896 if a.mode == Pairing.HALF else None)
    require(0 <= a.mode < modes, f"mode is {a.mode}; allowed on {a.family}: 0 to {modes - 1}")
    require(a.x.rank == a.cos.rank == 4, f"x is {a.x} and cos is {a.cos}; each needs 4 dimensions")
    require(a.sin.shape == a.cos.shape, f"sin is {a.sin}; it must have the shape of cos, {a.cos}")
    require(a.out.shape == a.x.shape, f"out is {a.out}; it must have the shape of x, {a.x}")
    width, parts = a.x.shape[-1], 4 if a.mode == Pairing.QUARTER else 2
    fits = broadcast(a.cos.shape, a.x.shape) == a.x.shape and a.cos.shape[-1] == width
    require(fits, f"cos is {a.cos}; it must broadcast to x, {a.x}, and have its last size")
    require(width % parts == 0, f"x is {a.x}; its last size must be a multiple of {parts}")
    require(width <= (widest or width), f"x is {a.x}; its last size is at most {widest}")


@op(
    "aclnnRotaryPositionEmbedding",
    "aclnn_rotary_position_embedding.h",
    Input("x", FLOATS),
    Input("cos", FLOATS),
    Input("sin", FLOATS),
    Value("mode"),
    Output("out", FLOATS),
    rules=[same_dtype(*_TENSORS), plain_format(*_TENSORS), done_if_empty("x"), _shapes],
    elementwise=True,
    products=A2_AND_A3,
)
def rotary_position_embedding(x: Array, cos: Array, sin: Array, mode: int) -> Array:
    """x * cos + rotated(x) * sin; mode says which elements of the last axis form pairs."""
    if mode == Pairing.INTERLEAVE_HALF:
        x = np.concatenate([x[..., ::2], x[..., 1::2]], -1)
    blocks = {Pairing.INTERLEAVE: x.shape[-1] // 2, Pairing.QUARTER: 2}.get(Pairing(mode), 1)
    pairs = x.reshape(*x.shape[:-1], blocks, 2, -1)
    rotated = np.empty(pairs.shape, x.dtype)
    rotated[..., 0, :] = -pairs[..., 1, :]
    rotated[..., 1, :] = pairs[..., 0, :]
    result: Array = rotated.reshape(x.shape)
    result *= sin
    result += x * cos
    return result
