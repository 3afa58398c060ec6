"""The softmax of a Swin transformer, whose attention stays within windows."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.softmax import softmax
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, invalid, op

# These are the figures of masked_softmax_with_rel_pos_bias_tiling.cpp.
_ALIGNMENT = 32
_SPARE_BYTES = 288  # what the softmax itself takes of the unified buffer


def _windows(x: TensorInfo, mask: TensorInfo | None, relativePosBias: TensorInfo) -> int:
    if x.rank not in (4, 5) or not x.size:
        raise invalid(f"x is {x}; it must be [B*W,N,S1,S2] or [B,W,N,S1,S2], and not empty")
    if relativePosBias.shape not in [(1,) * extra + x.shape[-3:] for extra in range(3)]:
        raise invalid(f"relativePosBias is {relativePosBias}; it must be {list(x.shape[-3:])}")
    if not mask:
        return 1
    scores = x.shape[-2:]
    count = x.shape[1] if x.rank == 5 else max(mask.size // (scores[0] * scores[1]), 1)
    shapes = [(count, *scores), (count, 1, *scores), (1, count, 1, *scores)]
    if mask.shape not in shapes or x.shape[-4] < count:
        raise invalid(f"{mask.name} is {mask}; it must be [W,S1,S2], for the W windows of x, {x}")
    return count


def _out_fits(x: TensorInfo, out: TensorInfo, windows: int) -> None:
    """It may have the windows on an axis of their own whether or not x has."""
    count, each = math.prod(x.shape[:-3]), x.shape[-3:]
    windows = x.shape[1] if x.rank == 5 else windows
    leading = (count // windows, windows) if out.rank == 5 else (count - count % windows,)
    kit.require_shape(out, leading + each)


def _rows_are_aligned(x: TensorInfo, chip: kit.Chip) -> None:
    if x.shape[-1] * x.dtype.itemsize % _ALIGNMENT and chip.has_ported_kernels:
        raise invalid(f"x is {x}; {chip.family} requires rows of a multiple of {_ALIGNMENT} bytes")


def _row_fits_buffer(x: TensorInfo, mask: TensorInfo | None, chip: kit.Chip) -> None:
    buffer = 262_144 if chip.has_ported_kernels else 196_352
    longest = (buffer - _SPARE_BYTES) // (32 if mask else 24)
    longest -= longest % (_ALIGNMENT // x.dtype.itemsize)
    if x.shape[-1] > longest:
        where = f"{'with' if mask else 'without'} a mask on {chip.family}"
        raise invalid(f"x is {x}; {where} its last size is at most {longest}")


@op(
    "aclnnMaskedSoftmaxWithRelPosBias",
    "",
    Input("x", kit.FLOATS),
    Input("attenMaskOptional", kit.FLOATS, alias="mask", optional=True),
    Input("relativePosBias", kit.FLOATS),
    kit.Real("scaleValue"),
    kit.Value("innerPrecisionMode"),  # the vendor's tiling does not read it
    Output("out", kit.FLOATS, const=True, any_shape=True),
    checks=[
        kit.same_dtype("x", "mask", "relativePosBias", "out"),
        kit.done_if_empty("out"),
        *kit.in_tiling(
            kit.provide("windows", _windows), _out_fits, _rows_are_aligned, _row_fits_buffer
        ),
    ],
    max_rank=kit.ANY_RANK,
    products="310P A2 A3",
    may_alias="x",
)
def masked_softmax_with_rel_pos_bias(
    x: Array, mask: Array | None, relativePosBias: Array, scaleValue: float, windows: int
) -> Array:
    """The softmax of scaleValue * x, plus each window's mask and each head's bias."""
    x = x.reshape(-1, *x.shape[-3:])
    x = x[: len(x) - len(x) % windows]  # the tiling drops an incomplete last batch
    scores = x.reshape(-1, windows, *x.shape[-3:]) * scaleValue + relativePosBias
    if mask is not None:
        scores += mask.reshape(windows, 1, *x.shape[-2:])
    result: Array = softmax(scores, scores.ndim - 1, None)
    return result
