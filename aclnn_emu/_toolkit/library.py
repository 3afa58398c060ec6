"""The toolkit's library through ctypes, typed from its headers."""

import ctypes
import functools
from pathlib import Path
from typing import Any

from aclnn_emu._base.prototypes import Prototype, runtime_prototypes
from aclnn_emu._toolkit.root import LIBRARY

_BY_VALUE: dict[str, Any] = {
    **{
        f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "bool": ctypes.c_bool,
    "size_t": ctypes.c_size_t,
    "aclFloat16": ctypes.c_uint16,
    "char *": ctypes.c_char_p,
    **dict.fromkeys(
        ["aclrtStream", "aclrtEvent", "aclrtContext", "aclrtCallback"], ctypes.c_void_p
    ),
}


def ctype_of(c_type: str) -> Any:
    """What is neither listed nor a pointer is a status or an enumeration."""
    bare = c_type.removeprefix("const ")
    return _BY_VALUE.get(bare, ctypes.c_void_p if "*" in bare else ctypes.c_int)


@functools.cache
def prototypes() -> dict[str, Prototype]:
    return {prototype.name: prototype for prototype in runtime_prototypes()}


@functools.cache
def bound(root: Path, prototype: Prototype) -> Any:
    function = ctypes.CDLL(str(root / "lib64" / LIBRARY))[prototype.name]
    function.restype = ctype_of(prototype.result)
    function.argtypes = [ctype_of(c_type) for c_type, _ in prototype.parameters]
    return function
