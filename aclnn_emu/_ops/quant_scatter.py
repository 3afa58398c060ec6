"""aclnnInplaceQuantScatter and V2: quantise updates into windows of a cache."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._base.arrays import Offsets
from aclnn_emu._kernels.quant_scatter import FACTOR_DTYPES, quant_scatter
from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, invalid, op

_ROUND_MODES = {
    DType.INT8: ("rint",),
    DType.FLOAT8_E4M3FN: ("rint",),
    DType.FLOAT8_E5M2: ("rint",),
    DType.HIFLOAT8: ("round", "hybrid"),
}
_ROW_ALIGNMENT = 32
_KERNEL_WORKSPACE = 16 << 20
_UPDATE = 1  # the only reduction


class _Tensors(NamedTuple):
    target: TensorInfo
    indices: TensorInfo
    updates: TensorInfo
    scales: TensorInfo
    zero_points: TensorInfo | None


class _Placement(NamedTuple):
    target: kit.Layout
    updates: kit.Layout
    axis: int


def _check_agreement(tensors: _Tensors) -> None:
    target, _, updates, scales, zero_points = tensors
    for each, needed in zip((scales, zero_points), FACTOR_DTYPES[updates.dtype], strict=True):
        if each and each.dtype is not needed:
            need = f"{updates.dtype} updates need {needed}"
            raise invalid(f"{each.name} has dtype {each.dtype}; {need}")
    if target.rank != updates.rank:
        raise invalid(f"selfRef is {target} and updates is {updates}; their ranks must be equal")


def _normal_axis(updates: TensorInfo, axis: int, quant_axis: int) -> int:
    rank = updates.rank
    if not 3 <= rank <= kit.MAX_RANK:
        raise kit.refused(f"updates is {updates}; it must have 3 to {kit.MAX_RANK} dimensions")
    if not (1 <= axis <= rank - 2 or 1 - rank <= axis <= -2):
        raise kit.refused(
            f"axis is {axis}; it must be neither the first dimension nor the last: "
            f"1 to {rank - 2}, or {1 - rank} to -2"
        )
    if quant_axis not in (-1, rank - 1):
        raise kit.refused(
            f"quantAxis is {quant_axis}; it must be the last dimension: -1 or {rank - 1}"
        )
    return axis % rank


def _check_shapes(tensors: _Tensors, axis: int) -> None:
    target, indices, updates, scales, zero_points = tensors
    channels = updates.shape[-1]
    for factors in (scales, zero_points):
        if factors and factors.size not in (0, channels):
            raise kit.refused(
                f"{factors.name} is {factors}; it must have {channels} elements, as the last "
                f"dimension of updates {updates} has"
            )
    count = updates.shape[0]
    if (indices.shape or (1,)) not in ((count,), (count, 2)):
        raise kit.refused(
            f"indices is {indices}; for updates {updates} it must be [{count}] or [{count},2]"
        )
    for dimension, (size, room) in enumerate(zip(updates.shape, target.shape, strict=True)):
        may_be_smaller = dimension in (0, axis)
        if size > room or (size < room and not may_be_smaller):
            demand = "may not exceed" if may_be_smaller else "must equal"
            raise kit.refused(
                f"updates is {updates}; its dimension {dimension} {demand} that of selfRef {target}"
            )


def _check_portability(
    tensors: _Tensors, axis: int, round_mode: str | None, planning: kit.Planning
) -> None:
    """The limits that only the 950 is known to lift."""
    target, indices, updates, _, zero_points = tensors
    family, is_950 = planning.chip.family, planning.chip.has_register_kernels
    if target.shape[-1] % _ROW_ALIGNMENT:
        message = (
            f"selfRef is {target}; on every product but 950 its last dimension must be a multiple "
            f"of {_ROW_ALIGNMENT}"
        )
        if not is_950:
            raise kit.refused(message)
        if not planning.modes.names_product and round_mode is None:  # V2 is only the 950's
            planning.warn(kit.rules.PRODUCT_UNPORTABLE, message)
    if is_950:
        return
    if zero_points and not zero_points.size:
        raise kit.refused(
            f"quantZeroPoints is {zero_points}; on {family}, pass null to leave it out"
        )
    if indices.rank == 0:
        raise kit.refused(f"indices has no dimensions; on {family} its shape must be [1] or [1,2]")
    if updates.rank != 3 or indices.rank != 1:
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            f"updates is {updates}, indices is {indices} and axis is {axis}; for {family}, one of "
            "the vendor's documents allows only 3-D updates, 1-D indices and axis -2",
        )


def _check_round_mode(target: TensorInfo, round_mode: str | None) -> None:
    if round_mode is None:
        raise kit.missing("roundMode")
    if round_mode not in _ROUND_MODES[target.dtype]:
        allowed = " or ".join(f'"{mode}"' for mode in _ROUND_MODES[target.dtype])
        raise invalid(f'roundMode is "{round_mode}"; for {target.dtype} it must be {allowed}')


def _check_reduction(reduction: int) -> None:
    if reduction != _UPDATE:
        raise invalid(f"reduction is {reduction}; it must be {_UPDATE}, which means update")


def _check_bf16(updates: TensorInfo, chip: kit.Chip) -> None:
    if updates.dtype is DType.BF16 and not chip.has_bf16:
        raise kit.refused(f"updates has dtype BF16; allowed on {chip.family}: FLOAT16")


def _add_to_plan(tensors: _Tensors, round_mode: str | None, planning: kit.Planning) -> None:
    copies = [each.nbytes for each in tensors if each and not each.is_contiguous]
    planning.workspace = sum(map(kit.workspace_slot, [_KERNEL_WORKSPACE, *copies]))
    if round_mode == "hybrid":
        planning.warn(
            kit.rules.OPERATOR_UNSPECIFIED,
            'roundMode is "hybrid", whose rounding is not published; it is treated as "round"',
        )


_FIRST_CHECKS: list[kit.Function] = [kit.provide("tensors", _Tensors), _check_agreement]
_LAST_CHECKS: list[kit.Function] = [
    _check_reduction,
    kit.done_if_empty("target", "indices", "updates", "scales"),
    kit.has_kernel(kit.SINCE_A2_AND_310P),
    _check_bf16,
    kit.provide("axis", _normal_axis),
    _check_shapes,
    _check_portability,
    _add_to_plan,
    kit.copies_onto_itself("target"),  # ops-nn, aclnn_quant_scatter.cpp
    kit.provide("placement", _Placement),
]


def _require_within(values: Offsets, last: int, column: str, meaning: str) -> None:
    # As unsigned numbers the negative ones are the largest, so one comparison does for both ends.
    unsigned = values.view(np.uint64)
    if unsigned.max() > last:
        row = int(np.argmax(unsigned > last))
        raise kit.device_error(
            f"indices[{row}]{column} is {values[row]}; {meaning} must lie in [0, {last}]"
        )


def _require_disjoint(placement: _Placement, batches: Offsets, starts: Offsets) -> None:
    target, updates, axis = placement
    length = updates.shape[axis]
    places = batches * target.shape[axis] + starts
    places.sort()
    clashes = np.flatnonzero(np.diff(places) < length)
    if clashes.size:
        order = np.lexsort((starts, batches))
        first, second = sorted(order[clashes[0] : clashes[0] + 2])
        failure = kit.device_error(
            f"indices[{first}] is [{batches[first]},{starts[first]}] and indices[{second}] is "
            f"[{batches[second]},{starts[second]}]; windows of length {length} may not overlap",
            kit.rules.INDEX_DUPLICATE,
        )
        failure.fix = "give each update a window of its own"
        raise failure


def _window_offsets(placement: _Placement, indices: Array) -> Offsets:
    target, updates, axis = placement
    has_batches = indices.ndim == 2
    length, room = updates.shape[axis], target.shape[axis]
    if indices.size == 1 and 0 <= (start := indices.item()) <= room - length:
        return np.array([start * target.byte_strides[axis]], np.int64)  # a step of decoding
    starts = (indices[:, 1] if has_batches else indices).astype(np.int64).reshape(-1)
    if has_batches:
        batches = indices[:, 0].astype(np.int64)
        _require_within(batches, target.shape[0] - 1, "[0]", "a batch of selfRef")
    else:
        batches = np.arange(starts.size, dtype=np.int64)
    meaning = f"the start of a window of {length} in dimension {axis} of selfRef, of size {room},"
    _require_within(starts, room - length, "[1]" if has_batches else "", meaning)
    if has_batches:
        _require_disjoint(placement, batches, starts)
    # In place, since with short windows these arrays rival the operands in size.
    batches *= target.byte_strides[0]
    starts *= target.byte_strides[axis]
    starts += batches
    return starts


@op(
    "aclnnInplaceQuantScatterV2",
    "aclnn_quant_scatter_v2.h",
    kit.InOut("selfRef", frozenset(_ROUND_MODES), alias="target"),
    Input("indices", kit.dtypes("INT32 INT64")),
    Input("updates", kit.dtypes("FLOAT16 BF16")),
    Input("quantScales", kit.dtypes("FLOAT BF16"), alias="scales"),
    Input("quantZeroPoints", kit.dtypes("INT32 BF16"), alias="zero_points", optional=True),
    kit.Value("axis"),
    kit.Value("quantAxis", alias="quant_axis"),
    kit.Value("reduction"),
    kit.Text("roundMode", alias="round_mode"),
    fixed={"multiplies": False},  # by the scales, which only a graph can ask for
    checks=[*_FIRST_CHECKS, _check_round_mode, *_LAST_CHECKS],
    products="950",
    exclusive=True,
    usual_checks=False,
    direct=True,
)
def scatter_quantized(
    target: Array,
    indices: Array,
    updates: Array,
    scales: Array,
    zero_points: Array | None,
    placement: _Placement,
    multiplies: bool,
    launch: kit.Launch,
) -> None:
    """Quantises updates to INT8 or an 8-bit float and writes them into windows of a tensor."""
    offsets = _window_offsets(placement, indices)
    launch.narrow("selfRef", offsets, updates.shape[1:], target.strides[1:])
    quant_scatter(
        target,
        placement.target.dtype,
        offsets,
        updates,
        placement.updates.dtype,
        scales,
        zero_points if zero_points is not None and zero_points.size else None,
        launch.threads,
        multiplies,
    )


scatter_quantized.variant(
    "aclnnInplaceQuantScatter",
    kit.InOut("selfRef", kit.dtypes("INT8"), alias="target"),
    header="aclnn_quant_scatter.h",
    fixed={"round_mode": None},
    checks=[*_FIRST_CHECKS, *_LAST_CHECKS],
    products=kit.SINCE_A2_AND_310P,
    exclusive=False,
    summary="Quantises updates to INT8 and writes them into windows of a tensor.",
)
