"""Turns Python values into an operator's C arguments, by the kinds of its parameters."""

import ctypes
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from aclnn_emu._api.dtypes import acl_dtype
from aclnn_emu._api.session import Session
from aclnn_emu._api.tensors import Tensor, describe, upload
from aclnn_emu._nn.operators import Operator
from aclnn_emu._nn.parameters import (
    DataType,
    Input,
    Ints,
    Output,
    Parameter,
    Pointer,
    Real,
    ScalarInput,
    Text,
)
from aclnn_emu._toolkit.library import ctype_of

_ELEMENTS = {"q": "int64_t", "f": "float", "?": "bool"}


def in_order(op: Operator, values: Sequence[object], named: Mapping[str, object]) -> list[object]:
    names = [parameter.name for parameter in op.parameters]
    given = {
        each.name: None for each in op.parameters if isinstance(each, Pointer) and each.optional
    }
    bound = {**given, **dict(zip(names, values, strict=False)), **named}
    if len(values) > len(names):
        problem = f"{len(values)} arguments are too many"
    elif wrong := [name for name in named if name not in names[len(values) :]]:
        problem = f"{wrong[0]} is {'given twice' if wrong[0] in names else 'not among them'}"
    elif lacking := [name for name in names if name not in bound]:
        problem = f"{lacking[0]} is missing"
    else:
        return [bound[name] for name in names]
    raise TypeError(f"{op.name} takes ({', '.join(names)}); {problem}")


def _plain(c_type: str, value: Any) -> Any:
    """ctypes would cut an integer to size without a word."""
    kind = ctype_of(c_type)
    if isinstance(value, str | bytes):
        raise TypeError(f"it must be a number, not {value!r}")
    if kind in (ctypes.c_float, ctypes.c_double):
        return float(value)
    number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    if (kind(number).value or 0) != number:
        raise ValueError(f"{number} does not fit {c_type}")
    return number


class Marshaller:
    """`made` are the descriptors, and `tensors` the operands, that must live until phase 2."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.made: list[int] = []
        self.tensors: list[Tensor] = []

    def convert(self, op: Operator, parameter: Parameter, value: Any) -> object:
        try:
            return self._convert(parameter, value)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{op.name}, {parameter.name} ({parameter.c_type}): {error}") from None

    def _convert(self, parameter: Parameter, value: Any) -> object:
        if value is None and "*" in parameter.c_type:
            return None
        if isinstance(parameter, Input):
            if not parameter.is_list:
                return self._tensor(parameter, value).handle
            # A list destroys its members, so they get descriptors of their own.
            members = [self._tensor(parameter, each) for each in value]
            handles = [describe(self._session, m._descriptor.layout, m.address) for m in members]
            self.made += handles
            return self._sequence("TensorList", "void *", handles)
        if isinstance(parameter, ScalarInput):
            if not parameter.is_list:
                return self._scalar(value)
            return self._sequence("ScalarList", "void *", [self._scalar(each) for each in value])
        if isinstance(parameter, Ints):
            element = _ELEMENTS[parameter.kind.element]
            values = [_plain(element, each) for each in value]
            return self._sequence(parameter.kind.__name__, element, values)
        if isinstance(parameter, DataType):
            return _plain("int32_t", value) if isinstance(value, int) else int(acl_dtype(value))
        if isinstance(parameter, Text):
            if not isinstance(value, str):
                raise TypeError(f"it must be a str, not {type(value).__name__}")
            return value.encode()
        return _plain("double" if isinstance(parameter, Real) else parameter.c_type, value)

    def _tensor(self, parameter: Input, value: Any) -> Tensor:
        if not isinstance(value, Tensor):
            if isinstance(parameter, Output):
                raise TypeError(
                    f"it is written, so it must be a Tensor, not {type(value).__name__}"
                )
            value = upload(self._session, value, None, "ND")
        elif value._session is not self._session:
            raise ValueError("the tensor belongs to an earlier Machine")
        self.tensors.append(value)
        return self.tensors[-1]

    def _scalar(self, value: Any) -> int:
        array = np.asarray(value)
        if array.ndim or array.dtype.kind in "OSU":
            raise TypeError(f"it must be one number of at most 64 bits, not {value!r}")
        self.made.append(self._session.create("Scalar", array.ctypes.data, acl_dtype(array.dtype)))
        return self.made[-1]

    def _sequence(self, kind: str, element: str, values: Sequence[object]) -> int:
        array = (ctype_of(element) * len(values))(*values)
        self.made.append(self._session.create(kind, array, len(values)))
        return self.made[-1]
