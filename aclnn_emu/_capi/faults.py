"""Fails the calls and the launches that the user names."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from aclnn_emu._base.faults import DEVICE, Fault
from aclnn_emu._base.findings import Failure, Finding, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._capi.registry import FUNCTIONS
from aclnn_emu._nn.executor import Executor
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.capture import capture_of
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.streams import Stream

_TIMEOUTS = (Status.RT_WAIT_TIMEOUT, Status.RT_STREAM_SYNC_TIMEOUT, Status.RT_EVENT_SYNC_TIMEOUT)
_FIX = "none; this tests how the program handles the failure"


def _as_status(code: int) -> Status:
    """The user may name a status that the emulator never returns by itself."""
    try:
        return Status(code)
    except ValueError:
        status = int.__new__(Status, code)
        status._name_, status._value_ = str(code), code
        return status


def _discard_capture(call: Call, handle: int) -> None:
    """As after any other failure to end it. Otherwise its stream could never be destroyed."""
    stream = call.machine.handles.live.get(handle)
    if isinstance(stream, Stream) and (capture := capture_of(stream)):
        with contextlib.suppress(Failure):
            capture.end(call).destroy(call)


class InjectedFailure(Failure):
    def take_effect(self, call: Call, arguments: Sequence[Any]) -> None:
        """Does what a failing call still does, so that no finding blames the program for it."""
        if call.traits.is_launch:
            executor = call.machine.handles.live.get(arguments[2])
            if isinstance(executor, Executor) and not executor.is_repeatable:
                call.machine.handles.remove(executor, call, "consumed")
            return
        if call.api == "aclmdlRICaptureEnd":
            _discard_capture(call, arguments[0])
        waits = call.traits.waits and self.status not in _TIMEOUTS
        if waits or call.traits.releases:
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
    """It costs nothing until it has a fault."""

    def __init__(self, machine: Machine) -> None:
        self._injection = machine.injection
        self._core_exception = machine.product.chip.core_exception
        self._is_attached = False
        self.pending: list[Pending] = []
        for fault in machine.settings.fault:
            self.add(Pending(fault))

    def add(self, pending: Pending) -> None:
        self.pending.append(pending)
        if not self._is_attached:
            self._is_attached = True
            self._injection.before_call.append(self._before_call)
            self._injection.before_work.append(self._before_work)

    def take_unfired(self) -> Iterator[Finding]:
        unfired, self.pending = self.pending, []
        return (each.fault.unfired(each.seen, each.origin) for each in unfired)

    def _before_call(self, call: Call) -> None:
        names = (call.api.lower(), DEVICE if call.traits.may_fail_on_device else "")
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
            status = self._fire(due, call.traits.typical_failure)
            raise InjectedFailure(status, f"fails by the injected fault {due[0].fault}", fix=_FIX)

    def _before_work(self, origin: Origin) -> None:
        if due := [pending for pending in self.pending if pending.launch is origin]:
            status = self._fire(due, self._core_exception)
            raise Failure(status, f"its task fails by the injected fault {due[0].fault}", fix=_FIX)

    def _fire(self, due: list[Pending], typical: Status) -> Status:
        self.pending = [pending for pending in self.pending if pending not in due]
        return _as_status(due[0].fault.status or typical)
