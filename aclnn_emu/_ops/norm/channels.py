"""The shapes of a batch whose channels lie along axis 1, whatever its format says."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Shape, TensorInfo, invalid
from aclnn_emu._ops.relabelling import require_format_fits

BATCH_RANKS = range(2, 9)
AXES = kit.provide("axes", lambda input: (0, *range(2, input.rank)))  # all but the channels'


def per_channel(input: TensorInfo) -> Shape:
    return (input.shape[1],)


def format_suits_low_rank(input: TensorInfo) -> None:
    """Such a batch is computed in 4-D, and then gets its format back: norm_tensor_util.cpp."""
    if input.rank < 4:
        require_format_fits(input)


def has_channels(input: TensorInfo) -> None:
    if not input.shape[1]:
        raise invalid(f"input is {input}; it needs at least one channel")
