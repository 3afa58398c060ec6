"""Devices, their reference counts, and their contexts."""

from collections import Counter
from typing import TYPE_CHECKING

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.streams import DefaultStream, Stream

if TYPE_CHECKING:
    from aclnn_emu._runtime.callbacks import Inbox
    from aclnn_emu._runtime.calls import Call
    from aclnn_emu._runtime.capture import Capture
    from aclnn_emu._runtime.machine import Machine

_EXHAUSTED = {
    "streams": Status.RT_NO_STREAM_RESOURCE,
    "events": Status.RT_NO_EVENT_RESOURCE,
    "notifies": Status.RT_NO_NOTIFY_RESOURCE,
}


class Device:
    def __init__(self, machine: "Machine", user_id: int, physical_id: int) -> None:
        self.machine = machine
        self.id = user_id
        self.physical_id = physical_id
        self.capacity = machine.settings.memory or machine.product.memory
        self.used = 0
        self.references = 0
        self.primary: Context | None = None
        self.contexts: set[Context] = set()
        self.peers: set[Device] = set()
        self.core_limits: dict[int, int] = {}
        self.in_use: Counter[str] = Counter()
        self.closings: list[Origin] = []  # each call that closed its last context

    def __str__(self) -> str:
        return f"device {self.id}"

    def charge(self, size: int) -> None:
        if self.used + size > self.capacity:
            free = self.capacity - self.used
            message = f"{self} cannot give {size} bytes; {free} of {self.capacity} are free"
            raise Failure(
                Status.RT_MEMORY_ALLOCATION, message, fix="free memory, or raise --memory"
            )
        self.used += size

    def available(self, resource: str) -> int:
        limit: int = getattr(self.machine.product.chip, resource)
        return limit - self.in_use[resource]

    def take(self, resource: str) -> None:
        if not self.available(resource):
            message = f"{self} has all of its {self.in_use[resource]} {resource} in use"
            raise Failure(_EXHAUSTED[resource], message)
        self.in_use[resource] += 1

    def reaches(self, other: "Device") -> bool:
        return other is self or other in self.peers or self in other.peers

    def retain(self, origin: Origin) -> "Context":
        if self.primary is None:
            self.primary = Context(self, origin, is_primary=True)
        self.references += 1
        return self.primary

    def release(self, call: "Call", force: bool) -> None:
        if self.primary is None:
            message = f"{self} is not set; each reset needs an earlier aclrtSetDevice"
            raise Failure(Status.RT_CONTEXT_RELEASE_ERROR, message)
        self.references = 0 if force else self.references - 1
        if not self.references:
            context, self.primary = self.primary, None
            context.destroy(call)


class Context(Handled):
    kind = "context"
    c_type = "aclrtContext"
    if_invalid = Status.RT_PARAM_INVALID

    def __init__(self, device: Device, origin: Origin, is_primary: bool = False) -> None:
        self.device = device
        self.is_primary = is_primary
        self.streams: dict[Stream, None] = {}
        self.options: dict[int, int] = {}
        self.captures: list[Capture] = []
        self.host_functions: Inbox | None = None
        self.stopped_by: Failure | None = None  # a fault under ACL_STOP_ON_FAILURE
        self.default_stream = DefaultStream(self).open(origin)
        device.machine.handles.add(self, origin)
        device.contexts.add(self)

    @property
    def must_be_destroyed(self) -> bool:
        return not self.is_primary

    def destroy(self, call: "Call") -> None:
        machine = self.device.machine
        for stream in list(self.streams):
            stream.wait_quietly(call)
        if self.destroyed_by:
            return  # by another thread, while this one waited
        for stream in list(self.streams):
            stream.close(call, with_context=True)
        machine.handles.remove(self, call)
        if self.host_functions:
            self.host_functions.close()
        self.device.contexts.remove(self)
        if not self.device.contexts:
            self.device.closings.append(call)
            self.device.peers.clear()
            machine.memory.reclaim(call, self.device)


class DeviceResource(Handled):
    """A handle that counts against a limit of its device, and should not outlive it."""

    resource: str

    def __init__(self, device: Device) -> None:
        device.take(self.resource)
        self.device = device
        self._opening = len(device.closings)

    def destroy(self, origin: Origin) -> None:
        device = self.device
        device.in_use[self.resource] -= 1
        device.machine.handles.remove(self, origin)
        if len(device.closings) > self._opening:
            device.machine.released_late(origin, str(self), device.closings[self._opening])


def visible_devices(count: int, listed: str | None) -> list[int]:
    """The physical ids that ASCEND_RT_VISIBLE_DEVICES leaves; none if it is unusable."""
    if listed is None:
        return list(range(count))
    ids = []
    for item in listed.split(","):
        if not (item.isascii() and item.isdigit() and len(item) < 10 and int(item) < count):
            break
        ids.append(int(item))
    return ids if ids == sorted(set(ids)) else []
