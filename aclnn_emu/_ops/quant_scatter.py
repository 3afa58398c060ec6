"""aclnnInplaceQuantScatter and V2: quantise updates into windows of a cache."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.dtypes import DType, dtypes
from aclnn_emu._base.footprint import Offsets
from aclnn_emu._kernels.quant_scatter import FACTOR_DTYPES, quant_scatter
from aclnn_emu._nn.launch import Array, Launch, fault
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.operators import MAX_RANK, Planning, operator, workspace_slot
from aclnn_emu._nn.parameters import InOut, Input, Text, Value, invalid, missing, refused

_ROUND_MODES = {
    DType.INT8: ("rint",),
    DType.FLOAT8_E4M3FN: ("rint",),
    DType.FLOAT8_E5M2: ("rint",),
    DType.HIFLOAT8: ("round", "hybrid"),
}
_PRODUCTS = "310P A2 A3 950"
_ROW_ALIGNMENT = 32
_KERNEL_WORKSPACE = 16 << 20
_UPDATE = 1  # the only reduction

_SHARED_PARAMETERS = (
    Input("indices", dtypes("INT32 INT64")),
    Input("updates", dtypes("FLOAT16 BF16")),
    Input("quantScales", dtypes("FLOAT BF16")),
    Input("quantZeroPoints", dtypes("INT32 BF16"), optional=True),
    Value("axis", "int64_t"),
    Value("quantAxis", "int64_t"),
    Value("reduction", "int64_t"),
)


class _Tensors(NamedTuple):
    target: Layout
    indices: Layout
    updates: Layout
    scales: Layout
    zero_points: Layout | None


class _Placement(NamedTuple):
    target: Layout
    updates: Layout
    axis: int
    multiplies: bool = False  # by the scales, which only a graph can ask for


def _check_agreement(tensors: _Tensors) -> None:
    target, _, updates, scales, zero_points = tensors
    factors = {"quantScales": scales, "quantZeroPoints": zero_points}
    for (name, layout), needed in zip(factors.items(), FACTOR_DTYPES[updates.dtype], strict=True):
        if layout and layout.dtype is not needed:
            raise invalid(f"{name} has dtype {layout.dtype}; {updates.dtype} updates need {needed}")
    if target.rank != updates.rank:
        raise invalid(f"selfRef is {target} and updates is {updates}; their ranks must be equal")


def _check_axes(updates: Layout, axis: int, quant_axis: int) -> int:
    rank = updates.rank
    if not 3 <= rank <= MAX_RANK:
        raise refused(f"updates is {updates}; it must have 3 to {MAX_RANK} dimensions")
    if not (1 <= axis <= rank - 2 or 1 - rank <= axis <= -2):
        raise refused(
            f"axis is {axis}; it must be neither the first dimension nor the last: "
            f"1 to {rank - 2}, or {1 - rank} to -2"
        )
    if quant_axis not in (-1, rank - 1):
        raise refused(f"quantAxis is {quant_axis}; it must be the last dimension: -1 or {rank - 1}")
    return axis % rank


def _check_shapes(tensors: _Tensors, axis: int) -> None:
    target, indices, updates, scales, zero_points = tensors
    channels = updates.shape[-1]
    for name, factors in (("quantScales", scales), ("quantZeroPoints", zero_points)):
        if factors and factors.size not in (0, channels):
            raise refused(
                f"{name} is {factors}; it must have {channels} elements, as the last dimension of "
                f"updates {updates} has"
            )
    count = updates.shape[0]
    if (indices.shape or (1,)) not in ((count,), (count, 2)):
        raise refused(
            f"indices is {indices}; for updates {updates} it must be [{count}] or [{count},2]"
        )
    for dimension, (size, room) in enumerate(zip(updates.shape, target.shape, strict=True)):
        may_be_smaller = dimension in (0, axis)
        if size > room or (size < room and not may_be_smaller):
            demand = "may not exceed" if may_be_smaller else "must equal"
            raise refused(
                f"updates is {updates}; its dimension {dimension} {demand} that of selfRef {target}"
            )


def _check_portability(planning: Planning, tensors: _Tensors, axis: int, is_v2: bool) -> None:
    """The limits that only the 950 is known to lift."""
    target, indices, updates, _, zero_points = tensors
    family = planning.family
    if target.shape[-1] % _ROW_ALIGNMENT:
        message = (
            f"selfRef is {target}; on every product but 950 its last dimension must be a multiple "
            f"of {_ROW_ALIGNMENT}"
        )
        if family != "950":
            raise refused(message)
        if not planning.modes.names_product and not is_v2:
            planning.warn(rules.PRODUCT_UNPORTABLE, message)
    if family == "950":
        return
    if zero_points and not zero_points.size:
        raise refused(f"quantZeroPoints is {zero_points}; on {family}, pass null to leave it out")
    if indices.rank == 0:
        raise refused(f"indices has no dimensions; on {family} its shape must be [1] or [1,2]")
    if updates.rank != 3 or indices.rank != 1:
        planning.warn(
            rules.OPERATOR_UNSPECIFIED,
            f"updates is {updates}, indices is {indices} and axis is {axis}; for {family}, one of "
            "the vendor's documents allows only 3-D updates, 1-D indices and axis -2",
        )


def _plan(
    planning: Planning, tensors: _Tensors, axis: int, quant_axis: int, reduction: int, is_v2: bool
) -> _Placement | None:
    if reduction != _UPDATE:
        raise invalid(f"reduction is {reduction}; it must be {_UPDATE}, which means update")
    if not all(layout.size for layout in tensors[:4]):
        return None
    if planning.family not in _PRODUCTS.split():
        listed = _PRODUCTS.replace(" ", ", ")
        raise refused(f"there is no kernel for {planning.family}; there is for {listed}")
    if planning.family == "310P" and tensors.updates.dtype is DType.BF16:
        raise refused("updates has dtype BF16; allowed on 310P: FLOAT16")
    axis = _check_axes(tensors.updates, axis, quant_axis)
    _check_shapes(tensors, axis)
    _check_portability(planning, tensors, axis, is_v2)
    copies = [layout.nbytes for layout in tensors if layout and not layout.is_contiguous]
    planning.workspace = sum(map(workspace_slot, [_KERNEL_WORKSPACE, *copies]))
    return _Placement(tensors.target, tensors.updates, axis)


def _check_v1(
    planning: Planning,
    target: Layout,
    indices: Layout,
    updates: Layout,
    scales: Layout,
    zero_points: Layout | None,
    axis: int,
    quant_axis: int,
    reduction: int,
) -> _Placement | None:
    tensors = _Tensors(target, indices, updates, scales, zero_points)
    _check_agreement(tensors)
    return _plan(planning, tensors, axis, quant_axis, reduction, is_v2=False)


def _check_v2(
    planning: Planning,
    target: Layout,
    indices: Layout,
    updates: Layout,
    scales: Layout,
    zero_points: Layout | None,
    axis: int,
    quant_axis: int,
    reduction: int,
    round_mode: str | None,
) -> _Placement | None:
    tensors = _Tensors(target, indices, updates, scales, zero_points)
    _check_agreement(tensors)
    if round_mode is None:
        raise missing("roundMode")
    if round_mode not in _ROUND_MODES[target.dtype]:
        allowed = " or ".join(f'"{mode}"' for mode in _ROUND_MODES[target.dtype])
        raise invalid(f'roundMode is "{round_mode}"; for {target.dtype} it must be {allowed}')
    placement = _plan(planning, tensors, axis, quant_axis, reduction, is_v2=True)
    if placement and round_mode == "hybrid":
        planning.warn(
            rules.OPERATOR_UNSPECIFIED,
            'roundMode is "hybrid", whose rounding is not published; it is treated as "round"',
        )
    return placement


def _require_within(values: Offsets, last: int, column: str, meaning: str) -> None:
    # As unsigned numbers the negative ones are the largest, so one comparison does for both ends.
    unsigned = values.view(np.uint64)
    if unsigned.max() > last:
        row = int(np.argmax(unsigned > last))
        raise fault(f"indices[{row}]{column} is {values[row]}; {meaning} must lie in [0, {last}]")


def _require_disjoint(placement: _Placement, batches: Offsets, starts: Offsets) -> None:
    target, updates, axis, _ = placement
    length = updates.shape[axis]
    places = batches * target.shape[axis] + starts
    places.sort()
    clashes = np.flatnonzero(np.diff(places) < length)
    if clashes.size:
        order = np.lexsort((starts, batches))
        first, second = sorted(order[clashes[0] : clashes[0] + 2])
        failure = fault(
            f"indices[{first}] is [{batches[first]},{starts[first]}] and indices[{second}] is "
            f"[{batches[second]},{starts[second]}]; windows of length {length} may not overlap",
            rules.INDEX_DUPLICATE,
        )
        failure.fix = "give each update a window of its own"
        raise failure


def _window_offsets(placement: _Placement, indices: Array) -> Offsets:
    target, updates, axis, _ = placement
    has_batches = indices.ndim == 2
    starts = (indices[:, 1] if has_batches else indices).astype(np.int64).reshape(-1)
    if has_batches:
        batches = indices[:, 0].astype(np.int64)
        _require_within(batches, target.shape[0] - 1, "[0]", "a batch of selfRef")
    else:
        batches = np.arange(starts.size, dtype=np.int64)
    length, room = updates.shape[axis], target.shape[axis]
    meaning = f"the start of a window of {length} in dimension {axis} of selfRef, of size {room},"
    _require_within(starts, room - length, "[1]" if has_batches else "", meaning)
    if has_batches:
        _require_disjoint(placement, batches, starts)
    # In place, since with short windows these arrays rival the operands in size.
    batches *= target.byte_strides[0]
    starts *= target.byte_strides[axis]
    starts += batches
    return starts


def _scatter(
    launch: Launch,
    target: Array,
    indices: Array,
    updates: Array,
    scales: Array,
    zero_points: Array | None,
) -> None:
    placement: _Placement = launch.plan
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
        placement.multiplies,
    )


@operator(
    "aclnnInplaceQuantScatter",
    "aclnn_quant_scatter.h",
    InOut("selfRef", dtypes("INT8")),
    *_SHARED_PARAMETERS,
    check=_check_v1,
    products=_PRODUCTS,
)
def quant_scatter_v1(launch: Launch, *arguments: Array) -> None:
    """Quantises updates to INT8 and writes them into windows of a tensor."""
    _scatter(launch, *arguments[:5])


@operator(
    "aclnnInplaceQuantScatterV2",
    "aclnn_quant_scatter_v2.h",
    InOut("selfRef", frozenset(_ROUND_MODES)),
    *_SHARED_PARAMETERS,
    Text("roundMode"),
    check=_check_v2,
    products="950",
    exclusive=True,
)
def quant_scatter_v2(launch: Launch, *arguments: Array) -> None:
    """Quantises updates to INT8 or an 8-bit float and writes them into windows of a tensor."""
    _scatter(launch, *arguments[:5])
