"""pyACL's form of a C function: outputs first, in a tuple that ends with the status."""

import ctypes
import itertools
import operator
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from aclnn_emu._toolkit.library import bound, ctype_of, prototypes

_NO_OUTPUT = re.compile(r"const .*|(void|aclDataBuffer) \*|[^*]*")


def _regular(prefix: str, names: str) -> dict[str, str]:
    return {re.sub("(?<=.)([A-Z])", r"_\1", name).lower(): prefix + name for name in names.split()}


GENERAL = _regular(
    "acl",
    """Init Finalize GetRecentErrMsg DataTypeSize Float16ToFloat FloatToFloat16 CreateDataBuffer
    DestroyDataBuffer UpdateDataBuffer GetDataBufferAddr GetDataBufferSize GetDataBufferSizeV2""",
) | _regular("aclrt", "GetSocName GetVersion")
RUNTIME = _regular(
    "aclrt",
    """SetDevice ResetDevice GetDevice GetDeviceCount GetRunMode SynchronizeDevice
    DeviceCanAccessPeer DeviceEnablePeerAccess DeviceDisablePeerAccess SetDeviceSatMode
    GetDeviceSatMode CreateContext DestroyContext CreateStream CreateStreamWithConfig DestroyStream
    DestroyStreamForce SynchronizeStream SynchronizeStreamWithTimeout StreamQuery StreamWaitEvent
    CreateEvent CreateEventWithFlag DestroyEvent RecordEvent ResetEvent QueryEvent QueryEventStatus
    SynchronizeEvent EventElapsedTime Malloc MallocCached Free MallocHost FreeHost GetMemInfo Memcpy
    MemcpyAsync Memcpy2d Memcpy2dAsync Memset MemsetAsync SubscribeReport ProcessReport""",
) | {
    "set_context": "aclrtSetCurrentContext",
    "get_context": "aclrtGetCurrentContext",
    "unsubscribe_report": "aclrtUnSubscribeReport",
}


def _to_c(function: str, c_type: str, name: str, value: Any) -> object:
    try:
        if c_type == "const char *":
            return None if value is None else os.fsencode(value)
        if value is None and ctype_of(c_type) is ctypes.c_void_p:
            return None
        return float(value) if c_type == "float" else operator.index(value)
    except (TypeError, ValueError):
        wanted = {"const char *": "a str", "float": "a float"}.get(c_type, "an int")
        raise TypeError(
            f"{function}: {name} must be {wanted}, not {type(value).__name__}"
        ) from None


def wrap(root: Path, name: str, c_name: str) -> Callable[..., object]:
    prototype = prototypes()[c_name]
    parameters = [(*each, bool(_NO_OUTPUT.fullmatch(each[0]))) for each in prototype.parameters]
    inputs = [parameter for _, parameter, is_input in parameters if is_input]

    def function(*values: object) -> object:
        if c_name == "aclInit" and not values:
            values = (None,)
        if len(values) != len(inputs):
            raise TypeError(f"{name} takes ({', '.join(inputs)}), but got {len(values)} arguments")
        given, arguments, outputs = iter(values), [], []
        for c_type, parameter, is_input in parameters:
            if is_input:
                arguments.append(_to_c(name, c_type, parameter, next(given)))
            else:
                outputs.append(ctype_of(c_type.removesuffix("*").strip())())
                arguments.append(ctypes.byref(outputs[-1]))
        result = bound(root, prototype)(*arguments)
        if outputs:
            return (*(0 if each.value is None else each.value for each in outputs), result)
        if prototype.result == "const char *":
            return result and os.fsdecode(result)
        return 0 if result is None else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Calls {c_name} with ({', '.join(inputs)})."
    return function


def callback_launcher(root: Path) -> Callable[..., object]:
    launch = wrap(root, "launch_callback", "aclrtLaunchCallback")
    waiting: dict[int, Callable[[], object]] = {}
    tokens = itertools.count(1)
    dispatch = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda token: waiting.pop(token)())

    def launch_callback(fn: Callable[[Any], object], data: Any, block: int, stream: int) -> object:
        if not callable(fn):
            raise TypeError(f"launch_callback: fn must be a function, not {type(fn).__name__}")
        token = next(tokens)
        waiting[token] = lambda: fn(data)
        if status := launch(ctypes.cast(dispatch, ctypes.c_void_p).value, token, block, stream):
            del waiting[token]
        return status

    return launch_callback
