"""The checks of this family, whose operators refuse the same faults with different statuses."""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Output, Shape, TensorInfo

INT32, INT64, FLOAT = (frozenset({each}) for each in (DType.INT32, DType.INT64, DType.FLOAT))


class Limits(NamedTuple):
    """Each check passes over a tensor that is null."""

    error: Callable[[str], kit.Failure]

    def require(self, holds: object, message: str) -> None:
        if not holds:
            raise self.error(message)

    def within(self, name: str, value: int, low: int, high: float = math.inf) -> None:
        allowed = f"{low} or more" if high == math.inf else f"{low} to {high}"
        allowed = str(low) if low == high else allowed
        self.require(low <= value <= high, f"{name} is {value}; allowed: {allowed}")

    def divides(self, name: str, value: int, total: int) -> int:
        """Returns the quotient."""
        self.require(value > 0 and not total % value, f"{name} is {value}; it must divide {total}")
        return total // value

    def multiple(self, name: str, value: int, step: int) -> None:
        self.require(not value % step, f"{name} is {value}; it must be a multiple of {step}")

    def rank(self, tensor: TensorInfo, *ranks: int) -> Shape:
        """Returns the shape."""
        allowed = ", ".join(map(str, ranks))
        self.require(tensor.rank in ranks, f"{tensor.name} is {tensor}; allowed ranks: {allowed}")
        return tensor.shape

    def shape(self, tensor: TensorInfo | None, *shapes: Shape) -> None:
        if tensor:
            allowed = " or ".join(str(list(each)) for each in dict.fromkeys(shapes))
            message = f"{tensor.name} has shape {list(tensor.shape)}; it must be {allowed}"
            self.require(tensor.shape in shapes, message)

    def room(self, out: TensorInfo | None, shape: Shape) -> None:
        """For an output whose shape the kernel never sees. It may have rows to spare."""
        if out and not (
            out.size == math.prod(shape) or (out.shape[1:] == shape[1:] and out.shape > shape)
        ):
            self.shape(out, shape)

    def dtype(self, tensor: TensorInfo | None, dtypes: Collection[DType], reason: str) -> None:
        if tensor:
            allowed = ", ".join(map(str, sorted(dtypes)))
            message = f"{tensor.name} has dtype {tensor.dtype}; allowed {reason}: {allowed}"
            self.require(tensor.dtype in dtypes, message)

    def format(self, tensor: TensorInfo | None, *names: str) -> None:
        if tensor:
            message = f"{tensor.name} has format {tensor.format_name}; allowed: {', '.join(names)}"
            self.require(tensor.format_name in names, message)

    def present(self, tensor: TensorInfo | None, name: str, reason: str) -> TensorInfo:
        if tensor is None:
            raise self.error(f"{name} is null, but is needed {reason}")
        return tensor


ARGUMENTS, KERNEL, TILING = Limits(kit.invalid), Limits(kit.refused), Limits(kit.tiling_error)


def result(name: str, dtypes: kit.DTypes | None, alias: str, **options: Any) -> Output:
    """Most prototypes here declare their outputs const."""
    return Output(name, dtypes, alias=alias, **{"const": True, **options})


def optional(name: str, dtypes: kit.DTypes, alias: str, **options: Any) -> kit.Input:
    return kit.Input(name, dtypes, optional=True, alias=alias, **options)


def require_copyable(scales: TensorInfo) -> None:
    """view_copy.cpp has no kernel that spreads MX scales over a view."""
    is_fit = scales.is_contiguous or scales.dtype is not DType.FLOAT8_E8M0
    KERNEL.require(is_fit, f"{scales.name} has gaps, which an output of {scales.dtype} cannot have")


def require_like_or_float(tokens: TensorInfo, weights: TensorInfo | None) -> None:
    """Weights have the dtype of the tokens, except that FLOAT goes with BF16."""
    if weights and (tokens.dtype, weights.dtype) != (DType.BF16, DType.FLOAT):
        kit.require_same_dtype(tokens, weights)
