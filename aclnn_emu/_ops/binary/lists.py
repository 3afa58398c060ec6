"""Elementwise sums and extremes over a list of tensors."""

import functools

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.operands import (
    elementwise,
)
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, invalid

_ADDED = kit.FLOATS | kit.dtypes("INT32 INT64")
_SUMMED = kit.dtypes("FLOAT FLOAT16 INT8 UINT8 INT32")
_COMPARED = {"*": _ADDED | kit.dtypes("INT8"), "950": _ADDED | kit.dtypes("INT8 UINT8")}


def _some_that_broadcast_to_out(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> None:
    if not tensors:
        raise invalid("tensors is an empty list; it needs at least one tensor")
    kit.require_shape(out, kit.broadcast_shape(tensors))


def _lone_tensor_is_copied(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> None:
    if len(tensors) == 1:
        kit.require_result_format(tensors[0], out)


def _even_empty_ones_in(allowed: kit.DTypes) -> kit.Function:
    def check(tensors: tuple[TensorInfo, ...], chip: kit.Chip) -> None:
        for each in tensors:
            kit.require_dtype(each.name, each.dtype, allowed, chip.family)

    return check


def _is_mixed(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> bool:
    return bool(out.size) and len({each.dtype for each in tensors}) > 1


def _report_misreading(planning: kit.Planning, first: TensorInfo) -> None:
    message = f"tensors holds several dtypes, and a card reads them all as {first.dtype}"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def _kernel_sums_them(
    tensors: tuple[TensorInfo, ...], out: TensorInfo, planning: kit.Planning
) -> None:
    first = tensors[0]
    if planning.chip.has_register_kernels and first.size and not out.size:
        raise kit.refused(f"{first.name} is {first}; the 950 cannot broadcast it to an empty {out}")
    if first.size and out.dtype is not first.dtype:
        raise kit.refused(f"out has dtype {out.dtype}; it must be {first.dtype}")
    if first.format == kit.FRACTAL_NZ:  # the one format that broadcast_to.cpp keeps
        _lone_tensor_is_copied(tensors, out)
    if first.dtype is not DType.FLOAT16 and _is_mixed(tensors, out):
        _report_misreading(planning, first)


def _warn_of_lost_terms(
    tensors: tuple[TensorInfo, ...], out: TensorInfo, promoted: DType, planning: kit.Planning
) -> None:
    """accumulate_nv2.h carries a running sum over only in whole blocks of 32 bytes."""
    tail = out.size % (32 // promoted.itemsize)
    if planning.chip.has_register_kernels and len(tensors) > 2 and tail:
        planning.warn_of_product(
            f"tensors holds {len(tensors)} tensors, so the 950 loses terms in the last {tail} "
            "elements of out, which fill no block of 32 bytes; add two tensors at a time"
        )


def _halves_in_float(tensors: tuple[TensorInfo, ...], combined: DType) -> DType:
    """If the first is FLOAT16, aclnn_sum.cpp casts them all to FLOAT."""
    return DType.FLOAT if tensors and tensors[0].dtype is DType.FLOAT16 else combined


def _out_is_like_the_first(tensors: tuple[TensorInfo, ...], out: TensorInfo) -> None:
    """aclnn_add_n.cpp skips its other checks if not, and leaves the refusal to the final copy."""
    if tensors and out.dtype is not tensors[0].dtype:
        kit.stop_if_empty(tensors)
        kit.require_result_dtype(out, tensors[0].dtype)


def _kernel_adds_them(
    tensors: tuple[TensorInfo, ...], out: TensorInfo, planning: kit.Planning
) -> None:
    kit.require_plain_format(tensors[0])
    if _is_mixed(tensors, out):
        if planning.chip.has_register_kernels:
            raise kit.refused("tensors holds several dtypes; a card requires one")
        _report_misreading(planning, tensors[0])


@elementwise(
    "aclnnSum",
    "aclnn_sum.h",
    kit.InputList("tensors", _SUMMED),
    Output("out", _SUMMED),
    checks=[
        _even_empty_ones_in(_SUMMED),
        _some_that_broadcast_to_out,
        _kernel_sums_them,
        _warn_of_lost_terms,
    ],
    promotion=_halves_in_float,
)
def total(tensors: list[Array]) -> Array:
    """The sum of tensors that broadcast together."""
    return functools.reduce(np.add, tensors)


total.variant(
    "aclnnAddN",
    kit.InputList("tensors", _ADDED),
    Output("out"),
    header="aclnn_add_n.h",
    checks=[
        _out_is_like_the_first,
        _even_empty_ones_in(_ADDED),
        _some_that_broadcast_to_out,
        kit.only_on(kit.SINCE_A2, "the operator has no kernel on {family}; aclnnSum does the same"),
        kit.same_shape("tensors"),
        _kernel_adds_them,
        _lone_tensor_is_copied,
    ],
    promotion=kit.dtype_from("out"),
    products=kit.A2_AND_A3,
    summary="The sum of tensors of one shape.",
)


@elementwise(
    "aclnnMaxN",
    "aclnn_maxn.h",
    kit.InputList("tensors", _COMPARED),
    Output("out", _COMPARED),
    checks=[kit.same_dtype("out", "tensors"), _some_that_broadcast_to_out, _lone_tensor_is_copied],
)
def greatest(tensors: list[Array]) -> Array:
    """The elementwise maximum of tensors that broadcast together."""
    return functools.reduce(np.maximum, tensors)


def _least(tensors: list[Array]) -> Array:
    """The elementwise minimum of tensors that broadcast together."""
    return functools.reduce(np.minimum, tensors)


greatest.variant("aclnnMinN", header="aclnn_minn.h", body=_least)
