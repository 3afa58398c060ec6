"""The profiler and dumps. A program that switches them on runs on, and nothing is recorded."""

import itertools
import zlib

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Failure
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import ACL
from aclnn_emu._capi.arguments import put, read_text, require
from aclnn_emu._capi.registry import alias, api
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

# A tool that fails is no error path of the program's work, so the sweep leaves these alone.
_SWITCHES = api(ACL, may_fail=False)


class _Recording:
    def __init__(self, machine: Machine) -> None:
        self.has_said = False
        self.is_dumping = False
        self.range_ids = itertools.count(1)


class _Token(Handled):
    """It holds nothing, but a program that loses one leaks on a card."""

    if_invalid = Status.INVALID_PARAM


class ProfilerConfig(_Token):
    kind = "profiler configuration"
    c_type = "aclprofConfig"


class StepInfo(_Token):
    kind = "profiler step"
    c_type = "aclprofStepInfo"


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


@_SWITCHES
def aclprofInit(call: Call, path: int, length: int) -> None:
    require(profilerResultPath=path)
    say_unrecorded(call)


@_SWITCHES
def aclprofSetConfig(call: Call, *arguments: int) -> None:
    say_unrecorded(call)


@api(ACL, releases=True)
def aclprofFinalize(call: Call, *arguments: int) -> None:
    """There is nothing to end."""


@api(ACL, on_failure=0)
def aclprofCreateConfig(call: Call, devices: int, count: int, *choices: int) -> int:
    return call.machine.handles.add(ProfilerConfig(), call).handle


@api(ACL, releases=True)
def aclprofDestroyConfig(call: Call, handle: int) -> None:
    handles = call.machine.handles
    handles.remove(handles.get(handle, ProfilerConfig, "profilerConfig"), call)


@_SWITCHES
def aclprofStart(call: Call, handle: int) -> None:
    if handle:  # null stands for what aclprofSetConfig has set
        call.machine.handles.get(handle, ProfilerConfig, "profilerConfig")
    say_unrecorded(call)


@api(ACL, on_failure=0)
def aclprofCreateStepInfo(call: Call) -> int:
    return call.machine.handles.add(StepInfo(), call).handle


@api(ACL, on_failure=0, releases=True)
def aclprofDestroyStepInfo(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(call.machine.handles.get(handle, StepInfo, "stepinfo"), call)


@_SWITCHES
def aclprofGetStepTimestamp(call: Call, handle: int, tag: int, stream: int) -> None:
    call.machine.handles.get(handle, StepInfo, "stepInfo")
    say_unrecorded(call)


@api(ACL, on_failure=0)
def aclprofCreateStamp(call: Call) -> int:
    return call.machine.handles.add(Stamp(), call).handle


@api(ACL, on_failure=0, releases=True)
def aclprofDestroyStamp(call: Call, handle: int) -> None:
    if handle:
        call.machine.handles.remove(call.machine.handles.get(handle, Stamp, "stamp"), call)


@_SWITCHES
def aclprofMark(call: Call, handle: int, *arguments: int) -> None:
    call.machine.handles.get(handle, Stamp, "stamp")
    say_unrecorded(call)


@_SWITCHES
def aclprofRangeStart(call: Call, handle: int, result: int) -> None:
    aclprofMark(call, handle)
    put(call, "rangeId", result, "I", next(call.machine.part(_Recording).range_ids))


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
    require(dumpCfgPath=path)
    say_unrecorded(call)


@api(ACL, releases=True)
def aclmdlFinalizeDump(call: Call) -> None:
    _require_dumping(call)
    _dumps(call).is_dumping = False


@api(ACL, on_failure=0, releases=True)
def acldumpUnregCallback(call: Call) -> None:
    """The callback was never kept, since nothing would call it."""


@api(ACL, on_failure=0, is_query=True)
def acldumpGetPath(call: Call, kind: int) -> int:
    return 0


alias("aclprofStop", aclprofStart)
alias("aclprofPush", aclprofMark)
alias("aclprofSetStampTraceMessage", aclprofMark)
for _name in ("aclprofMarkEx", "aclprofRangePushEx", "acldumpRegCallback", "aclopStartDumpArgs"):
    alias(_name, aclprofSetConfig)
for _name in ("aclprofPop", "aclprofRangePop", "aclprofRangeStop", "aclopStopDumpArgs"):
    alias(_name, aclprofFinalize)
