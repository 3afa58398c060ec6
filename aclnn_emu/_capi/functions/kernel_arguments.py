"""The arguments that a program gathers for a loaded kernel, and its launch.

The limits and the order of the steps are those of the vendor's api_impl.cc and api_error.cc.
"""

import ctypes

from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import RUNTIME
from aclnn_emu._capi.arguments import put, read, require, require_size, require_value
from aclnn_emu._capi.functions.binaries import Function, Part, listed
from aclnn_emu._capi.functions.kernels import launch_kernel
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.blocks import round_up
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import HostThread, Machine

_BAD = Status.RT_PARAM_INVALID
_MOST_MEMBERS, _MOST_BYTES, _WORD = 128, 64 << 10, 8
_SWITCHES = {1: "schemMode", 5: "isBlockTaskPrefetch", 6: "isDataDump", 9: "enableProfiling"}
_TIMEOUTS = {7, 8}


class Argument(Part):
    """A placeholder's data goes to the device at each launch; the kernel gets its address."""

    kind = "kernel argument"
    c_type = "aclrtParamHandle"

    def __init__(self, data: bytes, is_placeholder: bool) -> None:
        self.data = ctypes.create_string_buffer(data, len(data))
        self.is_placeholder = is_placeholder

    @property
    def value(self) -> bytes:
        return bytes(_WORD) if self.is_placeholder else self.data.raw


class Arguments(Part):
    kind = "argument list"
    c_type = "aclrtArgsHandle"

    def __init__(self) -> None:
        self.members: list[Argument] = []
        self.size = 0
        self.has_buffers = self.is_finalized = self.is_updated = False

    def take_room(self, size: int) -> None:
        if self.is_finalized:
            message = f"{self} cannot grow after aclrtKernelArgsFinalize"
            raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message)
        if (end := round_up(self.size, _WORD) + size) > _MOST_BYTES:
            raise Failure(_BAD, f"{self} would have {end} bytes; at most {_MOST_BYTES} are allowed")
        self.size = end


class _Newest(dict[HostThread, Arguments]):
    def __init__(self, machine: Machine) -> None:
        super().__init__()


def _arguments(call: Call, handle: int) -> Arguments:
    return call.machine.handles.get(handle, Arguments, "argsHandle")


@api(RUNTIME)
def aclrtKernelArgsInit(call: Call, function: int, result: int) -> None:
    """A card has one list for each thread, and empties it here."""
    require(funcHandle=function, argsHandle=result)
    handles, newest = call.machine.handles, call.machine.part(_Newest)
    binary = handles.get(function, Function, "funcHandle").binary
    binary.add(call, arguments := Arguments(), "argsHandle", result)
    if (old := newest.get(call.thread)) and not old.destroyed_by:
        for part in (*old.members, old):
            del old.binary.parts[part]
            handles.remove(part, call, "replaced", "(a thread has one list at a time)")
    newest[call.thread] = arguments


def _append(call: Call, handle: int, size: int, value: int, result: int) -> None:
    arguments = _arguments(call, handle)
    if arguments.has_buffers:
        message = f"{arguments} takes no more arguments after aclrtKernelArgsGetPlaceHolderBuffer"
        fix = "append all arguments first, and then get the buffers"
        raise Failure(Status.RT_FEATURE_NOT_SUPPORT, message, fix=fix)
    if len(arguments.members) == _MOST_MEMBERS:
        raise Failure(_BAD, f"{arguments} has {_MOST_MEMBERS} arguments, which is the most")
    arguments.take_room(size)
    argument = Argument(read(call, "param", value, size) if value else b"", not value)
    arguments.binary.add(call, argument, "paramHandle", result)
    arguments.members.append(argument)


@api(RUNTIME)
def aclrtKernelArgsAppend(call: Call, handle: int, value: int, size: int, result: int) -> None:
    require(argsHandle=handle, param=value, paramHandle=result)
    require_size(size, "paramSize")
    _append(call, handle, size, value, result)


@api(RUNTIME)
def aclrtKernelArgsAppendPlaceHolder(call: Call, handle: int, result: int) -> None:
    require(paramHandle=result)
    _append(call, handle, _WORD, 0, result)


def _member(call: Call, arguments: Arguments, handle: int, is_placeholder: bool) -> Argument:
    argument = call.machine.handles.get(handle, Argument, "paramHandle")
    if argument not in arguments.members or argument.is_placeholder != is_placeholder:
        kind = "placeholder" if is_placeholder else "plain argument"
        raise Failure(_BAD, f"{argument} is no {kind} of {arguments}")
    return argument


@api(RUNTIME)
def aclrtKernelArgsGetPlaceHolderBuffer(
    call: Call, handle: int, member: int, size: int, result: int
) -> None:
    require(argsHandle=handle, paramHandle=member, bufferAddr=result)
    require_size(size, "dataSize")
    argument = _member(call, arguments := _arguments(call, handle), member, True)
    arguments.take_room(size)
    arguments.has_buffers = True
    argument.data = ctypes.create_string_buffer(size)
    put(call, "bufferAddr", result, "Q", ctypes.addressof(argument.data))


@api(RUNTIME)
def aclrtKernelArgsParaUpdate(call: Call, handle: int, member: int, value: int, size: int) -> None:
    require(argsHandle=handle, paramHandle=member, param=value)
    require_size(size, "paramSize")
    argument = _member(call, arguments := _arguments(call, handle), member, False)
    require_value("paramSize", size, [len(argument.data)], _BAD)
    argument.data.raw = read(call, "param", value, size)
    arguments.is_updated = True


@api(RUNTIME)
def aclrtKernelArgsFinalize(call: Call, handle: int) -> None:
    arguments = _arguments(call, handle)
    call.context()
    arguments.is_finalized, arguments.is_updated = True, False


def _check_configuration(call: Call, address: int) -> None:
    """It guides a card's scheduling, and changes no result."""
    attributes = listed(call, "cfg", address)
    for kind, value in attributes.items():
        require_value("an attribute's id", kind, range(1, 10), _BAD)
        if kind in _SWITCHES:
            require_value(_SWITCHES[kind], value & 0xFF, (0, 1), _BAD)
    if attributes.keys() >= _TIMEOUTS:
        raise Failure(_BAD, "cfg has both timeout and timeoutUs; give only one")


def _lay_out(function: Function, members: list[Argument]) -> tuple[bytes, list[int], list[int]]:
    """Returns the bytes, and the offsets of the members and of the kernel's pointers.

    A member is one parameter. If there are fewer, some hold several, and each starts at a word.
    """
    starts, end = [], 0
    for size, alignment, _ in function.parameters:
        starts.append(round_up(end, alignment))
        end = starts[-1] + size
    pointers = [at for at, each in zip(starts, function.parameters, strict=True) if each.is_pointer]
    packed = b""
    if len(members) >= len(starts):
        for at, (size, _, _), member in zip(starts, function.parameters, members, strict=False):
            packed = packed.ljust(at, b"\0") + member.value[:size]
        return packed.ljust(end, b"\0"), starts, pointers
    starts = []
    for member in members:
        starts.append(round_up(len(packed), _WORD))
        packed = packed.ljust(starts[-1], b"\0") + member.value
    if len(packed) < end:
        takes = f"{len(function.parameters)} arguments in {end} bytes"
        raise Failure(_BAD, f"{function.name} takes {takes}, not {len(members)} in {len(packed)}")
    return packed, starts, pointers


@api(RUNTIME)
def aclrtLaunchKernelWithConfig(
    call: Call, handle: int, blocks: int, stream: int, config: int, gathered: int, reserve: int
) -> None:
    require(funcHandle=handle, argsHandle=gathered)
    require_value("numBlocks", blocks, range(1, 1 << 32))
    require_value("reserve", reserve, [0])
    function = call.machine.handles.get(handle, Function, "funcHandle")
    arguments = _arguments(call, gathered)
    if not arguments.is_finalized or arguments.is_updated:
        fix = "call it after the last argument, and again after aclrtKernelArgsParaUpdate"
        raise Failure(_BAD, f"{arguments} needs aclrtKernelArgsFinalize first", fix=fix)
    _check_configuration(call, config)
    packed, starts, pointers = _lay_out(function, arguments.members)
    host_data = {
        at: member.data.raw
        for at, member in zip(starts, arguments.members, strict=False)
        if member.is_placeholder and at in pointers
    }
    launch_kernel(call, function.name, blocks, stream, function.entry, packed, pointers, host_data)
