"""Rotary position embedding."""

import enum

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op

_TENSORS = ("x", "cos", "sin", "out")
_EARLY_WIDTHS = [32, 64, 96, 128]


class Pairing(enum.IntEnum):
    HALF = 0
    INTERLEAVE = 1
    QUARTER = 2
    INTERLEAVE_HALF = 3


def turned(x: Array, mode: int) -> Array:
    """Each pair (a, b) of the last axis as (-b, a)."""
    blocks = {Pairing.INTERLEAVE: x.shape[-1] // 2, Pairing.QUARTER: 2}.get(Pairing(mode), 1)
    pairs = x.reshape(*x.shape[:-1], blocks, 2, x.shape[-1] // (2 * blocks))
    result = np.empty(pairs.shape, x.dtype)
    result[..., 0, :] = -pairs[..., 1, :]
    result[..., 1, :] = pairs[..., 0, :]
    return result.reshape(x.shape)


def paired(x: Array, mode: int) -> Array:
    """x as the mode turns it: one mode first moves the even elements before the odd ones."""
    if mode == Pairing.INTERLEAVE_HALF:
        return np.concatenate([x[..., ::2], x[..., 1::2]], -1)
    return x


def embedded(x: Array, cos: Array, sin: Array, mode: int = Pairing.HALF) -> Array:
    """x * cos + turned(x) * sin, of wide floats. Elements beyond the width of cos pass through."""
    width = cos.shape[-1]
    part = paired(x[..., :width], mode)
    result = turned(part, mode)
    result *= sin
    result += part * cos
    return result if width == x.shape[-1] else np.concatenate([result, x[..., width:]], -1)


def _shapes(
    x: TensorInfo, cos: TensorInfo, sin: TensorInfo, out: TensorInfo, mode: int, chip: kit.Chip
) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise kit.tiling_error(message)

    modes, widest = 2, 896 if mode == Pairing.HALF else None
    if chip.has_register_kernels:
        modes, widest = 4, 1024
    allowed = range(modes if chip.has_split_cores else 1)
    listed = ", ".join(map(str, allowed))
    require(mode in allowed, f"mode is {mode}; allowed on {chip.family}: {listed}")
    has_layout = x.rank == cos.rank and x.rank in (3, 4)
    require(has_layout, f"x is {x} and cos is {cos}; both need 3 dimensions, or both 4")
    require(sin.shape == cos.shape, f"sin is {sin}; it must have the shape of cos, {cos}")
    require(out.shape == x.shape, f"out is {out}; it must have the shape of x, {x}")
    width, parts = x.shape[-1], 4 if mode == Pairing.QUARTER else 2
    fits = kit.broadcast(cos.shape, x.shape) == x.shape and cos.shape[-1] == width
    require(fits, f"cos is {cos}; it must broadcast to x, {x}, and have its last size")
    require(width % parts == 0, f"x is {x}; its last size must be a multiple of {parts}")
    require(width <= (widest or width), f"x is {x}; its last size is at most {widest}")
    has_kernel = chip.has_split_cores or width in _EARLY_WIDTHS
    require(has_kernel, f"x is {x}; on {chip.family} its last size is one of {_EARLY_WIDTHS}")


@op(
    "aclnnRotaryPositionEmbedding",
    "aclnn_rotary_position_embedding.h",
    Input("x", kit.FLOATS),
    Input("cos", kit.FLOATS),
    Input("sin", kit.FLOATS),
    kit.Value("mode"),
    Output("out", kit.FLOATS),
    checks=[
        kit.same_dtype(*_TENSORS),
        kit.plain_format(*_TENSORS),
        kit.done_if_empty("x"),
        _shapes,
    ],
    may_alias=True,
    products=kit.SINCE_A2_AND_310P,
)
def rotary_position_embedding(x: Array, cos: Array, sin: Array, mode: int) -> Array:
    """x * cos + rotated(x) * sin; mode says which elements of the last axis form pairs."""
    return embedded(x, cos, sin, mode)
