"""What a device has to give: memory, and a number of streams, events and notifies."""

import re
from collections import Counter

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.settings import Settings
from aclnn_emu._base.status import Status

_EXHAUSTED = {
    "streams": Status.RT_NO_STREAM_RESOURCE,
    "events": Status.RT_NO_EVENT_RESOURCE,
    "notifies": Status.RT_NO_NOTIFY_RESOURCE,
}


class Device:
    """Only its accounts. contexts.py opens and closes it."""

    def __init__(self, settings: Settings, user_id: int, physical_id: int) -> None:
        self._chip = settings.soc.chip
        self.id = user_id
        self.physical_id = physical_id
        self.capacity = settings.memory or settings.soc.memory
        self._kept = 0 if settings.memory else settings.soc.kept_memory
        self.used = 0
        self.peers: set[Device] = set()
        self.core_limits: dict[int, int] = {}
        self.in_use: Counter[str] = Counter()
        self.closings: list[Origin] = []  # each call that closed its last context

    def __str__(self) -> str:
        return f"device {self.id}"

    @property
    def free(self) -> int:
        return self.capacity - self._kept - self.used

    def charge(self, size: int) -> None:
        if size > self.free:
            message = f"{self} cannot give {size} bytes; {self.free} of {self.capacity} are free"
            raise Failure(
                Status.RT_MEMORY_ALLOCATION, message, fix="free memory, or raise --memory"
            )
        self.used += size

    def available(self, resource: str) -> int:
        limit: int = getattr(self._chip, resource)
        return limit - self.in_use[resource]

    def take(self, resource: str) -> None:
        if not self.available(resource):
            message = f"{self} has all of its {self.in_use[resource]} {resource} in use"
            raise Failure(_EXHAUSTED[resource], message)
        self.in_use[resource] += 1

    def reaches(self, other: "Device") -> bool:
        return other is self or other in self.peers or self in other.peers


def visible_devices(count: int, listed: str | None) -> list[int]:
    """The physical ids that ASCEND_RT_VISIBLE_DEVICES leaves; none if it is unusable."""
    if listed is None:
        return list(range(count))
    ids: list[int] = []
    numbers = re.split("[^0-9,]", listed)[0]  # any other character ends the list (runtime.cc)
    for item in numbers.split(",")[:count]:
        if not (0 < len(item) < 10 and int(item) < count):
            break
        ids.append(int(item))
    return ids if ids == sorted(set(ids)) else []
