"""A minimal client of the C ABI, through ctypes."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_double, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from numpy.typing import NDArray

from aclnn_emu._base.dtypes import DType
from aclnn_emu._nn.layout import ND, row_major
from aclnn_emu._toolkit.root import toolkit_root

HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2


class Device:
    """Releases what it made on leaving a `with` block."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(toolkit_root() / "lib64" / "libopapi.so"))
        for kind in ("Tensor", "TensorList", "IntArray", "Scalar"):
            getattr(self._library, "aclCreate" + kind).restype = c_void_p
        self._cleanup = contextlib.ExitStack()

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    def allocate(self, size: int) -> c_void_p:
        address = c_void_p()
        self.call("aclrtMalloc", byref(address), c_size_t(size), 0)
        self._cleanup.callback(self.call, "aclrtFree", address)
        self.call("aclrtMemset", address, c_size_t(size), 0, c_size_t(size))
        return address

    def copy(self, to: c_void_p, source: c_void_p, size: int, kind: int) -> None:
        self.call("aclrtMemcpy", to, c_size_t(size), source, c_size_t(size), kind)

    def zeros(self, dtype: DType, *shape: int, step: int = 1) -> c_void_p:
        """With a step above 1, a view that leaves gaps between its rows."""
        strides = (*(step * stride for stride in row_major(shape)[:-1]), 1)
        size = shape[0] * strides[0]
        tensor = self._describe(dtype, shape, strides, size, self.allocate(size * dtype.itemsize))
        self._cleanup.callback(self.call, "aclDestroyTensor", tensor)
        return tensor

    def tensor(self, dtype: DType, array: NDArray[Any], form: int = ND) -> c_void_p:
        tensor = self._upload(dtype, array, form)
        self._cleanup.callback(self.call, "aclDestroyTensor", tensor)
        return tensor

    def transposed(self, dtype: DType, rows: int, columns: int, form: int = ND) -> c_void_p:
        """Zeros, with dense columns. In FRACTAL_NZ the sizes must fill whole tiles."""
        size = rows * columns
        address = self.allocate(size * dtype.bits // 8)
        tensor = self._describe(dtype, (rows, columns), (1, rows), size, address, form)
        self._cleanup.callback(self.call, "aclDestroyTensor", tensor)
        return tensor

    def list_of_one(self, dtype: DType, array: NDArray[Any]) -> c_void_p:
        member = self._upload(dtype, array)
        return self._made("TensorList", byref(member), c_uint64(1))

    def ints(self, *values: int) -> c_void_p:
        return self._made("IntArray", (c_int64 * len(values))(*values), c_uint64(len(values)))

    def scalar(self, value: float) -> c_void_p:
        return self._made("Scalar", byref(ctypes.c_float(value)), int(DType.FLOAT))

    def _made(self, kind: str, *arguments: object) -> c_void_p:
        handle = c_void_p(getattr(self._library, "aclCreate" + kind)(*arguments))
        self._cleanup.callback(self.call, "aclDestroy" + kind, handle)
        return handle

    def operator(self, name: str, *arguments: object) -> Callable[[], None]:
        """A function that runs both phases and synchronises."""
        size, executor, workspace = c_uint64(), c_void_p(), c_void_p()
        words = [
            c_double(each) if type(each) is float else c_int64(each) if type(each) is int else each
            for each in arguments
        ]

        def run() -> None:
            self.call(name + "GetWorkspaceSize", *words, byref(size), byref(executor))
            if size.value and not workspace:
                self.call("aclrtMalloc", byref(workspace), size, 0)
                self._cleanup.callback(self.call, "aclrtFree", workspace)
            self.call(name, workspace, size, executor, None)
            self.call("aclrtSynchronizeStream", None)

        return run

    def _upload(self, dtype: DType, array: NDArray[Any], form: int = ND) -> c_void_p:
        address = self.allocate(array.nbytes)
        self.copy(address, c_void_p(array.ctypes.data), array.nbytes, HOST_TO_DEVICE)
        return self._describe(dtype, array.shape, row_major(array.shape), array.size, address, form)

    def _describe(
        self,
        dtype: DType,
        shape: Sequence[int],
        strides: Sequence[int],
        size: int,
        data: c_void_p,
        form: int = ND,
    ) -> c_void_p:
        sizes = c_int64 * len(shape)
        view = sizes(*shape), c_uint64(len(shape)), int(dtype), sizes(*strides), c_int64(0)
        storage = byref(c_int64(size)), c_uint64(1)
        return c_void_p(self._library.aclCreateTensor(*view, form, *storage, data))

    def __enter__(self) -> "Device":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


@contextlib.contextmanager
def session() -> Iterator[None]:
    device = Device()
    device.call("aclInit", None)
    device.call("aclrtSetDevice", 0)
    yield
    device.call("aclrtResetDevice", 0)
    device.call("aclFinalize")
