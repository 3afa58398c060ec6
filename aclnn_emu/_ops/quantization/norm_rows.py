"""What quantising norms share: they work on rows as long as gamma, whatever its shape."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, TensorInfo, invalid, require_dtype
from aclnn_emu._ops.norm.moments import apply_affine
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.quantization.casts import FLOAT8, affine, saturated

SHORTEST_310P_ROW = 32  # of INT8, since it stores whole blocks of 32 bytes


def require_row_factors(
    x: TensorInfo, gamma: TensorInfo, beta: TensorInfo | None, *factors: TensorInfo | None
) -> None:
    """beta has as many values as gamma; so have the scales and offsets, or they have one."""
    if gamma.shape not in (x.shape[-gamma.rank :], (1,) * (gamma.rank - 1) + x.shape[-1:]):
        raise invalid(f"{gamma.name} is {gamma}; its shape must end that of {x.name}, {x}")
    for each in filter(None, (beta, *factors)):
        if each.size != gamma.size and (each is beta or each.size != 1):
            raise invalid(f"{each.name} is {each}, which does not match {gamma.name}, {gamma}")


def warn_of_lost_rows(x: TensorInfo, gamma: TensorInfo, planning: kit.Planning) -> None:
    """For tilings that count as rows only the axes of x before as many as gamma has."""
    if x.shape[-gamma.rank :] != gamma.shape and x.size > gamma.size:
        given = f"{gamma.name} is {gamma}, which does not end the shape of {x.name}, {x}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{given}; a card computes only some rows")


def warn_of_single_factors(
    gamma: TensorInfo, planning: kit.Planning, *factors: TensorInfo | None
) -> None:
    """For kernels that read a whole row of each, whatever its shape."""
    if short := [each for each in factors if each and each.size < gamma.size]:
        message = f"{short[0].name} is {short[0]}, but a card reads {gamma.size} values from it"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def warn_of_short_rows(x: TensorInfo, gamma: TensorInfo, planning: kit.Planning) -> None:
    """As in add_rms_norm_quant_base.h, layer_norm_quant_helper.h and its twin for the sum."""
    chip = planning.chip
    if not chip.has_split_cores and gamma.size < min(SHORTEST_310P_ROW, x.size):
        fault = f"rows of under {SHORTEST_310P_ROW} elements overwrite each other"
        planning.warn_of_product(f"{x.name} is {x}; on {chip.family}, {fault}")


def warn_of_zero_tokens(y: TensorInfo, scales: Array | None, launch: kit.Launch) -> None:
    """For kernels that divide by a dynamic scale of 0. Only an integer result hides the NaN."""
    if y.dtype in FLOAT8 and scales is not None and not scales.all():
        launch.warn_of_product(f"a token's result is all zeros; a card gives it NaN in {y.dtype}")


def require_zero_points(
    x: TensorInfo, scale: DType, *zero_points: TensorInfo | None, takes_int8: bool = False
) -> None:
    """The dtypes that the 950's kernels pair: rms_norm_quant_v2_def.cpp and its kin."""
    allowed = {scale}
    if x.dtype is not DType.FLOAT:
        allowed |= {DType.INT32} if scale is DType.FLOAT else {DType.INT8} if takes_int8 else set()
    for each in filter(None, zero_points):
        require_dtype(each.name, each.dtype, allowed, "")


def as_rows(x: Array, gamma: Array) -> Array:
    return x.reshape(-1, gamma.size)


def rms_rows(x: Array, gamma: Array, beta: Array | None, epsilon: float) -> tuple[Array, Array]:
    """The RMS norm as rows; and the inverse root mean squares."""
    y, rstd = rms_normalized(as_rows(x, gamma), gamma.ravel(), epsilon)
    return apply_affine(y, None, None if beta is None else beta.ravel()), rstd


def statically(
    rows: Array, scale: Array | None, offset: Array | None, divides: bool, y: TensorInfo
) -> Array | None:
    """Without a scale there is no result."""
    if scale is None:
        return None
    offset = None if offset is None else offset.ravel()
    return saturated(affine(rows, scale.ravel(), offset, divides), y.dtype)
