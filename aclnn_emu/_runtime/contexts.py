"""Opens and closes devices, through their contexts."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from weakref import WeakSet

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._runtime.core import Core
from aclnn_emu._runtime.devices import Device
from aclnn_emu._runtime.streams import Context
from aclnn_emu._runtime.timeline import Timeline


class Contexts:
    """A device is open while it has a context, and its memory goes with the last one.

    Its primary context lives from the first aclrtSetDevice to the matching last reset.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._references: Counter[Device] = Counter()
        self.primary: dict[Device, Context] = {}
        self.of_device: defaultdict[Device, dict[Context, None]] = defaultdict(dict)
        # The threads whose context is from aclrtSetCurrentContext, and not from aclrtSetDevice.
        self.adopters: WeakSet[object] = WeakSet()

    def create(self, origin: Origin, device: Device, is_primary: bool = False) -> Context:
        context = self._core.handles.add(Context(self._core, device, origin, is_primary), origin)
        self.of_device[device][context] = None
        return context

    def retain(self, origin: Origin, device: Device) -> Context:
        if device not in self.primary:
            self.primary[device] = self.create(origin, device, is_primary=True)
        self._references[device] += 1
        return self.primary[device]

    def release(self, origin: Origin, device: Device, force: bool) -> Context | None:
        """Returns the primary context, if this was its end."""
        if device not in self.primary:
            message = f"{device} is not set; each reset needs an earlier aclrtSetDevice"
            raise Failure(Status.RT_CONTEXT_RELEASE_ERROR, message)
        self._references[device] = 0 if force else self._references[device] - 1
        if self._references[device]:
            return None
        self.destroy(origin, context := self.primary.pop(device))
        return context

    def destroy(self, origin: Origin, context: Context) -> None:
        core, device = self._core, context.device
        for stream in list(context.streams):
            stream.wait_quietly(origin)
        if context.destroyed_by:
            return  # by another thread, while this one waited
        for stream in list(context.streams):
            stream.close(origin, with_context=True)
        core.handles.remove(context, origin)
        core.callbacks.end_host_functions(context)
        del self.of_device[device][context]
        if not self.of_device[device]:
            device.closings.append(origin)
            device.peers.clear()
            device.core_limits.clear()
            core.memory.reclaim(origin, device)

    def timelines(self) -> Iterator[Timeline]:
        yield self._core.host
        for contexts in self.of_device.values():
            for context in contexts:
                yield from context.streams
