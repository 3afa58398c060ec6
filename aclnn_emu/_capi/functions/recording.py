"""The profiler and dumps. A program that switches them on runs on, and nothing is recorded."""

import os
import zlib

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import get, put, read_text, require, require_value
from aclnn_emu._capi.registry import api
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

# A tool that fails is no error path of the program's work, so the sweep leaves these alone.
_SWITCHES = api(ACL, may_fail=False)
_MARKS = 0x80  # ACL_PROF_MSPROFTX
_ARGUMENTS = 1  # ACL_OP_DUMP_OP_AICORE_ARGS


class _Recording:
    def __init__(self, machine: Machine) -> None:
        self.has_said = False
        self.is_dumping = False
        self.dumps_arguments = False
        self.is_profiling = False
        self.pushed = 0
        self.ranges = 0


class _Token(Handled):
    """It holds nothing, but a program that loses one leaks on a card."""

    if_invalid = Status.INVALID_PARAM


class ProfilerConfig(_Token):
    kind = "profiler configuration"
    c_type = "aclprofConfig"


class StepInfo(_Token):
    kind = "profiler step"
    c_type = "aclprofStepInfo"

    def __init__(self) -> None:
        self.tags: set[int] = set()


class Stamp(_Token):
    kind = "profiler stamp"
    c_type = "aclprofCreateStamp result"


def say_unrecorded(call: Call) -> None:
    """Once in a run. It is no finding, since the program is right."""
    recording = call.machine.part(_Recording)
    if not recording.has_said and not pytorch.is_caller(call):
        recording.has_said = True
        write_to_stderr(
            f"aclnn-emu: note: {call.api} has no effect, since the emulator records no profile "
            "and no dump; --trace shows what a run does\n"
        )


def _require_text(call: Call, name: str, pointer: int, length: int, lengths: range) -> None:
    if length != (actual := len(os.fsencode(read_text(call, name, pointer)))):
        message = f"the length is {length}, but {name} has {actual} bytes before its terminator"
        raise Failure(Status.INVALID_PARAM, message)
    require_value(f"the length of {name}", length, lengths)


@_SWITCHES
def aclprofInit(call: Call, path: int, length: int) -> None:
    _require_text(call, "profilerResultPath", path, length, range(1, 4096))
    recording = call.machine.part(_Recording)
    if recording.is_profiling:
        message = "aclprofInit or aclprofStart has been called, and aclprofFinalize has not"
        raise Failure(Status.REPEAT_INITIALIZE, message)
    recording.is_profiling = True
    say_unrecorded(call)


@_SWITCHES
def aclprofSetConfig(call: Call, kind: int, text: int, length: int) -> None:
    require_value("configType", kind, range(1, 17))
    _require_text(call, "config", text, length, range(257))
    say_unrecorded(call)


@api(ACL, releases=True)
def aclprofFinalize(call: Call) -> None:
    call.machine.part(_Recording).is_profiling = False


@api(ACL, on_failure=0)
def aclprofCreateConfig(
    call: Call, devices: int, count: int, metrics: int, events: int, switches: int
) -> int:
    require_value("aicoreEvents", events, [0])
    visible = len(call.machine.devices)
    require_value("deviceNums", count, range(0 if switches & _MARKS else 1, visible + 1))
    ids = get(call, "deviceIdList", devices, f"{count}I") if count else ()
    if len(set(ids) & set(range(visible))) < count:
        message = f"deviceIdList is {list(ids)}; it needs different ids below {visible}"
        raise Failure(Status.INVALID_PARAM, message)
    return call.machine.handles.add(ProfilerConfig(), call).handle


@api(ACL, releases=True)
def aclprofDestroyConfig(call: Call, handle: int) -> None:
    handles = call.machine.handles
    handles.remove(handles.get(handle, ProfilerConfig, "profilerConfig"), call)


@_SWITCHES
def aclprofStop(call: Call, handle: int) -> None:
    if handle:  # null stands for what aclprofSetConfig has set
        call.machine.handles.get(handle, ProfilerConfig, "profilerConfig")
    say_unrecorded(call)


@_SWITCHES
def aclprofStart(call: Call, handle: int) -> None:
    aclprofStop(call, handle)
    call.machine.part(_Recording).is_profiling = True  # it needs no aclprofInit


@api(ACL, on_failure=0)
def aclprofCreateStepInfo(call: Call) -> int:
    return call.machine.handles.add(StepInfo(), call).handle


@api(ACL, on_failure=0, releases=True)
def aclprofDestroyStepInfo(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(call.machine.handles.get(handle, StepInfo, "stepinfo"), call)


@_SWITCHES
def aclprofGetStepTimestamp(call: Call, handle: int, tag: int, stream: int) -> None:
    step = call.machine.handles.get(handle, StepInfo, "stepInfo")
    if tag in step.tags:
        message = f"{step} has its {'end' if tag else 'start'} already; each step needs a new one"
        raise Failure(Status.INVALID_PARAM, message, history=step.history())
    step.tags.add(tag)
    say_unrecorded(call)


@api(ACL, on_failure=0)
def aclprofCreateStamp(call: Call) -> int:
    return call.machine.handles.add(Stamp(), call).handle


@api(ACL, on_failure=0, releases=True)
def aclprofDestroyStamp(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(call.machine.handles.get(handle, Stamp, "stamp"), call)


@_SWITCHES
def aclprofMark(call: Call, handle: int) -> None:
    call.machine.handles.get(handle, Stamp, "stamp")
    say_unrecorded(call)


@_SWITCHES
def aclprofSetStampTraceMessage(call: Call, handle: int, text: int, length: int) -> None:
    aclprofMark(call, handle)
    require(msg=text)
    require_value("msgLen", length, range(128))


@_SWITCHES
def aclprofMarkEx(call: Call, text: int, length: int, stream: int) -> None:
    _require_text(call, "msg", text, length, range(1, 156))
    require(stream=stream)
    say_unrecorded(call)


@_SWITCHES
def aclprofPush(call: Call, handle: int) -> None:
    aclprofMark(call, handle)
    call.machine.part(_Recording).pushed += 1


@api(ACL, releases=True)
def aclprofPop(call: Call) -> None:
    recording = call.machine.part(_Recording)
    if not recording.pushed:
        raise Failure(Status.INVALID_PARAM, "no stamp is left that aclprofPush has pushed")
    recording.pushed -= 1


@_SWITCHES
def aclprofRangeStart(call: Call, handle: int, result: int) -> None:
    aclprofMark(call, handle)
    recording = call.machine.part(_Recording)
    put(call, "rangeId", result, "I", recording.ranges + 1)
    recording.ranges += 1


@api(ACL, releases=True)
def aclprofRangeStop(call: Call, number: int) -> None:
    if not 0 < number <= call.machine.part(_Recording).ranges:
        raise Failure(Status.INVALID_PARAM, f"rangeId is {number}, which no aclprofRangeStart gave")


@_SWITCHES
def aclprofRangePushEx(call: Call, attributes: int) -> None:
    require(attr=attributes)
    say_unrecorded(call)


@api(ACL, releases=True)
def aclprofRangePop(call: Call) -> None:
    """There is nothing to end."""


@api(ACL, on_failure=0)
def aclprofStr2Id(call: Call, message: int) -> int:
    return zlib.crc32(read_text(call, "message", message).encode(errors="replace")) + 1


def _dumps(call: Call) -> _Recording:
    if not call.machine.init_count:
        raise Failure(Status.UNINITIALIZE, "aclInit has not been called")
    return call.machine.part(_Recording)


def _require_dumping(call: Call) -> None:
    if not _dumps(call).is_dumping:
        raise Failure(Status.DUMP_NOT_RUN, "aclmdlInitDump has not been called")


@_SWITCHES
def aclmdlInitDump(call: Call) -> None:
    if _dumps(call).is_dumping:
        raise Failure(Status.REPEAT_INITIALIZE, "it has been called already")
    _dumps(call).is_dumping = True


@_SWITCHES
def aclmdlSetDump(call: Call, path: int) -> None:
    _require_dumping(call)
    if not os.path.isfile(name := read_text(call, "dumpCfgPath", path)):
        raise Failure(Status.INVALID_FILE, f"dumpCfgPath is {name!r}, which is no file")
    say_unrecorded(call)


@api(ACL, releases=True)
def aclmdlFinalizeDump(call: Call) -> None:
    _require_dumping(call)
    _dumps(call).is_dumping = False


@_SWITCHES
def aclopStartDumpArgs(call: Call, kinds: int, path: int) -> None:
    require(Status.FAILURE, path=path)
    recording = call.machine.part(_Recording)
    if not kinds & _ARGUMENTS:
        raise Failure(Status.FAILURE, f"dumpType is {kinds}; it needs ACL_OP_DUMP_OP_AICORE_ARGS")
    if recording.dumps_arguments:
        raise Failure(Status.FAILURE, "it has been called already")
    recording.dumps_arguments = True
    say_unrecorded(call)


@api(ACL, releases=True)
def aclopStopDumpArgs(call: Call, kinds: int) -> None:
    if kinds & _ARGUMENTS:
        call.machine.part(_Recording).dumps_arguments = False


@_SWITCHES
def acldumpRegCallback(call: Call, callback: int, flag: int) -> None:
    require(Status.FAILURE, messageCallback=callback)
    require_value("flag", flag, [0], Status.FAILURE)
    say_unrecorded(call)


@api(ACL, on_failure=0, releases=True)
def acldumpUnregCallback(call: Call) -> None:
    """The callback was never kept, since nothing would call it."""


@api(ACL, on_failure=0, is_query=True)
def acldumpGetPath(call: Call, kind: int) -> int:
    return 0
