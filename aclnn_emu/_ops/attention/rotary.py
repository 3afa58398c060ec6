"""Rotary position embedding."""

import enum

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.attention.rotary_limits import (
    require_early_broadcast,
    require_early_gradient,
    require_shapes,
)
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op
from aclnn_emu._ops.norm.moments import summed_to

_INTERLEAVED_WIDTH = 64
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


def _mode_taken(
    mode: int, rotate: TensorInfo | None, chip: kit.Chip, planning: kit.Planning
) -> int:
    """Before the 950, rope_rotate_half_tiling.h takes the two modes that it lacks."""
    if chip.has_register_kernels or mode not in (Pairing.QUARTER, Pairing.INTERLEAVE_HALF):
        return mode
    if not rotate:
        message = f"mode is {mode}, which {chip.family} lacks; it computes mode 0 instead"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return Pairing.HALF


def _takes_matrix(rotate: TensorInfo | None, chip: kit.Chip) -> None:
    if rotate and not chip.has_buffer_kernels:
        raise invalid(f"rotate is {rotate}; on {chip.family} it must be null")


def _matrix_fits(x: TensorInfo, rotate: TensorInfo | None) -> None:
    if rotate and (x.rank != 4 or rotate.shape != x.shape[-1:] * 2):
        raise invalid(f"x is {x} and rotate is {rotate}; they must be [A,B,C,D] and [D,D]")


def _out_is_dense(out: TensorInfo, planning: kit.Planning) -> None:
    """A card was reported to give wrong values, which outranks the refusal in the 9.1.0 source."""
    if not out.is_contiguous:  # aclnn_rotary_position_embedding.cpp
        message = f"out is {out}, and not contiguous; a card fails, or writes to a copy of it"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _checks(*shapes: kit.Function) -> list[kit.Function]:
    return [
        kit.done_if_empty("out"),
        kit.plain_format("x", "cos", "sin", "out"),
        *kit.in_kernel(kit.same_dtype("x", "cos", "sin", "rotate", "out"), *shapes),
    ]


_COPY: list[kit.Function] = [_out_is_dense, kit.keeps_format("x", "out")]


@op(
    "aclnnRotaryPositionEmbeddingV2",
    "",
    Input("x", kit.FLOATS),
    *ANGLES,
    kit.Value("mode"),
    Input("rotate", kit.FLOATS, optional=True),
    Output("out", kit.FLOATS),
    checks=[
        _takes_matrix,
        kit.provide("mode", _mode_taken),
        *_checks(require_shapes, _matrix_fits, require_early_broadcast, *_COPY),
    ],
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
    skips_if_empty="out",
    products=kit.SINCE_A2_AND_310P,
    summary="",
)


def _interleaved_dtype(x: TensorInfo, chip: kit.Chip) -> None:
    if not chip.has_register_kernels:
        kit.require_dtype("x", x.dtype, kit.FLOATS - {DType.FLOAT}, chip.family)


def _interleaved_shapes(
    x: TensorInfo,
    cos: TensorInfo,
    sin: TensorInfo,
    out: TensorInfo,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    """The 950 runs aclnnRotaryPositionEmbedding; the others have a narrower kernel of its own."""
    if chip.has_register_kernels:
        require_shapes(x, cos, sin, out, Pairing.INTERLEAVE_HALF, chip)
        _out_is_dense(out, planning)
        return
    if x.shape[3:] != (_INTERLEAVED_WIDTH,):
        raise kit.tiling_error(f"x is {x}; on {chip.family} it is [B,N,S,{_INTERLEAVED_WIDTH}]")
    if cos.shape not in [(x.shape[0], 1, length, x.shape[3]) for length in (1, x.shape[2])]:
        raise kit.tiling_error(f"cos is {cos}; x is {x}, so it must be [B,1,S,D] or [B,1,1,D]")
    require_shapes(x, cos, sin, out, Pairing.HALF, chip)


_by_mode.variant(
    "aclnnInterleaveRope",
    header="aclnn_interleave_rope.h",
    fixed={"mode": Pairing.INTERLEAVE_HALF},
    checks=[_interleaved_dtype, *_checks(_interleaved_shapes, kit.keeps_format("x", "out"))],
    products="950",
    summary="Moves the even elements before the odd ones, and rotates those halves.",
)


def _gradients_fit(
    dy: TensorInfo,
    cos: TensorInfo,
    x: TensorInfo | None,
    dxOut: TensorInfo,
    dcosOut: TensorInfo,
    dsinOut: TensorInfo,
    chip: kit.Chip,
) -> None:
    """Only the 950 looks at the outputs' shapes: rope_grad_regbase_tiling_base.cpp."""
    require = kit.require_shape if chip.has_register_kernels else kit.require_room
    require(dxOut, dy.shape)
    if x:
        kit.require_same_shape(dy, x)
        require(dcosOut, cos.shape)
        require(dsinOut, cos.shape)
    kit.stop_if_all_empty(dy, x and cos)  # a sum of no rows is still zeroed: rotate_half_grad.h


@op(
    "aclnnRotaryPositionEmbeddingGrad",
    "",
    Input("dy", kit.FLOATS),
    *ANGLES,
    Input("xOptional", kit.FLOATS, alias="x", optional=True),
    kit.Value("mode"),
    *(Output(name, kit.FLOATS, const=True, spare=True) for name in ("dxOut", "dcosOut", "dsinOut")),
    checks=[
        kit.same_dtype("dy", "cos", "sin", "x", "dxOut", "dcosOut", "dsinOut"),
        *kit.in_tiling(
            kit.given(require_shapes, x="dy", out="dy"), _gradients_fit, require_early_gradient
        ),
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
