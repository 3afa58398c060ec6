"""Tensors, scalars, arrays and lists: plain host objects that need no device."""

from typing import Any, ClassVar, NamedTuple

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._nn.layout import Layout


class Descriptor(Handled):
    __slots__ = ()
    is_short_lived = True
    if_null = Status.PARAM_NULLPTR
    if_invalid = Status.PARAM_INVALID


class Tensor(Descriptor):
    __slots__ = ("layout", "address", "rewritten_by")
    kind = "tensor"
    c_type = "aclTensor"
    rewritten_by: Origin | None  # mostly unset; see rewriting.py

    def __init__(self, layout: Layout, address: int) -> None:
        self.layout = layout
        self.address = address


class ScalarValue(NamedTuple):
    """Holds the bytes, so that equal values are the same in every bit."""

    dtype: DType
    data: bytes


class Scalar(Descriptor):
    __slots__ = ("value",)
    kind = "scalar"
    c_type = "aclScalar"

    def __init__(self, value: ScalarValue) -> None:
        self.value = value


class ValueArray(Descriptor):
    __slots__ = ("values",)
    element: ClassVar[str]  # a code of the struct module

    def __init__(self, values: tuple[Any, ...]) -> None:
        self.values = values


class IntArray(ValueArray):
    kind = "int array"
    c_type = "aclIntArray"
    element = "q"


class FloatArray(ValueArray):
    kind = "float array"
    c_type = "aclFloatArray"
    element = "f"


class BoolArray(ValueArray):
    kind = "bool array"
    c_type = "aclBoolArray"
    element = "?"


class DescriptorList(ValueArray):
    """Its values are its members' handles, null ones too. It destroys them with itself."""

    element = "Q"
    member: ClassVar[type[Descriptor]]


class TensorList(DescriptorList):
    kind = "tensor list"
    c_type = "aclTensorList"
    member = Tensor


class ScalarList(DescriptorList):
    kind = "scalar list"
    c_type = "aclScalarList"
    member = Scalar
