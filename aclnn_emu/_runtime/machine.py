"""The one object that owns the whole emulated machine."""

import itertools
import threading
import time
from collections.abc import Mapping

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.handles import Handled, HandleTable
from aclnn_emu._base.settings import Settings
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.blocks import Block
from aclnn_emu._runtime.callbacks import Callbacks
from aclnn_emu._runtime.calls import HostThread
from aclnn_emu._runtime.devices import Device, visible_devices
from aclnn_emu._runtime.memory import Memory
from aclnn_emu._runtime.observers import Observers
from aclnn_emu._runtime.os_threads import still_running
from aclnn_emu._runtime.scheduler import Scheduler
from aclnn_emu._runtime.timeline import HostTimeline, Moment
from aclnn_emu._runtime.virtual_memory import VirtualMemory


class Machine:
    """One lock guards all of it. Only a blocked thread and the program's callbacks release it."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.settings = Settings(variables)
        self.product = self.settings.soc
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.started_at = time.monotonic()
        self.observers = Observers()
        self.handles = HandleTable()
        self.orphans: dict[int, Handled] = {}  # went with their context; never destroyed
        self.host = HostTimeline()
        self.memory = Memory(self)
        self.virtual_memory = VirtualMemory(self)
        self.scheduler = Scheduler(self)
        self.callbacks = Callbacks(self)
        self.stream_ids = itertools.count()
        self.threads: dict[int, HostThread] = {}  # by shim.thread_serial()
        self._thread_numbers = itertools.count(1)
        visible = visible_devices(self.settings.devices, variables.get("ASCEND_RT_VISIBLE_DEVICES"))
        self.devices = [Device(self, *ids) for ids in enumerate(visible)]

        # What aclInit and the process-wide setters leave.
        self.init_count = 0
        self.finalized_by: Origin | None = None
        self.configuration: bytes | None = None
        self.default_device: int | None = None
        self.shared_messages: dict[tuple[Status, str], float] | None = None
        self.options: dict[int, int] = {}
        self.pytorch_random = self.settings.pytorch_random
        self.saturates = not self.product.chip.has_infinities
        self.op_wait_seconds = 0.0
        self.op_execute_microseconds = 1091 * 10**6
        self.host_registrations: dict[int, Block | None] = {}  # with the alias of a mapped one

    def new_thread(self) -> HostThread:
        """A thread's record outlives its Python state, since its destructors may still call."""
        if len(self.threads) % 64 == 63:
            self.threads = still_running(self.threads)
        thread = self.threads[shim.thread_serial()] = HostThread(next(self._thread_numbers))
        return thread

    def before_fork(self) -> None:
        """Called with the lock held. No call or task runs from here until the fork is done."""

    def after_fork(self) -> None:
        """Called with the lock held: in the parent, and in a child that may use the machine."""

    def device(self, device_id: int) -> Device:
        if not 0 <= device_id < len(self.devices):
            message = f"the device id is {device_id}, but {len(self.devices)} are visible"
            fix = "use an id from 0 up, or emulate more devices with --devices"
            raise Failure(Status.RT_INVALID_DEVICEID, message, fix=fix)
        return self.devices[device_id]

    def learn(self, origin: Origin, moment: Moment) -> None:
        """From now on, the host may rely on everything before the moment."""
        for observer in self.observers.learning:
            observer(origin, moment)
        self.host.join(moment)

    def invoke(self, function: int, *arguments: int) -> None:
        """Calls a function of the program, which may call back."""
        self.lock.release()
        try:
            shim.invoke(function, *arguments)
        finally:
            self.lock.acquire()
        shim.give_way(self.lock)

    def report(self, finding: Finding) -> None:
        for observer in self.observers.found:
            observer(finding)

    def report_failure(self, origin: Origin, failure: Failure) -> None:
        if finding := failure.finding(origin):
            self.report(finding)

    def released_late(self, origin: Origin, what: str, closing: Origin) -> None:
        if not self.finalized_by:  # every call after aclFinalize is reported as such
            message = f"{origin.api} releases {what} after {closing.api} closed its device"
            history = [Party("called", origin), Party("closed", closing)]
            self.report(Finding(rules.RESOURCE_ORDER, message, history))

    def close(self) -> None:
        """Gives back the host's resources, when a fresh machine replaces this one."""
        for device in self.devices:
            for context in device.contexts:
                if context.host_functions:
                    context.host_functions.jobs.clear()
                    context.host_functions.close()
        self.memory.addresses.close()
        self.virtual_memory.close()
