"""Quantisation after a linear map that spreads a token's outliers over its channels."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.microscaling import blocks, scales
from aclnn_emu._ops.microscaling.declaring import HALVES, recipe_for, require_dense_scales
from aclnn_emu._ops.microscaling.scales import BLOCK, E8M0, Recipe, scale_shape
from aclnn_emu._ops.moving import more_on_950
from aclnn_emu._ops.quantization.casts import INTEGERS, LIMITS, dynamic
from aclnn_emu._ops.quantization.declaring import (
    FLOAT,
    quantized_out,
    require_choice,
    require_shape_among,
    stored_shape,
)
from aclnn_emu._ops.quantization.groups import MOST_GROUPS

_E2M1 = kit.dtypes("FLOAT4_E2M1")
_MOST_FACTOR_SIZE = 256
_MOST_TOKENS = 262144


def _require_scale_dtype(tensor: TensorInfo, recipe: Recipe | None) -> None:
    kit.require_dtype(tensor.name, tensor.dtype, E8M0 if recipe else FLOAT, "")


def _require_room(tensor: TensorInfo, shape: Shape) -> None:
    """The kernel fills the first elements of an MX output, whose sizes nothing checks."""
    if tensor.rank != len(shape) or tensor.size < math.prod(shape):
        raise invalid(f"{tensor.name} is {tensor}; it needs the rank and the room of {list(shape)}")


def _flat_recipe(
    x: TensorInfo,
    kroneckerP1: TensorInfo,
    kroneckerP2: TensorInfo,
    clipRatio: float,
    dstTypeMax: float,
    out: TensorInfo,
    quantScale: TensorInfo,
) -> Recipe | None:
    count, rows, columns = x.shape
    if max(rows, columns) > _MOST_FACTOR_SIZE:
        raise invalid(f"x is {x}; its last two sizes are at most {_MOST_FACTOR_SIZE}")
    if count > _MOST_TOKENS or columns % 2:
        raise invalid(f"x is {x}; allowed: {_MOST_TOKENS} tokens, and an even last size")
    if dstTypeMax and not 6 <= dstTypeMax <= 12:
        raise invalid(f"dstTypeMax is {dstTypeMax}; allowed: 0, or 6 to 12")
    if not 0 < clipRatio <= 1:
        raise invalid(f"clipRatio is {clipRatio}; it must be above 0, and at most 1")
    is_mx = out.dtype in _E2M1
    kit.require_shape(kroneckerP1, (rows, rows))
    require_shape_among(kroneckerP2, [(columns, columns), *[(0, 0)] * is_mx])
    recipe = recipe_for(out, out.dtype, None, 2 * bool(dstTypeMax), dstTypeMax) if is_mx else None
    _require_scale_dtype(quantScale, recipe)
    if is_mx:
        _require_room(out, (count, rows * columns))
        _require_room(quantScale, scale_shape((count, rows * columns)))
    else:
        kit.require_shape(out, stored_shape(x, out))
    kit.require_shape(quantScale, (count, *quantScale.shape[1:]) if is_mx else (count,))
    require_dense_scales(quantScale)
    return recipe


def _mx_goes_straight_out(
    y: TensorInfo, scale: TensorInfo, recipe: Recipe | None, planning: kit.Planning
) -> None:
    """The kernel gets the caller's own MX outputs: flat_quant.cpp, rotate_quant.cpp."""
    if recipe:
        kit.note_copy_onto_itself(planning, y, scale)


def _empty_factor_is_read(x: TensorInfo, kroneckerP2: TensorInfo, planning: kit.Planning) -> None:
    """flat_quant_high_v2.h, which takes the other sizes, always multiplies by it."""
    if not kroneckerP2.size and (x.shape[1] % 16 or x.shape[2] % 16):
        planning.warn_of_product(
            f"x is {x}; a card reads the empty kroneckerP2 unless 16 divides its last two sizes"
        )


def _keeps_format(x: TensorInfo, out: TensorInfo) -> None:
    """INT4 is copied from a tensor in x's format; FP4 goes straight to out: flat_quant.cpp."""
    if out.dtype in INTEGERS and x.format not in (kit.ND, out.format):
        raise invalid(f"out has format {out.format_name}; it must be that of x, {x.format_name}")


def _group_list_fits(groupList: TensorInfo | None, groupListType: int, chip: kit.Chip) -> None:
    if groupList and chip.has_register_kernels:
        raise invalid(f"{groupList.name} must be null on {chip.family}")
    if groupList and groupListType not in range(3):
        raise invalid(f"groupListType is {groupListType}; allowed: 0 to 2")
    if groupList:
        if groupList.shape[0] > MOST_GROUPS:
            raise invalid(f"{groupList.name} is {groupList}; allowed: {MOST_GROUPS} groups")
        kit.require_shape(groupList, (groupList.shape[0], *[2] * (groupListType == 2)))


def _grouped_tokens(groupList: Array, groupListType: int) -> int:
    """Its rows are the groups' ends, their sizes, or pairs of a number and a size."""
    counts = groupList[:, 1] if groupListType == 2 else groupList
    return int((counts if groupListType else counts[-1:]).sum())


@op(
    "aclnnFlatQuantV3",
    "aclnn_flat_quant_v3.h",
    Input("x", HALVES, ranks=[3]),
    Input("kroneckerP1", HALVES),
    Input("kroneckerP2", HALVES),
    kit.Indices("groupListOptional", {DType.INT64}, ranks=[1, 2], optional=True, alias="groupList"),
    kit.Real("clipRatio"),
    kit.Real("dstTypeMax"),
    kit.Value("groupListType"),
    Output("out", more_on_950(kit.dtypes("INT4 INT32"), _E2M1), coded=True, spare=True),
    Output("quantScale", FLOAT | E8M0, coded=True, spare=True),
    checks=[
        kit.same_dtype("x", "kroneckerP1", "kroneckerP2"),
        kit.not_empty("x"),
        kit.plain_format("x", "out", "quantScale"),
        kit.provide("recipe", _flat_recipe),
        _group_list_fits,
        _keeps_format,
        _empty_factor_is_read,
        kit.given(_mx_goes_straight_out, "out", "quantScale"),
    ],
    masks="x",
    products=kit.SINCE_A2,
)
def flat_quant(
    x: Array,
    kroneckerP1: Array,
    kroneckerP2: Array,
    groupList: Array | None,
    clipRatio: float,
    groupListType: int,
    recipe: Recipe | None,
    out: TensorInfo,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """P1 @ x @ P2 for each token that a group covers, quantised to INT4 or to MX FP4."""
    count = len(x) if groupList is None else _grouped_tokens(groupList, groupListType)
    if count <= 0:  # it stands for all (tensor_utils.h), which a program need not have written
        count = len(x)
        launch.unused("x")
    used = x[:count]
    y = kroneckerP1 @ (used @ kroneckerP2 if kroneckerP2.size else used)
    if len(y) < len(x):  # the other tokens and their scales become zero: flat_quant_vec.h
        y = np.pad(y, [(0, len(x) - len(y)), (0, 0), (0, 0)])
    if recipe:  # from BF16, whatever the dtype of x: flat_quant_high_v2.h, block_flat_quant.h
        return scales.quantized(kit.rounded(y, DType.BF16).reshape(len(y), -1), recipe)
    return dynamic(y, out.dtype, (1, 2), largest=LIMITS[out.dtype][1] / clipRatio)


flat_quant.variant(
    "aclnnFlatQuantV2",
    header="aclnn_flat_quant_v2.h",
    fixed={"groupList": None, "groupListType": 0},
    products="950",
).variant(
    "aclnnFlatQuant", header="aclnn_flat_quant.h", fixed={"dstTypeMax": 0}, products=kit.SINCE_A2
)


def _rotation_fits(x: TensorInfo, rotation: TensorInfo, axis: int, trans: bool) -> None:
    size, channels = rotation.shape[-1], x.shape[-1]
    if not size or channels % size:
        raise invalid(f"rotation is {rotation}; its size must divide the last of x, {x}")
    require_shape_among(rotation, [(size, size), (channels // size, size, size)])
    if axis != x.rank - 1 or trans:
        raise invalid("axis must be the last dimension of x, and trans must be false")


def _sizes_suit_kernel(x: TensorInfo, rotation: TensorInfo, chip: kit.Chip) -> None:
    """As in aclnn_rotate_quant.cpp."""
    size, channels = rotation.shape[-1], x.shape[-1]
    if chip.has_register_kernels:
        if size not in (32, 64, 128):
            raise invalid(f"rotation is {rotation}; allowed sizes on the 950: 32, 64, 128")
    elif x.rank != 2 or rotation.rank != 2 or channels % 8:
        needs = "two matrices, and channels in multiples of 8"
        raise invalid(f"x is {x} and rotation is {rotation}; {chip.family} requires {needs}")


def _sizes_suit_tiling(x: TensorInfo, rotation: TensorInfo, chip: kit.Chip) -> None:
    size, channels = rotation.shape[-1], x.shape[-1]
    if not (chip.has_register_kernels or (128 <= channels <= 16000 and 16 <= size <= 1024)):
        needs = "at least 128 and at most 16000 channels, in blocks of 16 to 1024"
        raise kit.refused(f"x is {x} and rotation is {rotation}; {chip.family} requires {needs}")


def _rotated_recipe(
    x: TensorInfo,
    alpha: TensorInfo | None,
    roundMode: str | None,
    scaleAlg: int,
    dstTypeMax: float,
    yOut: TensorInfo,
    scaleOut: TensorInfo,
) -> Recipe | None:
    recipe = None
    if yOut.dtype not in INTEGERS:
        if (scaleAlg == 2) != bool(dstTypeMax):
            given = f"scaleAlg is {scaleAlg} and dstTypeMax is {dstTypeMax}"
            raise invalid(f"{given}; scaleAlg 2 needs one from 6 to 12, and the others 0")
        recipe = recipe_for(yOut, yOut.dtype, roundMode, scaleAlg, dstTypeMax)
        recipe = recipe._replace(flushes=recipe.limit in (0, 6, 7))  # block_epilogue_rotate_quant.h
    elif alpha or scaleAlg or dstTypeMax:
        raise invalid(f"yOut is {yOut.dtype}, so alpha must be null, and scaleAlg and dstTypeMax 0")
    require_choice("roundMode", "rint" if roundMode is None else roundMode, scales.ROUNDINGS)
    kit.require_shape(yOut, stored_shape(x, yOut))
    _require_scale_dtype(scaleOut, recipe)
    kit.require_shape(scaleOut, scale_shape(x.shape) if recipe else x.shape[:-1])
    require_dense_scales(scaleOut)
    return recipe


def _integers_round_to_even(
    roundMode: str | None, recipe: Recipe | None, planning: kit.Planning
) -> None:
    """As in op_kernel/rotate_quant.h."""
    if not recipe and roundMode not in (None, "rint"):
        message = f'roundMode is "{roundMode}", but {planning.chip.family} always takes "rint"'
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


@op(
    "aclnnRotateQuant",
    "aclnn_rotate_quant.h",
    Input("x", HALVES, ranks=range(1, 8)),
    Input("rotation", HALVES, ranks=[2, 3]),
    Input("alpha", {DType.BF16}, shape=lambda: (1,), optional=True),
    kit.Axis("axis", "x"),
    kit.Text("roundMode", "char *"),
    kit.Value("scaleAlg"),
    kit.Real("dstTypeMax"),
    kit.Bool("trans"),
    quantized_out("yOut", {"*": INTEGERS - {DType.INT4}, "950": scales.FLOAT8 | _E2M1}),
    Output("scaleOut", FLOAT | E8M0, coded=True),
    checks=[
        kit.same_dtype("x", "rotation"),
        kit.plain_format("x", "rotation", "yOut", "scaleOut"),
        _rotation_fits,
        _sizes_suit_kernel,
        kit.provide("recipe", _rotated_recipe),
        kit.done_if_empty("x"),
        _sizes_suit_tiling,
        _integers_round_to_even,
        kit.given(_mx_goes_straight_out, "yOut", "scaleOut"),
    ],
    promotion=kit.in_float,
    products=kit.SINCE_A2,
)
def rotate_quant(
    x: Array, rotation: Array, alpha: Array | None, recipe: Recipe | None, yOut: TensorInfo
) -> tuple[Array, Array]:
    """Multiplies each block of channels by a matrix, then quantises by token or to MX."""
    size = rotation.shape[-1]
    parts = x.reshape(-1, x.shape[-1] // size, size).swapaxes(0, 1)
    y = (parts @ rotation).swapaxes(0, 1).reshape(x.shape)
    if not recipe:
        return dynamic(y, yOut.dtype)
    y = kit.rounded(y, DType.BF16)  # whatever the dtype of x: rotate_quant_basic_cmct.h
    if alpha is not None and 0 < alpha.item() < 1:
        limits = kit.rounded(alpha * blocks.maxima(np.abs(y), -1, BLOCK), DType.BF16)
        limits = blocks.spread(limits, -1, BLOCK, x.shape[-1])
        y = y.clip(-limits, limits)
    return scales.quantized(y, recipe)
