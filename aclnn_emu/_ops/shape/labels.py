"""What a format's name says of a tensor's rank."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Shape, TensorInfo

_RANKS = {
    "NCL": 3,
    **dict.fromkeys(("NCHW", "NHWC", "HWCN", "FRACTAL_Z", "FRACTAL_Z_3D"), 4),
    **dict.fromkeys(("NCDHW", "NDHWC", "DHWCN", "NC1HWC0"), 5),
    "NDC1HWC0": 6,
}


def require_rank_of_format(tensor: TensorInfo, shape: Shape) -> None:
    """Where the vendor labels this shape with the tensor's format: transdata.cpp."""
    rank = _RANKS.get(tensor.format_name, len(shape))
    if len(shape) != rank:
        given = f"{tensor.name} has format {tensor.format_name} for the shape {list(shape)}"
        raise kit.refused(f"{given}; that format needs {rank} dimensions")
