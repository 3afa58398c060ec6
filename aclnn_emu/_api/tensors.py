"""Dense tensors on the emulated device."""

import ctypes
import math
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from aclnn_emu._api.dtypes import acl_dtype, decode, encode, numpy_dtype
from aclnn_emu._api.session import Session
from aclnn_emu._api.signals import uninterrupted
from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn import descriptors
from aclnn_emu._nn.layout import FORMATS, Layout, row_major

_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2
_FORMAT_CODES = {name: code for code, name in FORMATS.items()}


def _bytes_for(shape: Sequence[int], dtype: DType) -> int:
    return (math.prod(shape) * dtype.bits + 7) // 8


def describe(session: Session, layout: Layout, address: int) -> int:
    shape, strides = (
        (ctypes.c_int64 * layout.rank)(*each) for each in (layout.shape, layout.strides)
    )
    view = (shape, layout.rank, layout.dtype, strides, 0, layout.format)
    return session.create("Tensor", *view, shape, layout.rank, address)


class Tensor:
    """Made by Machine.tensor or Machine.empty. Its memory lasts as long as this object."""

    def __init__(self, session: Session, shape: Sequence[int], dtype: DType, form: str) -> None:
        sizes = tuple(map(operator.index, shape))
        if min(sizes, default=0) < 0 or math.prod(filter(None, sizes)) >= 1 << 58:
            raise ValueError(f"the shape {sizes} has a negative size, or 2^58 elements or more")
        code = _FORMAT_CODES.get(form.upper().removeprefix("ACL_FORMAT_"))
        if code is None:
            raise ValueError(f"format is {form!r}; allowed: {', '.join(_FORMAT_CODES)}")
        layout = Layout(sizes, row_major(sizes), 0, dtype, code, sizes)
        self._session = session
        self._address = session.allocate(_bytes_for(sizes, dtype))
        self._handle = describe(session, layout, self._address)
        self._descriptor = session.machine.handles.get(self._handle, descriptors.Tensor, "tensor")
        weakref.finalize(self, session.dropped.extend, (self._address, self._handle))

    @property
    def address(self) -> int:
        """The device address of the first element; 0 if there is none."""
        return self._address

    @property
    def handle(self) -> int:
        """The `aclTensor *`."""
        return self._handle

    @property
    def shape(self) -> tuple[int, ...]:
        """An operator whose result's shape depends on data changes it."""
        return self._descriptor.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self._descriptor.layout.dtype)

    @uninterrupted
    def numpy(self) -> NDArray[Any]:
        """Waits for the default stream, and returns a copy."""
        self._session.synchronize()
        dtype = self._descriptor.layout.dtype
        data = np.empty(_bytes_for(self.shape, dtype), np.uint8)
        _copy(self._session, data.ctypes.data, self._address, data.size, _DEVICE_TO_HOST)
        return decode(data, dtype, math.prod(self.shape)).reshape(self.shape)

    def __repr__(self) -> str:
        return f"<aclnn_emu.Tensor {self._descriptor.layout}>"


def _copy(session: Session, target: int, source: int, size: int, kind: int) -> None:
    if size:
        session.call("aclrtMemcpy", target, size, source, size, kind)


def upload(session: Session, values: ArrayLike, dtype: DTypeLike | None, form: str) -> Tensor:
    array = np.asarray(values)
    chosen = acl_dtype(array.dtype if dtype is None else dtype)
    data = encode(array, chosen)
    tensor = Tensor(session, array.shape, chosen, form)
    _copy(session, tensor.address, data.ctypes.data, data.size, _HOST_TO_DEVICE)
    return tensor
