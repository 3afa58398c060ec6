"""Events and notifies.

A wait is tied to its record when the two are submitted, not when they run, so the order that
they establish is the same under every schedule.
"""

import enum
from collections import deque

from aclnn_emu._base.findings import Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._runtime.capture import Capture, CapturedRecord
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import TaskQueue
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._runtime.tasks import Await, Fire, Signal


class DeviceResource(Handled):
    """A handle that may count against a limit of its device, and should not outlive it."""

    resource: str

    def __init__(self, device: Device, is_limited: bool = True) -> None:
        if is_limited:
            device.take(self.resource)
        self.is_limited = is_limited
        self.device = device
        self._opening = len(device.closings)

    def destroy(self, machine: Machine, origin: Origin) -> None:
        device = self.device
        device.in_use[self.resource] -= self.is_limited
        machine.handles.remove(self, origin)
        if len(device.closings) > self._opening:
            machine.released_late(origin, str(self), device.closings[self._opening])


class EventFlag(enum.IntFlag):
    SYNC = 0x01
    CAPTURE_STREAM_PROGRESS = 0x02
    TIME_LINE = 0x08
    DEVICE_USE_ONLY = 0x10
    EXTERNAL = 0x20
    IPC = 0x40


LONE_FLAGS = EventFlag.EXTERNAL | EventFlag.DEVICE_USE_ONLY | EventFlag.IPC


class Event(DeviceResource):
    """The kind that aclrtCreateEvent makes: a wait follows the latest record."""

    kind = "event"
    c_type = "aclrtEvent"
    resource = "events"
    keeps_id = False  # else it has one of the device's ids only from a record on

    def __init__(self, device: Device, flags: EventFlag) -> None:
        self.is_waitable = bool(flags & (EventFlag.SYNC | LONE_FLAGS))
        super().__init__(device, is_limited=self.keeps_id and self.is_waitable)
        self.flags = flags
        self.latest: Signal | None = None
        self.recorded_on: Stream | None = None  # as the program named it, so never a lane
        self.waits: dict[Stream, Signal] = {}  # what tells that each one's last wait is over
        self.last_captured: CapturedRecord | None = None
        self.first_flags: dict[str, int] = {}  # of its first record and its first wait
        self.external_in: list[Capture] = []  # those that have an external record or wait

    @property
    def captured(self) -> CapturedRecord | None:
        """A record in a capture counts only until that ends (runtime capture_model.cc)."""
        record = self.last_captured
        return record if record and record.capture.is_open else None

    def record(self, origin: Origin, stream: Stream) -> None:
        self.latest = self._signal_to_fire()
        stream.enqueue(Fire(origin, self.latest, stream))

    def wait(self, origin: Origin, stream: Stream, timeout: float) -> None:
        """A card drops it if the record has run, so its end tells only of that (event.cc)."""
        if signal := self.latest:
            self.waits[stream] = signal
            stream.enqueue(Await(origin, signal, self, timeout))

    def reset(self, origin: Origin, stream: Stream) -> None:
        """It concerns only later waits. A query still tells of the latest record (event.cc)."""
        stream.enqueue(Fire(origin, Signal(), stream))

    def _signal_to_fire(self) -> Signal:
        return Signal()


class ExEvent(Event):
    """The kind that aclrtCreateEventExWithFlag makes: a wait before any record is dropped."""

    def wait(self, origin: Origin, stream: Stream, timeout: float) -> None:
        if self.latest:
            stream.enqueue(Await(origin, self.latest, self, timeout))


class _ObservedAwait(Await):
    """Fires `passed` as it leaves its queue, however it ends."""

    __slots__ = ("passed",)

    def __init__(
        self, origin: Origin, signal: Signal, event: Event, timeout: float, queue: TaskQueue
    ) -> None:
        super().__init__(origin, signal, event, timeout)
        self.passed = Signal()
        self.passed.sender, self.passed.position = queue, queue.submitted + 1

    def execute(self, queue: TaskQueue) -> None:
        try:
            super().execute(queue)
        finally:
            self.passed.fire(queue.moment())

    def abandon(self, queue: TaskQueue) -> None:
        self.passed.fire(queue.moment())


class LatchedEvent(Event):
    """The kind that aclrtCreateEventWithFlag makes: set from its first record until a reset."""

    keeps_id = True

    def __init__(self, device: Device, flags: EventFlag) -> None:
        super().__init__(device, flags)
        self._latch: Signal | None = None
        self._awaited: deque[Signal] = deque()  # latches that still need their record

    def wait(self, origin: Origin, stream: Stream, timeout: float) -> None:
        if self._latch is None:
            self._latch = Signal()
            self._awaited.append(self._latch)
        task = _ObservedAwait(origin, self._latch, self, timeout, stream)
        self.waits[stream] = task.passed
        stream.enqueue(task)

    def reset(self, origin: Origin, stream: Stream) -> None:
        self._latch = None
        super().reset(origin, stream)

    def _signal_to_fire(self) -> Signal:
        if self._awaited:
            return self._awaited.popleft()
        signal = Signal()
        self._latch = self._latch or signal
        return signal


class Notify(DeviceResource):
    """A one-bit flag: each wait takes one record, in the order of submission."""

    kind = "notify"
    c_type = "aclrtNotify"
    resource = "notifies"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._recorded: deque[Signal] = deque()
        self._awaited: deque[Signal] = deque()

    def record(self, origin: Origin, stream: Stream) -> None:
        if self._awaited:
            signal = self._awaited.popleft()
        else:
            signal = Signal()
            self._recorded.append(signal)
        stream.enqueue(Fire(origin, signal, stream))
        self._merge_records()

    def wait(self, origin: Origin, stream: Stream, timeout: float) -> None:
        self._merge_records()
        if self._recorded:
            signal = self._recorded.popleft()
        else:
            signal = Signal()
            self._awaited.append(signal)
        stream.enqueue(Await(origin, signal, self, timeout))

    def _merge_records(self) -> None:
        """A record that runs while the flag is still set is lost."""
        recorded = self._recorded
        while len(recorded) > 1 and recorded[0].is_ready() and recorded[1].is_ready():
            recorded.popleft()
