"""Batch normalisation with given statistics, and its gradient in two steps.

Between the steps, SyncBatchNorm adds up the devices' sums.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.norm.channels import (
    AXES,
    BATCH_RANKS,
    FORMATS_OF_950,
    format_suits_low_rank,
    has_channels,
    per_channel,
    require_layout,
)
from aclnn_emu._ops.norm.moments import inverse_deviation, total

_SUMS = ("sumDy", "sumDyXmu", "gradWeight", "gradBias")


def _vector(name: str, *, optional: bool = False, const: bool = True) -> Input:
    return Input(
        name, kit.FLOATS, promotes=False, shape=per_channel, optional=optional, const=const
    )


def _standardized_axes(input: TensorInfo, mean: TensorInfo, chip: kit.Chip) -> Shape:
    """The vendor checks axis 1, and then runs aclnnBatchNorm: aclnn_batch_norm_elemt.cpp."""
    axis = 1
    if chip.has_register_kernels and input.size:
        require_layout(input, chip, *FORMATS_OF_950)
        if input.rank in (4, 5) and input.format_name.endswith("C"):
            axis = input.rank - 1
            kit.require_shape(mean, per_channel(input))
            kit.require_result_shape(mean, (input.shape[axis],))
    return tuple(each for each in range(input.rank) if each != axis)


def _by_way_of_variance(invstd: Array, eps: float, dtype: DType) -> Array:
    """What is left of invstd after the steps of aclnn_batch_norm_elemt.cpp, each in its dtype."""
    inverse = kit.rounded(1 / kit.rounded(np.square(invstd), dtype), dtype)
    return inverse_deviation(kit.rounded(inverse - kit.rounded(eps, dtype), dtype), eps)


@op(
    "aclnnBatchNormElemt",
    "aclnn_batch_norm_elemt.h",
    Input("input", kit.FLOATS, ranks=BATCH_RANKS),
    _vector("weight", optional=True),
    _vector("bias", optional=True),
    _vector("mean", const=False),
    _vector("invstd", const=False),
    kit.Real("eps"),
    Output("output", kit.FLOATS, alias="out"),
    checks=[
        kit.same_format("input", "out"),
        kit.plain_format("input"),
        kit.same_shape("input", "out"),
        has_channels,
        format_suits_low_rank,
        kit.out_is_not_cast,
        kit.provide("axes", _standardized_axes),
    ],
    products=kit.SINCE_910,
    may_alias="input",
    if_null=kit.Status.PARAM_INVALID,  # aclnn_batch_norm_elemt.cpp
)
def _elemt(
    input: Array,
    weight: Array | None,
    bias: Array | None,
    mean: Array,
    invstd: Array,
    invstd_info: TensorInfo,
    eps: float,
    axes: Shape,
    launch: kit.Launch,
) -> Array:
    """Standardises each channel by given statistics. invstd includes eps, which has no effect."""
    scale, dtype = np.abs(invstd), invstd_info.dtype
    if not np.allclose(_by_way_of_variance(invstd, eps, dtype), scale, 0.1, equal_nan=True):
        launch.warn_of_product(
            f"invstd is {dtype} and eps is {eps}; a card takes eps from 1 / invstd^2 in that "
            "dtype, which here overflows or loses invstd"
        )
    result: Array = input - np.expand_dims(mean, axes)
    result *= np.expand_dims(scale if weight is None else scale * weight, axes)
    if bias is not None:
        result += np.expand_dims(bias, axes)
    return result


def _wanted_sums(
    inputG: bool, weightG: bool, biasG: bool, *outputs: TensorInfo | None
) -> tuple[TensorInfo | None, ...]:
    """With None for the others."""
    rows = list(zip(_SUMS, outputs, (inputG, inputG, weightG, biasG), strict=True))
    for name, output, is_wanted in rows:
        if is_wanted and output is None:
            raise kit.missing(name)
    return tuple(output if is_wanted else None for _, output, is_wanted in rows)


def _sums_fit(input: TensorInfo, wanted: tuple[TensorInfo | None, ...]) -> None:
    kit.require_plain_format(*wanted)
    for each in filter(None, wanted):
        kit.require_dtype(each.name, each.dtype, kit.FLOATS, "")
        kit.require_shape(each, per_channel(input))


def _has_samples(
    gradOut: TensorInfo, input: TensorInfo, mean: TensorInfo, invstd: TensorInfo, chip: kit.Chip
) -> bool:
    """Without any, only the 950 writes its zeros."""
    if not chip.has_register_kernels:
        kit.stop_if_empty(gradOut, input, mean, invstd)
    if not (gradOut.size and input.size and mean.size and invstd.size):
        return False
    are_alike = (gradOut.rank, gradOut.shape[1]) == (input.rank, input.shape[1])
    if not (are_alike and kit.broadcast(gradOut.shape, input.shape)):  # a card multiplies them
        kit.require_result_shape(gradOut, input.shape)
    for each in (mean, invstd):
        if each.size != input.shape[1] or chip.has_register_kernels:  # elewise_tiling.cpp
            kit.require_result_shape(each, per_channel(input))
    return True


def _require_cast_to_float(tensor: TensorInfo | None, chip: kit.Chip) -> None:
    """The 950's Cast takes no empty tensor: cast_tiling.cpp."""
    if chip.has_register_kernels and tensor and not tensor.size and tensor.dtype != DType.FLOAT:
        given = f"{tensor.name} is {tensor}"
        raise kit.refused(f"{given}; {chip.family} takes an empty one only in FLOAT")


def _kernels_take(
    invstd: TensorInfo,
    weight: TensorInfo | None,
    wanted: tuple[TensorInfo | None, ...],
    has_samples: bool,
    chip: kit.Chip,
) -> None:
    """gradWeight is made like invstd, and weight is cast, though it has no use."""
    if has_samples:
        kit.require_result_shape(wanted[2], invstd.shape)
        kit.require_result_format(invstd, wanted[2])
        _require_cast_to_float(weight, chip)


@op(
    "aclnnBatchNormReduceBackward",
    "aclnn_batch_norm_backward_reduce.h",
    Input("gradOut", kit.FLOATS, ranks=BATCH_RANKS),
    Input("input", kit.FLOATS, ranks=BATCH_RANKS),
    Input("mean", kit.FLOATS, promotes=False),
    Input("invstd", kit.FLOATS, promotes=False),
    Input("weight", optional=True, promotes=False),
    *(kit.Bool(each, const=True) for each in ("inputG", "weightG", "biasG")),
    *(Output(each, optional=True, broadcasts=True) for each in _SUMS),
    checks=[
        kit.provide("wanted", kit.given(_wanted_sums, "inputG", "weightG", "biasG", *_SUMS)),
        kit.same_dtype("gradOut", "input"),
        kit.same_format("gradOut", "input"),
        kit.plain_format("gradOut", "mean", "invstd"),
        has_channels,
        _sums_fit,
        kit.provide("has_samples", _has_samples),
        _kernels_take,
        AXES,
    ],
    products=kit.SINCE_910,
)
def _reduce_backward(
    gradOut: Array,
    input: Array,
    mean: Array,
    invstd: Array,
    wanted: tuple[TensorInfo | None, ...],
    has_samples: bool,
    axes: Shape,
    launch: kit.Launch,
) -> list[Array | float | None]:
    """A device's sums for aclnnBatchNormElemtBackward, and the parameters' gradients."""
    launch.unused("weight")  # no sum depends on it
    if not has_samples:
        return [0.0 if each else None for each in wanted]
    plain = total(gradOut, axes).ravel()
    # The mean comes last, so infinities may cancel: sync_batch_norm_backward_reduce_dag.h.
    centred = total(gradOut * input, axes).ravel() - mean.ravel() * plain
    sums = plain, centred, centred * invstd.ravel(), plain
    return [value if each else None for each, value in zip(wanted, sums, strict=True)]


def _half_if_all_are(*operands: TensorInfo | None) -> DType:
    """A null weight is made in FLOAT: aclnn_batch_norm_elemt_backward.cpp."""
    are_half = all(each and each.dtype is DType.FLOAT16 for each in operands)
    return DType.FLOAT16 if are_half else DType.FLOAT


@op(
    "aclnnBatchNormElemtBackward",
    "aclnn_batch_norm_elemt_backward.h",
    Input("gradOut", kit.FLOATS, shape="input"),
    Input("input", kit.FLOATS, ranks=BATCH_RANKS),
    _vector("mean"),
    _vector("invstd"),
    _vector("weight", optional=True),
    _vector("sumDy"),
    _vector("sumDyXmu"),
    Input("counter", kit.dtypes("FLOAT FLOAT16 INT32"), promotes=False, const=False),
    Output("gradInput", kit.FLOATS, shape="input", casts=True),
    promotion=kit.given(
        _half_if_all_are, "gradOut", "input", "mean", "invstd", "weight", "sumDy", "sumDyXmu"
    ),
    checks=[
        kit.plain_format("gradOut", "input", "gradInput"),
        has_channels,
        kit.keeps_format("input", "gradInput"),  # batch_norm_elemt_backward.cpp
        lambda input, counter, chip: _require_cast_to_float(counter if input.size else None, chip),
        AXES,
    ],
    products=kit.SINCE_910,
    may_alias="gradOut input",
)
def _elemt_backward(
    gradOut: Array,
    input: Array,
    mean: Array,
    invstd: Array,
    weight: Array | None,
    sumDy: Array,
    sumDyXmu: Array,
    counter: Array,
    axes: Shape,
    promoted: DType,
) -> Array:
    """The gradient of the input, from the sums over all devices and their numbers of samples."""
    count = np.float32(counter.sum(dtype=np.float64))
    # The kernel gets the two means in its own dtype: aclnn_batch_norm_elemt_backward.cpp.
    slope = np.square(invstd) * kit.rounded(sumDyXmu / count, promoted)
    result: Array = gradOut - np.expand_dims(kit.rounded(sumDy / count, promoted), axes)
    result -= (input - np.expand_dims(mean, axes)) * np.expand_dims(slope, axes)
    result *= np.expand_dims(invstd if weight is None else invstd * weight, axes)
    return result
