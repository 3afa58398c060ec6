"""The text and the code that a thread's failures leave behind."""

import os
import time

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL, RUNTIME
from aclnn_emu._capi.arguments import require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._runtime.blocks import address_of
from aclnn_emu._runtime.calls import Call

_MAX_MESSAGES = 32
_MAX_LENGTH = 1023
_TITLES = {
    Status.PARAM_NULLPTR: "AclNN_Parameter_Error(EZ1001)",
    Status.PARAM_INVALID: "AclNN_Parameter_Error(EZ1001)",
    Status.RUNTIME_ERROR: "AclNN_Runtime_Error(EZ9903)",
    Status.INNER: "AclNN_Inner_Error(EZ9999)",
    Status.INNER_NULLPTR: "AclNN_Inner_Error(EZ9999)",
    Status.GRAPH_FAILED: "Graph_Error",
    Status.RT_STREAM_CONTEXT: "Execution_Error_Invalid_Context(EE1010)",
    Status.RT_STREAM_SYNC_TIMEOUT: "Execution_Error_Timeout(EE1002)",
    Status.RT_EVENT_SYNC_TIMEOUT: "Execution_Error_Timeout(EE1002)",
    Status.RT_STREAM_CAPTURED: "Not_Supported(EE1016)",
    Status.RT_CAPTURE_MODE_NOT_SUPPORT: "Not_Supported(EE1016)",
    Status.RT_MEMORY_ALLOCATION: "Resource_Error_Insufficient_Device_Memory(EL0004)",
    Status.RT_AICORE_EXCEPTION: "Inner_Error(EZ9999)",
    Status.RT_VECTOR_CORE_EXCEPTION: "Inner_Error(EZ9999)",
}


class _PassingText(str):
    """Explains its own failure, and goes at the next one."""


def _store(call: Call) -> dict[tuple[Status, str], float]:
    shared = call.machine.shared_messages
    return call.thread.messages if shared is None else shared


def _leaves_no_error(call: Call, failure: Failure) -> bool:
    """A card would have none: this is a gap of ours, or only says that there is no device yet."""
    if failure.status is Status.RT_CONTEXT_NULL:
        return call.traits.is_probe
    return failure.status is Status.RT_FEATURE_NOT_SUPPORT and failure.rule is rules.UNSUPPORTED


def remember(call: Call, failure: Failure) -> None:
    messages = _store(call)
    for key in [key for key in messages if isinstance(key[1], _PassingText)]:
        del messages[key]
    text = f"{call.api}: {failure.message}"
    if _leaves_no_error(call, failure):
        text = _PassingText(text)
    elif failure.status.is_runtime:
        call.thread.last_error = failure.status
    elif failure.status is Status.RUNTIME_ERROR and failure.cause.is_runtime:
        call.thread.last_error = failure.cause  # torch_npu prints it in place of the operator's
    if len(messages) == _MAX_MESSAGES:
        messages.popitem()  # the oldest make the headline, and the newest matters too
    messages.setdefault((failure.status, text), time.time())


def _title(status: Status, text: str) -> str:
    if status in _TITLES:
        return _TITLES[status]
    if status.is_runtime:
        return "Invalid_Argument(EE1001)"
    return (
        "Invalid_Argument_Null_Pointer(EH0008)"
        if " is null" in text
        else "Invalid_Argument(EH0007)"
    )


@api(ACL, on_failure=0, is_query=True)
def aclGetRecentErrMsg(call: Call) -> int:
    store = _store(call)
    if not store:
        return 0
    # The headline is the oldest message that is no internal error.
    (status, text), *others = sorted(store, key=lambda item: "9999" in _title(*item))
    when = store[status, text]
    store.clear()
    stamp = time.strftime("%Y-%m-%d-%H:%M:%S", time.localtime(when))
    fraction = f"{int(when % 1 * 1e6):07_d}".replace("_", ".")
    lines = [
        f"[PID: {os.getpid()}] {stamp}.{fraction} {_title(status, text)}: {text[:_MAX_LENGTH]}"
    ]
    if "9999" in _title(status, text):
        lines.insert(0, "EZ9999: Internal error!")
    if others:
        lines += ["TraceBack (most recent call last):"]
        lines += [f"        {other[:_MAX_LENGTH]}" for _, other in others]
    call.thread.shown_text, address = c_string("\n".join(lines) + "\n")
    return address


def c_string(text: str) -> tuple[object, int]:
    """An object to keep, and the address of its text."""
    characters = np.frombuffer(os.fsencode(text) + b"\0", np.uint8)
    return characters, address_of(characters)


@api(RUNTIME, on_failure=0, is_query=True)
def aclrtPeekAtLastError(call: Call, level: int) -> int:
    try:
        require_value("level", level, [0])
    except Failure as failure:
        call.machine.report_failure(call, failure)
        return failure.status
    return call.thread.last_error


@api(RUNTIME, on_failure=0, is_query=True)
def aclrtGetLastError(call: Call, level: int) -> int:
    status = aclrtPeekAtLastError(call, level)
    if level == 0:
        call.thread.last_error = 0
    return status
