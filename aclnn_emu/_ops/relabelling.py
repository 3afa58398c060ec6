"""A format is mostly a label here, but a card may give a result the format of its output."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo

_RANKS = {
    "NCL": 3,
    **dict.fromkeys(("NCHW", "NHWC", "HWCN", "FRACTAL_Z", "FRACTAL_Z_3D"), 4),
    **dict.fromkeys(("NCDHW", "NDHWC", "DHWCN", "NC1HWC0"), 5),
    "NDC1HWC0": 6,
}


def require_format_of_rank(tensor: TensorInfo, rank: int) -> None:
    """ReFormat and TransData, in transdata.cpp, know how many dimensions a format has."""
    if rank != (needed := _RANKS.get(tensor.format_name, rank)):
        raise kit.refused(
            f"{tensor.name} has format {tensor.format_name}, for which a card requires "
            f"{needed} dimensions, not {rank}"
        )


def require_format_fits(*tensors: TensorInfo) -> None:
    for each in tensors:
        if each.size:
            require_format_of_rank(each, each.rank)


def format_fits(*names: str) -> kit.Step:
    return kit.given(require_format_fits, *names)
