"""Rotary position embedding."""

import enum

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.moments import summed_to

_EARLY_WIDTHS = [32, 64, 96, 128]
_INTERLEAVED_WIDTH = 64
WIDEST = 1024
ANGLES = (Input("cos", kit.FLOATS), Input("sin", kit.FLOATS))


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


def embedding_gradient(grad: Array, cos: Array, sin: Array, mode: int) -> Array:
    """That of x, from the gradient of `embedded`."""
    result: Array = grad * cos - turned(grad * sin, mode)
    if mode == Pairing.INTERLEAVE_HALF:
        return np.stack(np.split(result, 2, -1), -1).reshape(result.shape)
    return result


def _shapes(
    x: TensorInfo, cos: TensorInfo, sin: TensorInfo, out: TensorInfo, mode: int, chip: kit.Chip
) -> None:
    def require(condition: object, message: str) -> None:
        if not condition:
            raise kit.tiling_error(message)

    modes, widest = 2, 896 if mode == Pairing.HALF else None
    if chip.has_register_kernels:
        modes, widest = 4, WIDEST
    allowed = range(modes if chip.has_split_cores else 1)
    listed, of_x = ", ".join(map(str, allowed)), f"{x.name} is {x}"
    require(mode in allowed, f"mode is {mode}; allowed on {chip.family}: {listed}")
    has_layout = x.rank == cos.rank and x.rank in (3, 4)
    require(has_layout, f"{of_x} and cos is {cos}; both need 3 dimensions, or both 4")
    require(sin.shape == cos.shape, f"sin is {sin}; it must have the shape of cos, {cos}")
    require(out.shape == x.shape, f"{out.name} is {out}; it must have the shape of {x.name}, {x}")
    width, parts = x.shape[-1], 4 if mode == Pairing.QUARTER else 2
    fits = kit.broadcast(cos.shape, x.shape) == x.shape and cos.shape[-1] == width
    require(fits, f"cos is {cos}; it must broadcast to {x.name}, {x}, and have its last size")
    require(width % parts == 0, f"{of_x}; its last size must be a multiple of {parts}")
    require(width <= (widest or width), f"{of_x}; its last size is at most {widest}")
    has_kernel = chip.has_split_cores or width in _EARLY_WIDTHS
    require(has_kernel, f"{of_x}; on {chip.family} its last size is one of {_EARLY_WIDTHS}")


def _matrix_fits(x: TensorInfo, rotate: TensorInfo | None, chip: kit.Chip) -> None:
    if rotate and not chip.has_buffer_kernels:
        raise invalid(f"rotate is {rotate}; on {chip.family} it must be null")
    if rotate and (x.rank != 4 or rotate.shape != x.shape[-1:] * 2):
        raise kit.tiling_error(f"x is {x} and rotate is {rotate}; they must be [A,B,C,D] and [D,D]")


def _out_is_dense(out: TensorInfo, planning: kit.Planning) -> None:
    if not out.is_contiguous:  # aclnn_rotary_position_embedding.cpp
        message = f"out is {out}, and not contiguous; a card writes the result to a copy of it"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


_CHECKS: list[kit.Function] = [
    kit.same_dtype("x", "cos", "sin", "rotate", "out"),
    kit.plain_format("x", "cos", "sin", "out"),
    kit.done_if_empty("x"),
    _shapes,
    _matrix_fits,
    _out_is_dense,
]


@op(
    "aclnnRotaryPositionEmbeddingV2",
    "",
    Input("x", kit.FLOATS),
    *ANGLES,
    kit.Value("mode"),
    Input("rotate", kit.FLOATS, optional=True),
    Output("out", kit.FLOATS),
    checks=_CHECKS,
    may_alias=True,
    products=kit.SINCE_A2,
    summary="aclnnRotaryPositionEmbedding, where a matrix may do the rotating.",
)
def rotary_position_embedding(
    x: Array, cos: Array, sin: Array, mode: int, rotate: Array | None
) -> Array:
    """x * cos + rotated(x) * sin; mode says which elements of the last axis form pairs."""
    if rotate is None:
        return embedded(x, cos, sin, mode)
    return np.asarray(x * cos + (x @ rotate) * sin)


_by_mode = rotary_position_embedding.variant(
    "aclnnRotaryPositionEmbedding",
    header="aclnn_rotary_position_embedding.h",
    fixed={"rotate": None},
    products=kit.SINCE_A2_AND_310P,
    summary="",
)


def _interleaved_shapes(
    x: TensorInfo, cos: TensorInfo, sin: TensorInfo, out: TensorInfo, chip: kit.Chip
) -> None:
    """The 950 runs aclnnRotaryPositionEmbedding; the others have a narrower kernel of its own."""
    if chip.has_register_kernels:
        return _shapes(x, cos, sin, out, Pairing.INTERLEAVE_HALF, chip)
    kit.require_dtype("x", x.dtype, kit.FLOATS - {DType.FLOAT}, chip.family)
    if x.shape[3:] != (_INTERLEAVED_WIDTH,):
        raise kit.tiling_error(f"x is {x}; on {chip.family} it is [B,N,S,{_INTERLEAVED_WIDTH}]")
    if cos.shape not in [(x.shape[0], 1, length, x.shape[3]) for length in (1, x.shape[2])]:
        raise kit.tiling_error(f"cos is {cos}; x is {x}, so it must be [B,1,S,D] or [B,1,1,D]")
    return _shapes(x, cos, sin, out, Pairing.HALF, chip)


_by_mode.variant(
    "aclnnInterleaveRope",
    header="aclnn_interleave_rope.h",
    fixed={"mode": Pairing.INTERLEAVE_HALF},
    checks=[*_CHECKS[:3], _interleaved_shapes],
    products="950",
    summary="Moves the even elements before the odd ones, and rotates those halves.",
)


def _angle_gradients_fit(
    dy: TensorInfo, cos: TensorInfo, x: TensorInfo | None, dcosOut: TensorInfo, dsinOut: TensorInfo
) -> None:
    if x:
        kit.require_same_shape(dy, x)
        kit.require_same_shape(cos, dcosOut, dsinOut)


@op(
    "aclnnRotaryPositionEmbeddingGrad",
    "",
    Input("dy", kit.FLOATS),
    *ANGLES,
    Input("xOptional", kit.FLOATS, alias="x", optional=True),
    kit.Value("mode"),
    *(Output(name, kit.FLOATS, const=True) for name in ("dxOut", "dcosOut", "dsinOut")),
    checks=[
        kit.same_dtype("dy", "cos", "sin", "x", "dxOut", "dcosOut", "dsinOut"),
        kit.done_if_empty("dy"),
        kit.given(_shapes, x="dy", out="dxOut"),
        *kit.in_tiling(_angle_gradients_fit),
    ],
    may_alias="dy",
    products=kit.SINCE_A2,
)
def rotary_position_embedding_grad(
    dy: Array, cos: Array, sin: Array, x: Array | None, mode: int
) -> tuple[Array, Array | None, Array | None]:
    """The gradients of aclnnRotaryPositionEmbedding; those of cos and sin need xOptional."""
    dx = embedding_gradient(dy, cos, sin, mode)
    if x is None:
        return dx, None, None
    x = paired(x, mode)
    return dx, summed_to(dy * x, cos.shape), summed_to(dy * turned(x, mode), cos.shape)
