"""Tensors and scalars as phase 1 sees them: described, named, and without device data."""

from typing import NamedTuple, NoReturn, Self

from aclnn_emu._base import shim
from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.layout import Layout


class TensorInfo(Layout):
    """A tensor's layout, with the vendor's name for it, such as "self" or "tensors[2]".

    It cannot be changed. `layout` is the shared object that it was made from.
    """

    __slots__ = ("name", "layout")
    name: str
    layout: Layout

    def __new__(cls, name: str, layout: Layout) -> Self:
        return shim.copy_as(cls, layout, Layout)

    def __init__(self, name: str, layout: Layout) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "layout", layout)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{self.name} cannot be changed; provide another in its place")

    def __str__(self) -> str:
        return str(self.layout)

    def retyped(self, dtype: DType) -> "TensorInfo":
        """The same bytes, as another dtype of the same size."""
        view = self.shape, self.strides, self.offset
        layout = Layout(*view, dtype, self.format, self.storage_shape, self.packing)
        return TensorInfo(self.name, layout)

    def as_bits(self) -> "TensorInfo":
        """The body then gets, or returns, each element's bits as an unsigned integer."""
        return self.retyped(DType[f"UINT{8 * self.dtype.itemsize}"])


class ScalarInfo(NamedTuple):
    """An aclScalar, with the vendor's name for it. `number` gives its value."""

    name: str
    dtype: DType
    data: bytes
