"""Lays a convolution's weight out ahead, in the FRACTAL_Z that the cube unit reads."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.convolution.limits import MAX_GROUPS
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op


def require_plain_2d(
    name: str, shape: Shape, transposed: bool, groups: int, chip: kit.Chip
) -> None:
    if not chip.has_inference_weights:
        raise invalid(f"{chip.family} takes no convolution weight in FRACTAL_Z")
    if len(shape) != 4 or min(shape) < 0:
        raise invalid(f"{name} is {list(shape)}; it needs 4 sizes, none of them negative")
    if transposed or not groups:
        raise invalid(
            f"transposed is {transposed} and groups is {groups}; allowed: False, and not 0"
        )


def filter_blocks(shape: Shape, groups: int, dtype: DType = DType.FLOAT16) -> kit.FilterBlocks:
    if not 0 < groups <= MAX_GROUPS or shape[0] % groups:
        allowed = f"a divisor of the {shape[0]} filters, up to {MAX_GROUPS}"
        raise kit.refused(f"groups is {groups}; it must be {allowed}")
    return kit.FilterBlocks(shape, "NCHW", kit.usual_width(dtype.bits), groups)


def _in_blocks(
    source: TensorInfo,
    target: TensorInfo,
    transposed: bool,
    groups: int,
    chip: kit.Chip,
    planning: kit.Planning,
) -> TensorInfo:
    require_plain_2d("the shape of weightIn", source.shape, transposed, groups, chip)
    kit.require_contiguous(target)
    if bool(source.size) != bool(target.size):
        raise invalid(f"weightIn is {source} and weightOut is {target}; only both can be empty")
    kit.stop_if_empty(source)
    blocks = filter_blocks(source.shape, groups)
    view = source.shape, kit.row_major(source.shape), target.offset
    planning.redescribed = kit.Layout(*view, target.dtype, kit.FRACTAL_Z, blocks.storage_shape)
    return planning.rebind(target.name, planning.redescribed.packed_as(blocks))


@op(
    "aclnnTransConvolutionWeight",
    "aclnn_trans_convolution_weight.h",
    Input("weightIn", kit.dtypes("FLOAT FLOAT16"), formats="NCHW", alias="source"),
    kit.Bool("transposed"),
    kit.Value("groups", const=True),
    # The vendor's descriptor keeps NCHW as its view's format, so it can be an output again.
    Output("weightOut", kit.dtypes("FLOAT16"), formats="NCHW FRACTAL_Z", alias="target"),
    checks=[kit.provide("target", _in_blocks)],
    widens=False,
    products="310P",
)
def trans_convolution_weight(source: Array) -> Array:
    """Converts a weight to FLOAT16 in FRACTAL_Z; phase 1 updates the output's descriptor."""
    return source
