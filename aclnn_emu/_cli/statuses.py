"""What the common statuses mean, and what to do about them."""

from aclnn_emu._base.prototypes import status_codes
from aclnn_emu._base.status import Status

_CAPTURE = "Move the call out of the capture, or end the capture first."
_ADVICE: dict[int, str] = {
    0: "The call succeeded. For a call that queues work, that means only that the work is queued.",
    Status.INVALID_PARAM: "The ACL layer refused an argument, such as a null pointer or a size of "
    "0. Check the arguments.",
    Status.REPEAT_INITIALIZE: "aclInit was called before, perhaps by another library. Treat this "
    "status as success.",
    Status.INVALID_FILE: "A file cannot be read. Check the path given to aclInit.",
    Status.REPEAT_FINALIZE: "aclFinalize was called before. Call it once, at the end.",
    Status.RT_PARAM_INVALID: "The runtime refused an argument, such as a count above its limit or "
    "a pointer that it does not know. Check the arguments.",
    Status.RT_INVALID_DEVICEID: "No visible device has this id. Check ASCEND_RT_VISIBLE_DEVICES, "
    "or emulate more with --devices.",
    Status.RT_CONTEXT_NULL: "This thread has no current device. Call aclrtSetDevice on every "
    "thread that uses the runtime.",
    Status.RT_STREAM_CONTEXT: "The stream belongs to another context or device than the current "
    "one. Make its context current first.",
    Status.RT_INVALID_HANDLE: "A stream, event, notify or model is destroyed or of another kind. "
    "Check the order of the arguments and of the clean-up.",
    Status.RT_STREAM_CAPTURED: f"The stream is being captured, so it runs nothing. {_CAPTURE}",
    Status.RT_EVENT_CAPTURED: f"The event was recorded in a capture. {_CAPTURE}",
    Status.RT_CAPTURE_MODE_NOT_SUPPORT: f"A capture forbids synchronous copies. {_CAPTURE}",
    Status.RT_STREAM_UNJOINED: "A stream joined the capture and never led back. Record an event "
    "at its end, and make the first stream wait for it.",
    Status.RT_FEATURE_NOT_SUPPORT: "The product, the object or the emulator does not support the "
    "call. The finding says which.",
    Status.RT_MEMORY_ALLOCATION: "The device is out of memory. Free some, or raise --memory.",
    Status.RT_CONTEXT_RELEASE_ERROR: "The device is not set. Reset it once per aclrtSetDevice.",
    Status.RT_MODEL_EXECUTE: "A task in a model faulted. An earlier finding names it.",
    Status.RT_REPORT_TIMEOUT: "No callback was due in time. A polling loop ignores this status.",
    Status.RT_AICORE_EXCEPTION: "A queued operator faulted, on a product without vector cores of "
    "their own. An earlier finding names the launch.",
    Status.RT_VECTOR_CORE_EXCEPTION: "A queued operator faulted, as on a bad index or address. "
    "The fault surfaces at a later synchronisation; an earlier finding names the launch.",
    Status.RT_STREAM_SYNC_TIMEOUT: "The wait timed out, or can never end. Check that every event "
    "and notify that the stream waits for is recorded.",
    Status.PARAM_NULLPTR: "A required argument of an operator is null. Check that each "
    "aclCreate call succeeded, and that a workspace was allocated.",
    Status.PARAM_INVALID: "An operator refused a dtype, shape, format or value. "
    "`aclnn-emu explain OPERATOR` lists its dtypes.",
    Status.RUNTIME_ERROR: "An operator's launch failed in the runtime. Check that the thread has "
    "a device, and that the stream belongs to it.",
    Status.INNER: "An executor is unknown, or cannot be made repeatable. Call phase 1 again.",
    Status.INNER_FIND_KERNEL_ERROR: "An operator of your own has no kernel for this product, or "
    "its kernel does not compile. The finding says which.",
    Status.INNER_NULLPTR: "An inner step of an operator refused: the product has no such kernel, "
    "or a shape breaks the kernel's limits. Check the shapes, the axes and --soc.",
}


def explain_status(code: int) -> str:
    names = ", ".join(name for name, value in status_codes().items() if value == code)
    if code in list(Status):
        usual = "When the emulator returns it, a finding or aclGetRecentErrMsg says why."
    else:
        usual = "The emulator returns this status only as an injected fault."
    return f"{code} is {names}.\n\n{_ADVICE.get(code, usual)}\n"
