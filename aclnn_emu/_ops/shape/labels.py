"""What a format's name says of a tensor's rank."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import TensorInfo

_RANKS = {
    "NCL": 3,
    **dict.fromkeys(("NCHW", "NHWC", "HWCN", "FRACTAL_Z", "FRACTAL_Z_3D"), 4),
    **dict.fromkeys(("NCDHW", "NDHWC", "DHWCN", "NC1HWC0"), 5),
    "NDC1HWC0": 6,
}


def require_rank_of_format(tensor: TensorInfo) -> None:
    """Where the vendor gives a result this tensor's format, or converts to it: transdata.cpp."""
    rank = _RANKS.get(tensor.format_name, tensor.rank)
    if tensor.rank != rank:
        given = f"{tensor.name} is {tensor} in {tensor.format_name}"
        raise kit.refused(f"{given}; that format needs {rank} dimensions")
