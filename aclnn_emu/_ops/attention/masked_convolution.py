"""A short causal convolution along the tokens of [S, B, H], channel by channel."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.limits import TILING, optional
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES

_TAPS = 3
_INPUTS = (
    Input("x", HALVES),
    Input("weight", HALVES),
    optional("maskOptional", kit.BOOL, "mask", promotes=False),
)


def _shapes_fit(x: TensorInfo, weight: TensorInfo, mask: TensorInfo | None) -> None:
    tokens, batch, hidden = TILING.rank(x, 3)
    TILING.within("the number of tokens", tokens * batch, 1, 512 * 1024)
    TILING.within("the hidden size", hidden, 384, 24576)
    TILING.divides("the kernel's step", 64, hidden)
    TILING.shape(weight, (_TAPS, hidden))
    TILING.shape(mask, (batch, tokens))


def _has_room(out: TensorInfo, like: TensorInfo) -> None:
    kit.require_room(out, like.shape)


def _windows(values: Array, before: int) -> list[Array]:
    """The tokens as each tap sees them, with `before` zeros in front and the others behind."""
    padded = np.pad(values, ((before, _TAPS - 1 - before), (0, 0), (0, 0)))
    return [padded[tap : tap + len(values)] for tap in range(_TAPS)]


def _convolved(values: Array, weight: Array, before: int) -> Array:
    return np.asarray(sum(map(np.multiply, _windows(values, before), weight)))


def _masked(values: Array, mask: Array | None) -> Array:
    """By a product, as in masked_causal_conv1d.h, so the mask does not hide NaN."""
    return values if mask is None else values * mask.T[..., None]


@op(
    "aclnnMaskedCausalConv1d",
    "",
    *_INPUTS,
    Output("out", HALVES, const=True, spare=True),
    checks=[
        kit.same_dtype("x", "weight", "out"),
        kit.done_if_empty("out"),
        _shapes_fit,
        *kit.in_tiling(kit.given(_has_room, "out", "x")),
    ],
    products="950",
)
def masked_convolution(x: Array, weight: Array, mask: Array | None) -> Array:
    """Each token and the two before it, weighted; zero where the mask is false."""
    return _masked(_convolved(x, weight, _TAPS - 1), mask)


@op(
    "aclnnMaskedCausalConv1dBackward",
    "",
    Input("gradY", HALVES),
    *_INPUTS,
    Output("gradXOut", HALVES, const=True, spare=True),
    Output("gradWeightOut", HALVES, const=True, spare=True),
    checks=[
        kit.same_dtype("x", "gradY", "weight", "gradXOut", "gradWeightOut"),
        kit.done_if_all_empty("gradXOut", "gradWeightOut"),
        _shapes_fit,
        lambda x: TILING.within("the size of the batch", x.shape[1], 1, 32),
        *kit.in_tiling(
            kit.same_shape("x", "gradY"),
            kit.given(_has_room, "gradXOut", "x"),
            kit.given(_has_room, "gradWeightOut", "weight"),
        ),
    ],
    products="950",
)
def masked_convolution_backward(
    gradY: Array, x: Array, weight: Array, mask: Array | None
) -> tuple[Array, Array]:
    """The gradients of aclnnMaskedCausalConv1d."""
    grad = _masked(gradY, mask)
    # The zeros pad the gradient, not x, which shows with infinities: compute.h
    by_tap = [(x * each).sum((0, 1), np.float64) for each in _windows(grad, 0)[::-1]]
    return _convolved(grad, weight[::-1], 0), np.stack(by_tap)
