"""Declares your own operators, in a file that --ops names. See docs/custom-operators.md."""

import re
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn import parameters as kinds
from aclnn_emu._nn.user_operators import declare

__all__ = [
    "Floats",
    "InOut",
    "Input",
    "InputList",
    "Ints",
    "Output",
    "OutputList",
    "Scalar",
    "Value",
    "op",
]

_Body = TypeVar("_Body", bound=Callable[..., Any])
_Shape = str | Callable[[Any], Sequence[int]] | None
_VALUE_KINDS: dict[str, type[kinds.Parameter]] = {
    **{f"{u}int{bits}_t": kinds.Value for u in ("", "u") for bits in (8, 16, 32, 64)},
    "int": kinds.Value,
    "bool": kinds.Bool,
    "float": kinds.Real,
    "double": kinds.Real,
    "const char *": kinds.Text,
    "aclDataType": kinds.DataType,
}


def _dtypes(names: str) -> set[DType] | None:
    words = names.upper().replace(",", " ").replace("ACL_", "").split()
    if unknown := [word for word in words if word not in DType.__members__]:
        raise ValueError(f"{unknown[0]} is no dtype; accepted: {' '.join(DType.__members__)}")
    return {DType[word] for word in words} or None


def _tensor_kind(kind: type[kinds.Input]) -> Callable[..., kinds.Parameter]:
    def make(
        name: str,
        dtypes: str = "",
        *,
        ranks: Collection[int] = (),
        shape: _Shape = None,
        optional: bool = False,
    ) -> kinds.Parameter:
        # A const parameter accepts both of the ways in which programs declare outputs.
        rest: dict[str, Any] = {"shape": shape, "promotes": False, "const": True}
        return kind(name, _dtypes(dtypes), ranks=tuple(ranks), optional=optional, **rest)

    return make


Input = _tensor_kind(kinds.Input)
InputList = _tensor_kind(kinds.InputList)
Output = _tensor_kind(kinds.Output)
OutputList = _tensor_kind(kinds.OutputList)
InOut = _tensor_kind(kinds.InOut)


def Scalar(name: str, *, optional: bool = False) -> kinds.Parameter:
    return kinds.ScalarInput(name, optional=optional)


def Ints(name: str, *, optional: bool = False) -> kinds.Parameter:
    return kinds.Ints(name, optional=optional)


def Floats(name: str, *, optional: bool = False) -> kinds.Parameter:
    return kinds.Floats(name, optional=optional)


def Value(name: str, c_type: str = "int64_t") -> kinds.Parameter:
    spelt = "const char *" if re.fullmatch(r"(const )?char ?\*", c_type) else c_type
    if spelt not in _VALUE_KINDS:
        raise ValueError(f"{name} cannot be a {c_type!r}; accepted: {', '.join(_VALUE_KINDS)}")
    return _VALUE_KINDS[spelt](name, spelt)


def op(
    name: str,
    *parameters: kinds.Parameter,
    header: str = "",
    check: Callable[[Any], object] | None = None,
    elementwise: bool = False,
    workspace: int | Callable[[Any], int] | None = None,
) -> Callable[[_Body], _Body]:
    """Decorates the function that computes the operator, and leaves it as it is."""
    caller = sys._getframe(1)
    place = f"{caller.f_code.co_filename}:{caller.f_lineno}"

    def decorate(body: _Body) -> _Body:
        declare(name, header, parameters, body, check, elementwise, workspace, place)
        return body

    return decorate
