"""acl.util: between Python objects and host addresses, and threads."""

import ctypes
import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aclnn_emu._base.status import Status

__all__ = [
    "bytes_to_ptr",
    "numpy_contiguous_to_ptr",
    "numpy_to_ptr",
    "ptr_to_bytes",
    "ptr_to_numpy",
    "start_thread",
    "stop_thread",
]

_BY_NUMBER = {np.dtype(code).num: np.dtype(code) for code in "?bBhHiIlLqQefdFD"}
# Programs take the address of a temporary and copy from it at once. With the vendor's module
# nothing has reused those bytes by then, but the emulator's own objects would.
_lately_addressed: deque[object] = deque(maxlen=4)
_threads: dict[int, threading.Thread] = {}


def _address(owner: Any) -> int:
    _lately_addressed.append(owner)
    return int(owner.ctypes.data)


def bytes_to_ptr(data: bytes) -> int:
    """The object's own buffer, since programs copy into it."""
    return _address(np.frombuffer(data, np.uint8))


def numpy_to_ptr(array: NDArray[Any]) -> int:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"numpy_to_ptr takes an array, not {type(array).__name__}")
    return _address(array)


def numpy_contiguous_to_ptr(array: NDArray[Any]) -> tuple[int, NDArray[Any]]:
    dense = np.asarray(array, order="C")
    return _address(dense), dense


def _require_range(pointer: int, size: int) -> None:
    if size < 0 or (size and not pointer):
        raise ValueError(f"cannot read {size} bytes at the address {pointer}")


def ptr_to_bytes(pointer: int, size: int) -> bytes:
    """A copy, made by C code, so that the checkers see it as any other access by the host."""
    _require_range(pointer, size)
    buffer = ctypes.create_string_buffer(int(size))
    ctypes.memmove(buffer, int(pointer), int(size))
    return buffer.raw


def ptr_to_numpy(pointer: int, shape: Sequence[int], type_number: int) -> NDArray[Any]:
    """A view of the host memory. `type_number` is NumPy's, such as 11 for float32."""
    if type_number not in _BY_NUMBER:
        allowed = ", ".join(f"{number} ({dtype})" for number, dtype in _BY_NUMBER.items())
        raise ValueError(f"the type number is {type_number}; allowed: {allowed}")
    dtype = _BY_NUMBER[type_number]
    size = int(math.prod(shape)) * dtype.itemsize
    _require_range(pointer, size)
    data = (ctypes.c_char * size).from_address(int(pointer)) if size else bytearray()
    return np.frombuffer(memoryview(data), dtype).reshape(shape)


def start_thread(function: Callable[[Any], object], arguments: Any) -> tuple[int, int]:
    thread = threading.Thread(target=function, args=(arguments,), daemon=True)
    thread.start()
    assert thread.ident
    _threads[thread.ident] = thread
    return thread.ident, 0


def stop_thread(thread_id: int) -> int:
    """Waits until it ends."""
    thread = _threads.pop(thread_id, None)
    if thread is None:
        return int(Status.INVALID_PARAM)
    thread.join()
    return 0
