"""Checks that normalisation layers have in common."""

from collections.abc import Callable
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo, invalid

_RANK_OF_FORMAT = {"NCL": 3, "NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5, "DHWCN": 5}


def require_float_or_like(reference: TensorInfo | None, *others: TensorInfo | None) -> None:
    """Parameters and statistics may be wider than the data."""
    for each in others:
        if each and reference and each.dtype not in (DType.FLOAT, reference.dtype):
            raise invalid(
                f"{each.name} has dtype {each.dtype}; "
                f"it must be FLOAT or that of {reference.name}, {reference.dtype}"
            )


def require_rank_of_format(tensor: TensorInfo) -> None:
    """Where a card gives a result the format of this tensor: transdata.cpp."""
    rank = _RANK_OF_FORMAT.get(tensor.format_name, tensor.rank)
    if tensor.size and rank != tensor.rank:
        given = f"{tensor.name} is {tensor} in format {tensor.format_name}"
        raise kit.refused(f"{given}, for which a card requires {rank} dimensions")


class Wanted(NamedTuple):
    """The gradients that outputMask asks for, with None for the others."""

    of_input: TensorInfo | None
    of_weight: TensorInfo | None
    of_bias: TensorInfo | None


def wanted_gradients(*names: str, error: Callable[[str], kit.Failure] = kit.missing) -> kit.Step:
    """Provides `wanted`, from the three outputs. One that is wanted cannot be null."""

    def find(outputMask: tuple[bool, ...], *outputs: TensorInfo | None) -> Wanted:
        rows = list(zip(names, outputs, outputMask, strict=False))
        for name, output, is_wanted in rows:
            if is_wanted and output is None:
                raise error(name)
        return Wanted(*(output if is_wanted else None for _, output, is_wanted in rows))

    return kit.provide("wanted", kit.given(find, "outputMask", *names))
