"""Kernels in a file that the program loads."""

import ctypes
import os
import struct
from typing import NamedTuple

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import get, put, read, read_text, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.calls import Call

_LAZY, _CPU_KERNEL = 1, 3
_MOST_LISTED = 1 << 16  # ours, so that a wild count is refused before anything is read


class Part(Handled):
    """The program has no function to destroy it, so it goes with its binary."""

    binary: "Binary"

    @property
    def must_be_destroyed(self) -> bool:
        return False


class Binary(Handled):
    kind = "binary"
    c_type = "aclrtBinHandle"

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.parts: dict[Part, None] = {}

    def add(self, call: Call, part: Part, name: str, result: int) -> None:
        put(call, name, result, "Q", 0)
        part.binary = self
        self.parts[call.machine.handles.add(part, call)] = None
        put(call, name, result, "Q", part.handle)


class _Parameter(NamedTuple):
    size: int
    alignment: int
    is_pointer: int


class Function(Part):
    kind = "function"
    c_type = "aclrtFuncHandle"

    def __init__(self, name: str, description: int) -> None:
        """From a `struct ac_kernel`."""
        self.name = name
        self.entry, count, table = struct.unpack("3Q", shim.read(description, 24))
        rows = struct.iter_unpack("3Q", shim.read(table, 24 * count))
        self.parameters = [_Parameter(*row) for row in rows]


def listed(call: Call, name: str, address: int) -> dict[int, int]:
    """Of load options or launch attributes, which may be null: each one's first word, by its id."""
    if not address:
        return {}
    table, count = get(call, name, address, "2Q")
    require(Status.RT_PARAM_INVALID, **{f"the array of {name}": table})
    require_value(f"the count of {name}", count, range(_MOST_LISTED), Status.RT_PARAM_INVALID)
    return dict(struct.iter_unpack("2I12x", read(call, name, table, 20 * count)))


def _check_options(call: Call, address: int) -> None:
    """They choose when a card loads the file, and change no result (runtime binary_loader.cc)."""
    for kind, value in listed(call, "options", address).items():
        require_value("an option's type", kind, (_LAZY, _CPU_KERNEL), Status.RT_PARAM_INVALID)
        require_value(f"the value of option {kind}", value, (0, 1), Status.RT_PARAM_INVALID)
        if kind == _CPU_KERNEL:
            raise unsupported("kernels for the AI CPU")


@api(RUNTIME)
def aclrtBinaryLoadFromFile(call: Call, path: int, options: int, result: int) -> None:
    require(binPath=path, binHandle=result)
    _check_options(call, options)
    name = read_text(call, "binPath", path)
    if not os.path.isfile(name):
        raise Failure(Status.RT_PARAM_INVALID, f"there is no file {name}")
    try:
        binary = Binary(ctypes.CDLL(os.path.abspath(name)))
    except OSError as error:
        message, fix = f"cannot load {error}", "build it here, with ascendc_fatbin_library"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, rules.UNSUPPORTED, fix=fix) from None
    put(call, "binHandle", result, "Q", call.machine.handles.add(binary, call).handle)


@api(RUNTIME, releases=True)
def aclrtBinaryUnLoad(call: Call, handle: int) -> None:
    binary = call.machine.handles.get(handle, Binary, "binHandle")
    for each in (*binary.parts, binary):
        call.machine.handles.remove(each, call)


@api(RUNTIME)
def aclrtBinaryGetFunction(call: Call, handle: int, kernel_name: int, result: int) -> None:
    from aclnn_emu._ascendc.launch_functions import DESCRIPTION_PREFIX

    require(binHandle=handle, kernelName=kernel_name, funcHandle=result)
    binary = call.machine.handles.get(handle, Binary, "binHandle")
    name = read_text(call, "kernelName", kernel_name)
    try:
        description = ctypes.c_char.in_dll(binary.library, DESCRIPTION_PREFIX + name)
    except ValueError:
        raise Failure(Status.RT_PARAM_INVALID, f"{binary} has no kernel {name!r}") from None
    binary.add(call, Function(name, ctypes.addressof(description)), "funcHandle", result)
