"""What the products that are summed over all ranks require: matmul_all_reduce's tilings."""

import math

from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import limits, products
from aclnn_emu._ops.distributed.limits import LONGEST, powers_of_two
from aclnn_emu._ops.distributed.products import Blocks
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, INT32, TILING
from aclnn_emu._ops.kit import DType, TensorInfo, invalid
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization.casts import FLOAT8
from aclnn_emu._ops.quantization.declaring import require_choice, require_shape_among

_GROUP_STEP = 32
SENDS_FLOAT8 = 1  # a commQuantMode; any other counts as 0
_PACKED = kit.dtypes("INT64 UINT64")

TRANSFER: list[kit.Function] = [
    limits.one_turn,
    limits.rank_counts({"*": powers_of_two(1, 8), "950": powers_of_two(1, 64)}),
]


def known_engine(commMode: str | None, chip: kit.Chip) -> None:
    if chip.has_register_kernels:
        require_choice("commMode", commMode, ["ai_cpu", "ccu"])
    elif commMode is not None:
        require_choice("commMode", commMode, ["ai_cpu"])


def sums_by_default(reduceOp: str | None) -> None:
    """For where phase 1 passes it on unread: a null stands for the definition's default."""
    if reduceOp is not None:
        limits.sums(reduceOp)


def shapes_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x3: TensorInfo | None,
    output: TensorInfo,
) -> None:
    products.depths_agree(x1, x2)
    kit.require_shape(output, (*x1.shape[:-1], x2.shape[1]))
    kit.require_shape(bias, x2.shape[1:])
    kit.require_shape(x3, output.shape)


def _require_short(x2: TensorInfo, n_too: bool) -> None:
    TILING.within("k", x2.shape[0], 0, LONGEST)
    if n_too:
        TILING.within("n", x2.shape[1], 0, LONGEST)


def quantised_dtypes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    output: TensorInfo,
) -> None:
    reason = f"for an x1 of {x1.dtype}"
    products.require_matching(x1, x2)
    if x1.dtype is not DType.INT8:
        TILING.dtype(bias, FLOAT, reason)
        TILING.dtype(x2Scale, _PACKED | {x1Scale.dtype} if x1Scale else _PACKED, reason)
        if x1Scale and x2Scale.size > 1:  # matmul_all_reduce_apt.cpp would read words as floats
            TILING.dtype(x2Scale, [x1Scale.dtype], f"with {x1Scale.name}")
        return
    ARGUMENTS.dtype(output, HALVES, reason)
    TILING.dtype(bias, INT32, reason)
    if DType.BF16 in (output.dtype, x2Scale.dtype):
        kit.require_same_dtype(output, x2Scale)
    else:
        tokens = "with" if x1Scale else "without"
        reason = f"for an output of FLOAT16 {tokens} scales for tokens"
        TILING.dtype(x2Scale, FLOAT if x1Scale else _PACKED, reason)


def scales_share_dtype(x1Scale: TensorInfo | None, x2Scale: TensorInfo, output: TensorInfo) -> None:
    """Up to V3, phase 1 finds this before the tiling does."""
    if output.dtype is DType.FLOAT16:
        kit.require_same_dtype(x1Scale, x2Scale)


def vector_scales_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    sent_scale: TensorInfo | None,
    summed_scale: TensorInfo | None,
    chip: kit.Chip,
) -> None:
    """Up to V3, whose phase 1 is stricter than the tiling, and hands it x2 as it is viewed."""
    _require_short(x2, chip.has_register_kernels and not x2.layout.packing)
    rows = [x2.shape[1:], (1, x2.shape[1])]
    require_shape_among(x1Scale, [(math.prod(x1.shape[:-1]),)])
    require_shape_among(x2Scale, [(1,), *rows])
    require_shape_among(sent_scale, rows)
    kit.require_same_shape(sent_scale, summed_scale)


def only_integers_are_tiled(x2: TensorInfo) -> None:
    kit.require_plain_format(None if x2.dtype is DType.INT8 else x2)
    if x2.size and x2.format == kit.FRACTAL_NZ:  # quant_matmul_all_reduce_tiling.cpp
        given = f"x2 has format FRACTAL_NZ and storage shape {list(x2.storage_shape)}"
        TILING.require(len(x2.storage_shape) in (2, 4), f"{given}; that needs 2 or 4 dimensions")


def warn_of_turned_tiles(x2: TensorInfo, planning: kit.Planning) -> None:
    """From V4, matmul_all_reduce_util.cpp relabels a transposed view as ND."""
    if x2.format == kit.FRACTAL_NZ and len(x2.storage_shape) == 4 and x2.is_transposed:
        message = "x2 is a transposed view in FRACTAL_NZ, and a card reads its tiles as rows"
        planning.warn_of_product(f"{message}; call aclnnQuantMatmulAllReduceV3")


def warn_of_strided_scale(x2Scale: TensorInfo, planning: kit.Planning) -> None:
    """Only the A2's kernel gets a dense copy: matmul_all_reduce_def.cpp."""
    if planning.chip.has_register_kernels and x2Scale.dtype is not DType.FLOAT8_E8M0:
        limits.warn_unless_dense(x2Scale, planning)


def transfer_fits(
    x1: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    sent_scale: TensorInfo | None,
    summed_scale: TensorInfo | None,
    commQuantMode: int,
    output: TensorInfo,
    chip: kit.Chip,
) -> None:
    # matmul_all_reduce_apt.cpp has no other kernel. The A2 then sends the sums as they are.
    if commQuantMode == SENDS_FLOAT8 and chip.has_register_kernels:
        TILING.dtype(x1, products.MIXABLE, "with commQuantMode 1")
        by_token = x1Scale and x1Scale.rank == 1 and max(x1Scale.size, x2Scale.size) > 1
        message = "commQuantMode 1 needs FLOAT scales for tokens, and for channels if m is 1"
        TILING.require(by_token, message)
    elif sent_scale and summed_scale:
        TILING.dtype(x1, [DType.INT8], f"with {sent_scale.name}")
    if bool(sent_scale) != bool(summed_scale):
        raise invalid("commQuantScale1Optional and commQuantScale2Optional go together")
    kit.require_same_dtype(output, sent_scale, summed_scale)
    n = output.shape[-1]
    for each in (sent_scale, summed_scale):
        require_shape_among(each, [(n,), (1, n), (n, 1)])


def quantised_sizes(x1: TensorInfo, x2: TensorInfo) -> None:
    TILING.require(x1.shape[-1], f"x1 is {x1}; k cannot be 0")
    _require_short(x2, not x2.is_transposed)


def any_scales_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    blocks: Blocks | None,
    chip: kit.Chip,
    planning: kit.Planning,
) -> None:
    if not blocks:
        n = x2.shape[1]
        whole = [(1,), (1, 1)] if chip.has_register_kernels else [(1,)]
        require_shape_among(x1Scale, [(math.prod(x1.shape[:-1]),)])
        require_shape_among(x2Scale, [*whole, (n,), (1, n), (n, 1), (1, 1, n)])
        # quant_matmul_all_reduce_tiling_950.cpp sees a transposed view as it is stored.
        is_turned = x2.is_transposed and x2Scale.strides == (1, x2Scale.shape[0])
        last = x2Scale.shape[0 if is_turned else -1]
        if chip.has_register_kernels and last == 1 < x2Scale.size:
            message = f"x2Scale is stored as a column; on {chip.family} its first element"
            planning.warn_of_product(f"{message} scales every channel, so give it shape [{n}]")
    elif blocks.is_mx:
        message = f"x1 is {x1}; the tiling takes MX scales for only one batch"
        ARGUMENTS.require(math.prod(x1.shape[:-2]) == 1, message)
        ARGUMENTS.require(x2.is_transposed, "with MX scales, x2 must be a transposed view")
        message = f"x2 is {x2}; the tiling takes MX scales for one column only if k is at most 64"
        ARGUMENTS.require(x2.shape[1] > 1 or x2Scale.size == 2, message)
        products.require_whole_pairs(x1)


def tiled_weight_fits(
    x2: TensorInfo, scale: TensorInfo, antiquantGroupSize: int, chip: kit.Chip
) -> None:
    if x2.format_name == "FRACTAL_NZ":
        stored, given = list(x2.storage_shape), "x2 has format FRACTAL_NZ"
        message = f"{given} and storage shape {stored}; that needs 4 dimensions"
        TILING.require(len(stored) == 4, message)
        TILING.require(not chip.has_register_kernels, f"{given}; allowed on {chip.family}: ND")
        ARGUMENTS.dtype(x2, [DType.INT8], "in FRACTAL_NZ")
        by_channel = scale.size > 1 and not antiquantGroupSize
        TILING.require(by_channel, f"{given}, so it needs one scale for each channel")


def weight_scales_fit(
    x2: TensorInfo, scale: TensorInfo, offset: TensorInfo | None, antiquantGroupSize: int
) -> None:
    (k, n), size = x2.shape, antiquantGroupSize
    if not k:  # nothing reads them
        for each in filter(None, (scale, offset)):
            TILING.require(each.size, f"{each.name} is {each}; it cannot be empty")
        return
    if size < 0 or size % _GROUP_STEP or (size and size >= k):
        allowed = f"0, or a multiple of {_GROUP_STEP} below k, which is {k}"
        raise invalid(f"antiquantGroupSize is {size}; allowed: {allowed}")
    require_shape_among(scale, [(-(-k // size), n)] if size else [(1,), (n,), (1, n)])
    kit.require_same_shape(scale, offset)


def scales_lie_as_the_weight(x2: TensorInfo, *scales: TensorInfo | None) -> None:
    for each in scales:
        if each and each.rank == 2 and min(each.shape) > 1:
            message = f"{each.name} and x2 must both be transposed views, or neither"
            ARGUMENTS.require(each.is_contiguous != x2.is_transposed, message)


def weight_suits_kernel(
    x2: TensorInfo,
    scale: TensorInfo,
    offset: TensorInfo | None,
    antiquantGroupSize: int,
    chip: kit.Chip,
) -> None:
    _require_short(x2, True)
    if x2.dtype in FLOAT8:
        fits = scale.size > 1 and not (offset or antiquantGroupSize)
        TILING.require(fits, f"x2 is {x2}, so it needs a scale for each channel, and no offset")
    elif antiquantGroupSize and chip.has_register_kernels:
        step = 8 * _GROUP_STEP // x2.dtype.bits
        message = f"x2 is {x2}; with scales for groups, {step} must divide both of its sizes"
        TILING.require(not any(size % step for size in x2.shape), message)
