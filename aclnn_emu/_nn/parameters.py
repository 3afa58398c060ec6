"""Kinds of operator parameter. Each knows its C type, its decoding and its own checks."""

import struct
from collections.abc import Collection, Hashable, Mapping
from typing import Any

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType, dtype_of
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import HandleTable
from aclnn_emu._base.status import Status
from aclnn_emu._nn.descriptors import Descriptor, Scalar, ScalarValue, Tensor, TensorList
from aclnn_emu._nn.layout import Layout
from aclnn_emu._runtime.blocks import READ, UPDATE, WRITE

# The same on every product, or by product family with "*" for the others.
DTypes = Collection[DType] | Mapping[str, Collection[DType]]


def invalid(message: str) -> Failure:
    """What an operator's own argument checks return."""
    return Failure(Status.PARAM_INVALID, message)


def refused(message: str) -> Failure:
    """What a missing kernel, or a check in a kernel's tiling, returns."""
    return Failure(Status.INNER_NULLPTR, message)


def missing(name: str) -> Failure:
    return Failure(Status.PARAM_NULLPTR, f"{name} is null")


def require_dtype(name: str, dtype: DType, allowed: DTypes, family: str) -> None:
    where = ""
    if isinstance(allowed, Mapping):
        allowed, where = allowed.get(family, allowed["*"]), f" on {family}"
    if dtype not in allowed:
        names = ", ".join(str(each) for each in sorted(allowed))
        raise invalid(f"{name} has dtype {dtype}; allowed{where}: {names}")


class Parameter:
    """Phase 1 sees what `decode` returns, which describes the argument without its data."""

    def __init__(self, name: str, c_type: str) -> None:
        self.name = name
        self.c_type = c_type

    def decode(self, raw: Any, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        """Appends to `used` each descriptor that must live until phase 2."""
        raise NotImplementedError

    def check(self, value: Any, family: str) -> None:
        pass

    def operands(self, value: Any) -> list[tuple[str, Layout]]:
        """Its tensors with their names, in the order in which `decode` used them."""
        return []

    def restore(self, value: Any) -> Any:
        """The decoded value as a check and a body want it."""
        return value

    def describe(self) -> str:
        return ""


class Value(Parameter):
    """An integer or a bool, passed by value."""

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return raw


class Real(Parameter):
    """A float or a double, passed by value. Its bits tell -0.0 from 0.0, and equal NaNs."""

    def decode(self, raw: float, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return struct.pack("d", raw)

    def restore(self, value: bytes) -> Any:
        return struct.unpack("d", value)[0]


class DataType(Parameter):
    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        return dtype_of(raw)


class Text(Parameter):
    """A C string, or None for a null pointer."""

    def __init__(self, name: str, c_type: str = "const char *") -> None:
        super().__init__(name, c_type)

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        try:
            return shim.read_string(raw) if raw else None
        except shim.BadAddress:
            raise invalid(f"{self.name} is {raw:#x}, where no text can be read") from None


class _Typed(Parameter):
    def __init__(self, name: str, c_type: str, dtypes: DTypes | None) -> None:
        super().__init__(name, c_type)
        self.dtypes = dtypes

    def check(self, value: Layout | ScalarValue | None, family: str) -> None:
        if value is not None and self.dtypes is not None:
            require_dtype(self.name, value.dtype, self.dtypes, family)

    def describe(self) -> str:
        by_family = self.dtypes if isinstance(self.dtypes, Mapping) else {"*": self.dtypes or ()}
        return "; ".join(
            ("" if family == "*" else f"on {family}: ") + " ".join(map(str, sorted(dtypes)))
            for family, dtypes in sorted(by_family.items(), key=lambda item: item[0])
        )


class ScalarInput(_Typed):
    def __init__(self, name: str, dtypes: DTypes | None = None) -> None:
        super().__init__(name, "const aclScalar *", dtypes)

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        scalar = handles.get(raw, Scalar, self.name)
        used.append(scalar)
        return scalar.value


class Input(_Typed):
    """A tensor that is read. With `optional`, a null pointer arrives as None."""

    mode = READ
    usual_c_type = "const aclTensor *"

    def __init__(
        self, name: str, dtypes: DTypes | None = None, *, optional: bool = False, c_type: str = ""
    ) -> None:
        super().__init__(name, c_type or self.usual_c_type, dtypes)
        self.optional = optional

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        tensor = handles.live.get(raw)
        if type(tensor) is not Tensor:
            if not raw and self.optional:
                return None
            tensor = handles.get(raw, Tensor, self.name)
        used.append(tensor)
        return tensor.layout

    def operands(self, value: Any) -> list[tuple[str, Layout]]:
        return [] if value is None else [(self.name, value)]


class Output(Input):
    """A tensor that is written and not read."""

    mode = WRITE
    usual_c_type = "aclTensor *"


class InOut(Output):
    mode = UPDATE


class InputList(Input):
    """Arrives as a sequence. `dtypes` only describes it: the operator checks the members."""

    usual_c_type = "const aclTensorList *"

    def decode(self, raw: int, handles: HandleTable, used: list[Descriptor]) -> Hashable:
        tensors = handles.get(raw, TensorList, self.name)
        members = [
            handles.get(member, Tensor, f"{self.name}[{position}]")
            for position, member in enumerate(tensors.values)
        ]
        used += (tensors, *members)
        return tuple(member.layout for member in members)

    def check(self, value: Any, family: str) -> None:
        pass

    def operands(self, value: Any) -> list[tuple[str, Layout]]:
        return [(f"{self.name}[{position}]", layout) for position, layout in enumerate(value)]
