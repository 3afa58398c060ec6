"""A tensor on an edge of a graph: dense, in host memory, and never changed once it is made."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import Category, DType
from aclnn_emu._base.findings import unsupported
from aclnn_emu._nn.conversion import compute_type, numpy_type
from aclnn_emu._nn.layout import ND, Layout, Shape, row_major
from aclnn_emu._nn.operators import MAX_RANK
from aclnn_emu._nn.parameters import invalid

_NCHW = 0


class Value(NamedTuple):
    array: Array  # in the dtype's storage type
    dtype: DType

    def __str__(self) -> str:
        return str(self.layout())

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim

    def layout(self, images: bool = False) -> Layout:
        form = _NCHW if images and self.rank == 4 else ND
        return Layout(self.shape, row_major(self.shape), 0, self.dtype, form, self.shape)

    def reshaped(self, shape: Shape) -> "Value":
        return Value(self.array.reshape(checked_shape(shape)), self.dtype)

    def integers(self, name: str) -> Shape:
        if self.dtype not in (DType.INT32, DType.INT64) or self.rank > 1:
            raise invalid(f"{name} is {self}; it must be INT32 or INT64, with at most 1 dimension")
        return tuple(self.array.ravel().tolist())

    def integer(self, name: str) -> int:
        self.require_single(name)
        return self.reshaped(()).integers(name)[0]

    def number(self, name: str) -> float:
        self.require_single(name)
        found: float = (
            self.array.view(numpy_type(self.dtype)).astype(compute_type(self.dtype)).item()
        )
        return found

    def require_single(self, name: str) -> None:
        if self.array.size != 1 or self.dtype.category > Category.FLOATING:
            raise invalid(f"{name} is {self}; it must be one real number")


def require_whole_bytes(dtype: DType) -> None:
    if dtype in (DType.UNDEFINED, DType.STRING) or dtype.bits % 8:
        raise unsupported(f"tensors of dtype {dtype} in a graph")


def checked_shape(shape: Shape) -> Shape:
    if len(shape) > MAX_RANK:
        raise invalid(f"a shape has {len(shape)} dimensions; at most {MAX_RANK} are allowed")
    if min(shape, default=0) < 0:
        raise invalid(f"the shape {list(shape)} has a negative size")
    if np.prod([size or 1 for size in shape], dtype=float) >= 2**58:
        raise invalid(f"the shape {list(shape)} has 2^58 elements or more")
    return shape


def constant(values: object, dtype: DType) -> Value:
    return Value(np.array(values).astype(numpy_type(dtype)).view(dtype.storage), dtype)
