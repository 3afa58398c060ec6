"""Kernels in a file that the program loads, and the arguments that it gathers for them."""

import ctypes
import os
import struct
from typing import NamedTuple

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import put, read, read_text, require, require_value
from aclnn_emu._capi.functions.kernels import launch_kernel
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.blocks import round_up
from aclnn_emu._runtime.calls import Call

_SIZES = range(1, (64 << 10) + 1)


class _Part(Handled):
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
        self.parts: list[_Part] = []


class _Parameter(NamedTuple):
    size: int
    alignment: int
    is_pointer: int


class Function(_Part):
    kind = "function"
    c_type = "aclrtFuncHandle"

    def __init__(self, name: str, description: int) -> None:
        """From a `struct ac_kernel`."""
        self.name = name
        self.entry, count, listed = struct.unpack("3Q", shim.read(description, 24))
        rows = struct.iter_unpack("3Q", shim.read(listed, 24 * count))
        self.parameters = [_Parameter(*row) for row in rows]


class Argument(_Part):
    """A placeholder's data goes to the device at each launch; the kernel gets its address."""

    kind = "kernel argument"
    c_type = "aclrtParamHandle"

    def __init__(self, data: bytes, is_placeholder: bool) -> None:
        self.data = ctypes.create_string_buffer(data, len(data))
        self.is_placeholder = is_placeholder


class Arguments(_Part):
    kind = "argument list"
    c_type = "aclrtArgsHandle"

    def __init__(self) -> None:
        self.members: list[Argument] = []


def _add(call: Call, binary: Binary, part: _Part, name: str, result: int) -> None:
    require(**{name: result})
    part.binary = binary
    binary.parts.append(call.machine.handles.add(part, call))
    put(call, name, result, "Q", part.handle)


@api(RUNTIME)
def aclrtBinaryLoadFromFile(call: Call, path: int, options: int, result: int) -> None:
    """The options choose when and where a card loads the file, and change no result."""
    require(binPath=path, binHandle=result)
    call.context()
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

    binary = call.machine.handles.get(handle, Binary, "binHandle")
    name = read_text(call, "kernelName", kernel_name)
    try:
        description = ctypes.c_char.in_dll(binary.library, DESCRIPTION_PREFIX + name)
    except ValueError:
        raise Failure(Status.RT_PARAM_INVALID, f"{binary} has no kernel {name!r}") from None
    _add(call, binary, Function(name, ctypes.addressof(description)), "funcHandle", result)


@api(RUNTIME)
def aclrtKernelArgsInit(call: Call, function: int, result: int) -> None:
    binary = call.machine.handles.get(function, Function, "funcHandle").binary
    _add(call, binary, Arguments(), "argsHandle", result)


def _append(call: Call, handle: int, argument: Argument, result: int) -> None:
    arguments = call.machine.handles.get(handle, Arguments, "argsHandle")
    _add(call, arguments.binary, argument, "paramHandle", result)
    arguments.members.append(argument)


def _argument(call: Call, handle: int, member: int, is_placeholder: bool) -> Argument:
    arguments = call.machine.handles.get(handle, Arguments, "argsHandle")
    argument = call.machine.handles.get(member, Argument, "paramHandle")
    if argument not in arguments.members or argument.is_placeholder != is_placeholder:
        kind = "placeholder" if is_placeholder else "plain argument"
        raise Failure(Status.RT_PARAM_INVALID, f"{argument} is no {kind} of {arguments}")
    return argument


@api(RUNTIME)
def aclrtKernelArgsAppend(call: Call, handle: int, value: int, size: int, result: int) -> None:
    require_value("paramSize", size, _SIZES)
    _append(call, handle, Argument(read(call, "param", value, size), False), result)


@api(RUNTIME)
def aclrtKernelArgsAppendPlaceHolder(call: Call, handle: int, result: int) -> None:
    _append(call, handle, Argument(b"", True), result)


@api(RUNTIME)
def aclrtKernelArgsGetPlaceHolderBuffer(
    call: Call, handle: int, member: int, size: int, result: int
) -> None:
    argument = _argument(call, handle, member, True)
    require_value("dataSize", size, _SIZES)
    argument.data = ctypes.create_string_buffer(size)
    put(call, "bufferAddr", result, "Q", ctypes.addressof(argument.data))


@api(RUNTIME)
def aclrtKernelArgsParaUpdate(call: Call, handle: int, member: int, value: int, size: int) -> None:
    argument = _argument(call, handle, member, False)
    require_value("paramSize", size, [len(argument.data)], Status.RT_PARAM_INVALID)
    argument.data.raw = read(call, "param", value, size)


@api(RUNTIME)
def aclrtKernelArgsFinalize(call: Call, handle: int) -> None:
    """The arguments are laid out at each launch, so there is nothing to finish."""
    call.machine.handles.get(handle, Arguments, "argsHandle")


@api(RUNTIME)
def aclrtLaunchKernelWithConfig(
    call: Call, handle: int, blocks: int, stream: int, config: int, listed: int, reserved: int
) -> None:
    """The configuration guides a card's scheduling, and changes no result."""
    function = call.machine.handles.get(handle, Function, "funcHandle")
    members = call.machine.handles.get(listed, Arguments, "argsHandle").members
    if len(members) < len(function.parameters):
        message = f"{function.name} takes {len(function.parameters)} arguments, not {len(members)}"
        raise Failure(Status.RT_PARAM_INVALID, message)
    packed, pointers, host_data = b"", [], {}
    for (size, alignment, is_pointer), member in zip(function.parameters, members, strict=False):
        offset = round_up(len(packed), alignment)
        value = b"" if member.is_placeholder else member.data.raw
        packed = packed.ljust(offset, b"\0") + value[:size].ljust(size, b"\0")
        if is_pointer:
            pointers.append(offset)
        if is_pointer and member.is_placeholder:
            host_data[offset] = member.data.raw
    launch_kernel(call, function.name, blocks, stream, function.entry, packed, pointers, host_data)
