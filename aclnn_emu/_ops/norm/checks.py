"""Checks that normalisation layers have in common."""

from collections.abc import Callable
from typing import NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Shape, TensorInfo, invalid

_BLOCK_BYTES = 32


def require_float_or_like(reference: TensorInfo | None, *others: TensorInfo | None) -> None:
    """Parameters and statistics may be wider than the data."""
    for each in others:
        if each and reference and each.dtype not in (DType.FLOAT, reference.dtype):
            raise invalid(
                f"{each.name} has dtype {each.dtype}; "
                f"it must be FLOAT or that of {reference.name}, {reference.dtype}"
            )


def warn_of_short_rows(gamma: TensorInfo, planning: kit.Planning) -> None:
    """Such cores store whole blocks: rms_norm_base.h, add_layer_norm_base.h, deep_norm.cpp."""
    chip, size = planning.chip, gamma.size * gamma.dtype.itemsize
    if not chip.has_split_cores and 0 < size < _BLOCK_BYTES:
        planning.warn_of_product(
            f"{gamma.name} is {gamma}, so a row has {size} bytes; "
            f"{chip.family} stores rows properly only from {_BLOCK_BYTES} bytes on"
        )


def warn_if_overwritten(launch: kit.Launch, chip: kit.Chip, output: str, *inputs: str) -> None:
    """For a kernel that stores `output` and then reads `inputs` again. Strided ones are copies."""
    dtypes = {
        each.name: each.layout.dtype for each in launch.plan.operands if each.layout.is_contiguous
    }
    places = {
        each.name: (each.block, each.start, dtypes[each.name])
        for each in launch.accesses
        if each.name in dtypes
    }
    for name in inputs:
        if name in places and places[name] == places.get(output):
            launch.warn_of_product(
                f"{output} is also {name}; "
                f"{chip.family} overwrites it before it sums the gradients of the parameters"
            )


def if_copied(out: TensorInfo | None, shape: Shape, planning: kit.Planning) -> TensorInfo | None:
    """For an output whose last copy may fail unnoticed: aclnn_layer_norm_backward.cpp."""
    if out and out.size > 1 and out.shape != shape:
        message = f"{out.name} is {out}; a card writes it only with shape {list(shape)}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
        return None
    return out


class Wanted(NamedTuple):
    """The gradients that outputMask asks for, with None for the others."""

    of_input: TensorInfo | None
    of_weight: TensorInfo | None
    of_bias: TensorInfo | None

    @property
    def summed_inputs(self) -> tuple[str, ...]:
        """Those that the gradients of weight and bias are made from."""
        return ("gradOut", "input") if self.of_weight else ("gradOut",) if self.of_bias else ()


def wanted_gradients(*names: str, error: Callable[[str], kit.Failure] = kit.missing) -> kit.Step:
    """Provides `wanted`, from the three outputs. One that is wanted cannot be null."""

    def find(outputMask: tuple[bool, ...], *outputs: TensorInfo | None) -> Wanted:
        rows = list(zip(names, outputs, outputMask, strict=False))
        for name, output, is_wanted in rows:
            if is_wanted and output is None:
                raise error(name)
        return Wanted(*(output if is_wanted else None for _, output, is_wanted in rows))

    return kit.provide("wanted", kit.given(find, "outputMask", *names))
