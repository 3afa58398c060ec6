"""The shapes of a batch whose channels lie along axis 1, whatever its format says."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Shape, TensorInfo, invalid
from aclnn_emu._ops.relabelling import require_format_fits

BATCH_RANKS = range(2, 9)
AXES = kit.provide("axes", lambda input: (0, *range(2, input.rank)))  # all but the channels'
FORMATS_OF_950 = ("NCHW", "NHWC", "NCDHW", "NDHWC", "ND")  # of batch_norm_v3_def.cpp


def per_channel(input: TensorInfo) -> Shape:
    return (input.shape[1],)


def format_suits_low_rank(input: TensorInfo) -> None:
    """Such a batch is computed in 4-D, and then gets its format back: norm_tensor_util.cpp."""
    if input.rank < 4:
        require_format_fits(input)


def require_layout(input: TensorInfo, chip: kit.Chip, *formats: str) -> None:
    """With under 4 dimensions, or over 5, the vendor gives the kernel a format of its own."""
    allowed = [each for each in formats if each == "ND" or len(each) == input.rank]
    if input.rank in (4, 5) and input.format_name not in allowed:
        given = f"input has {input.rank} dimensions and format {input.format_name}"
        raise kit.refused(f"{given}; {chip.family} requires {' or '.join(allowed)}")


def has_channels(input: TensorInfo) -> None:
    if not input.shape[1]:
        raise invalid(f"input is {input}; it needs at least one channel")
