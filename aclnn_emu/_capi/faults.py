"""Fails the calls and the launches that the user names."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from aclnn_emu._base.faults import DEVICE, Fault
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._capi.registry import FUNCTIONS
from aclnn_emu._nn.executor import Executor
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine

TEST_INTERFACE = "aclnn_emu_"
_PHASE_1 = "GetWorkspaceSize"
_RELEASE = re.compile(
    r"Destroy|Free|Release|Unmap|Unregister|UnSubscribe|Unbind|DisablePeer|Finalize"
    r"|ResetDevice(Force)?$"
)
_TIMEOUTS = (Status.RT_WAIT_TIMEOUT, Status.RT_STREAM_SYNC_TIMEOUT, Status.RT_EVENT_SYNC_TIMEOUT)
# The first pattern that matches gives a function's typical status.
_TYPICAL = {
    _PHASE_1 + "$": Status.PARAM_INVALID,
    "^aclrt(Malloc|ReserveMem|MapMem|HostRegister)": Status.RT_MEMORY_ALLOCATION,
    "^GE|Graph$|Session$": Status.GRAPH_FAILED,
    "^aclrtCreateStream": Status.RT_NO_STREAM_RESOURCE,
    "^aclrtCreateEvent": Status.RT_NO_EVENT_RESOURCE,
    "^aclrtCreateNotify": Status.RT_NO_NOTIFY_RESOURCE,
    "^aclrt(SetDevice|CreateContext)$": Status.RT_INVALID_DEVICEID,
    "^aclrtGetDeviceCount": Status.RT_NO_DEVICE,
    "^aclrtSynchronize": Status.RT_VECTOR_CORE_EXCEPTION,
    "^aclrtMem(cpy|set)": Status.RT_SYS_DMA,
    "^aclmdlRIExecute": Status.RT_MODEL_EXECUTE,
    "^acl(rt|mdlRI)": Status.RT_INTERNAL_ERROR,
    "^aclnn|Tensor|Scalar|Array|Executor|^aclGet(View|Storage|Format|DataType$)": Status.INNER,
    "": Status.INTERNAL_ERROR,
}
_FIX = "none; this tests how the program handles the failure"


def is_launch(name: str) -> bool:
    return name.startswith("aclnn") and name not in FUNCTIONS and not name.endswith(_PHASE_1)


def is_worth_failing(name: str) -> bool:
    """Whether a sound call can fail on hardware, and its caller can do something about it."""
    if name not in FUNCTIONS:
        return name.startswith("aclnn")
    if name.startswith(("aclGet", TEST_INTERFACE, "aclrtProcessReport")) or _RELEASE.search(name):
        return False
    return FUNCTIONS[name].has_status or name.startswith("aclCreate")


def _typical_status(name: str) -> Status:
    if is_launch(name):
        return Status.RUNTIME_ERROR
    return next(status for pattern, status in _TYPICAL.items() if re.search(pattern, name))


def _as_status(code: int) -> Status:
    """The user may name a status that the emulator never returns by itself."""
    try:
        return Status(code)
    except ValueError:
        status = int.__new__(Status, code)
        status._name_, status._value_ = str(code), code
        return status


class InjectedFailure(Failure):
    def take_effect(self, call: Call, arguments: Sequence[Any]) -> None:
        """Does what a failing call still does, so that no finding blames the program for it."""
        if is_launch(call.api):
            executor = call.machine.handles.live.get(arguments[2])
            if isinstance(executor, Executor) and not executor.is_repeatable:
                call.machine.handles.remove(executor, call, "consumed")
            return
        waits = call.api.startswith("aclrtSynchronize") and self.status not in _TIMEOUTS
        if call.api in FUNCTIONS and (waits or _RELEASE.search(call.api)):
            try:
                FUNCTIONS[call.api].handler(call, *arguments)
            except Failure as failure:
                call.machine.report_failure(call, failure)


class Pending:
    def __init__(self, fault: Fault, origin: Origin | None = None) -> None:
        self.fault = fault
        self.origin = origin  # None for one that a setting names
        self.function = fault.function.lower()
        self.seen = 0
        self.launch: Call | None = None  # whose task is to fault


class FaultInjector:
    """It observes nothing until it has a fault."""

    def __init__(self, machine: Machine) -> None:
        self._observers = machine.observers
        self._is_attached = False
        self.pending: list[Pending] = []
        for fault in machine.settings.fault:
            self.add(Pending(fault))

    def add(self, pending: Pending) -> None:
        self.pending.append(pending)
        if not self._is_attached:
            self._is_attached = True
            self._observers.called.append(self._on_called)
            self._observers.accessing.insert(0, self._on_accessing)  # the others must not begin

    def take_unfired(self) -> Iterator[Finding]:
        unfired, self.pending = self.pending, []
        return (each.fault.unfired(each.seen, each.origin) for each in unfired)

    def _on_called(self, call: Call) -> None:
        names = (call.api.lower(), DEVICE if is_launch(call.api) else "")
        due = []
        for pending in self.pending:
            if pending.function in names:
                pending.seen += 1
                if pending.seen != pending.fault.nth:
                    continue
                if pending.function == DEVICE:
                    pending.launch = call
                else:
                    due.append(pending)
        if due:
            status = self._fire(due, _typical_status(call.api))
            raise InjectedFailure(status, f"fails by the injected fault {due[0].fault}", fix=_FIX)

    def _on_accessing(self, origin: Origin, accesses: Sequence[Access]) -> None:
        if due := [pending for pending in self.pending if pending.launch is origin]:
            status = self._fire(due, Status.RT_VECTOR_CORE_EXCEPTION)
            raise Failure(status, f"its task fails by the injected fault {due[0].fault}", fix=_FIX)

    def _fire(self, due: list[Pending], typical: Status) -> Status:
        self.pending = [pending for pending in self.pending if pending not in due]
        return _as_status(due[0].fault.status or typical)
