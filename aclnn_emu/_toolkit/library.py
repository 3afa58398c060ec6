"""The toolkit's library through ctypes, typed from its headers."""

import ctypes
import functools
from pathlib import Path
from typing import Any

from aclnn_emu._base.c_types import RECORD, VOID
from aclnn_emu._base.prototypes import Prototype, code_of, runtime_prototypes
from aclnn_emu._toolkit.root import LIBRARY

_BY_CODE: dict[str, Any] = {
    kind._type_: kind
    for kind in (
        *(getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *(ctypes.c_bool, ctypes.c_float, ctypes.c_double, ctypes.c_void_p),
    )
} | {VOID: None, RECORD: ctypes.c_void_p}


def ctype_of(c_type: str) -> Any:
    is_text = c_type.removeprefix("const ") == "char *"
    return ctypes.c_char_p if is_text else _BY_CODE[code_of(c_type)]


@functools.cache
def prototypes() -> dict[str, Prototype]:
    return {prototype.name: prototype for prototype in runtime_prototypes()}


@functools.cache
def bound(root: Path, prototype: Prototype) -> Any:
    function = ctypes.CDLL(str(root / "lib64" / LIBRARY))[prototype.name]
    function.restype = ctype_of(prototype.result)
    function.argtypes = [ctype_of(c_type) for c_type, _ in prototype.parameters]
    return function
