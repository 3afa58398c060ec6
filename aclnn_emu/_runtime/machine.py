"""The one object that owns the whole emulated machine."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.settings import Settings
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.contexts import Contexts
from aclnn_emu._runtime.core import Core
from aclnn_emu._runtime.devices import Device, visible_devices
from aclnn_emu._runtime.os_threads import still_running
from aclnn_emu._runtime.streams import Context, Stream

Part = TypeVar("Part")


class HostThread:
    """What the API keeps for each thread of the program."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.native_id = threading.get_native_id()
        self.context: Context | None = None
        self.capture_mode = 0
        self.resource_stream: Stream | None = None
        self.last_error = 0
        self.messages: dict[tuple[Status, str], float] = {}  # each with its time
        self.shown_text: object = None  # what aclGetRecentErrMsg last pointed to

    def __str__(self) -> str:
        return f"thread #{self.number}"


class Machine(Core):
    """All state of a run hangs here, so a test can have a fresh one. Higher layers use `part`.

    One lock guards it. Only a blocked thread, a suspended task and a callback release it.
    csrc/shim/dispatch.c reads `threads`, and calls `new_thread`.
    """

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(Settings(variables))
        self.started_at = time.monotonic()
        self.contexts = Contexts(self)
        self.threads: dict[int, HostThread] = {}  # by shim.thread_serial()
        self._thread_numbers = itertools.count(1)
        visible = visible_devices(self.settings.devices, variables.get("ASCEND_RT_VISIBLE_DEVICES"))
        self.devices = [Device(self.settings, *ids) for ids in enumerate(visible)]
        self.parts: dict[object, Any] = {}

        # What aclInit and the process-wide setters leave.
        self.init_count = 0
        self.has_aclnn_init = False
        self.finalized_by: Origin | None = None
        self.configuration: bytes | None = None
        self.default_device: int | None = None
        self.shared_messages: dict[tuple[Status, str], float] | None = None
        self.options: dict[int, int] = {}
        self.pytorch_random = self.settings.pytorch_random
        self.saturates = not self.product.chip.has_infinities
        self.op_wait_seconds = 0.0
        self.op_execute_microseconds = 1091 * 10**6

    def part(self, kind: Callable[["Machine"], Part]) -> Part:
        """This machine's one object of that class, made on first use."""
        try:
            found: Part = self.parts[kind]
        except KeyError:
            found = self.parts[kind] = kind(self)
        return found

    def new_thread(self) -> HostThread:
        """A thread's record outlives its Python state, since its destructors may still call."""
        if len(self.threads) % 64 == 63:
            self.threads = still_running(self.threads)
        thread = self.threads[shim.thread_serial()] = HostThread(next(self._thread_numbers))
        return thread

    def before_fork(self) -> None:
        """Called with the lock held. No call or task runs from here until the fork is done."""
        self.scheduler.rest()
        for observer in self.observers.forking:
            observer()

    def after_fork(self) -> None:
        """Called with the lock held: in the parent, and in a child that may use the machine."""
        for observer in self.observers.forked:
            observer()

    def settle(self) -> None:
        """Runs what is still queued at the end, so that its mistakes show under every schedule."""
        self.scheduler.settle()
        for observer in self.observers.ending:
            observer()

    def device(self, device_id: int) -> Device:
        if not 0 <= device_id < len(self.devices):
            message = f"the device id is {device_id}, but {len(self.devices)} are visible"
            fix = "use an id from 0 up, or emulate more devices with --devices"
            raise Failure(Status.RT_INVALID_DEVICEID, message, fix=fix)
        return self.devices[device_id]

    def released_late(self, origin: Origin, what: str, closing: Origin) -> None:
        if not self.finalized_by:  # every call after aclFinalize is reported as such
            message = f"{origin.api} releases {what} after {closing.api} closed its device"
            history = [Party("called", origin), Party("closed", closing)]
            self.report(Finding(rules.RESOURCE_ORDER, message, history))

    def close(self) -> None:
        """Gives back the host's resources, when a fresh machine replaces this one."""
        for observer in self.observers.closing:
            observer()
        self.callbacks.close()
        self.memory.addresses.close()
        self.virtual_memory.close()
