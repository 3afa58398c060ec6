"""Results that a function allocates on the host."""

import ctypes

from aclnn_emu._base import shim
from aclnn_emu._capi.arguments import put
from aclnn_emu._runtime.calls import Call


def hand_over(call: Call, name: str, pointer: int, data: bytes) -> None:
    """In memory that the program releases with free."""
    malloc = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))
    address = malloc(len(data))
    shim.write(address, data)
    put(call, name, pointer, "P", address)
