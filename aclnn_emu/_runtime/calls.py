"""A call into the emulator."""

from aclnn_emu._base.findings import Failure, Origin, Party
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import Traits
from aclnn_emu._runtime.machine import HostThread, Machine
from aclnn_emu._runtime.streams import Context, Stream


class Call(Origin):
    """One call of a C function: every handler's first argument, and the origin of what it makes.

    It has no constructor, since csrc/shim/dispatch.c sets its fields by name.
    """

    __slots__ = ("traits", "machine", "thread", "arguments", "result", "number")

    traits: Traits
    machine: Machine
    thread: HostThread
    arguments: tuple[int | float, ...]
    result: int | float | None  # once it has returned
    number: int  # only in a run that is narrated or traced

    def context(self) -> Context:
        context, machine = self.thread.context, self.machine
        if context and not context.destroyed_by:
            return context
        if context and context.is_primary and context.device in machine.contexts.primary:
            self.thread.context = machine.contexts.primary[context.device]
        elif machine.default_device is not None:
            device = machine.device(machine.default_device)
            self.thread.context = machine.contexts.retain(self, device)
        else:
            history = context.history()[:1] if context else ()
            fix = "call aclrtSetDevice on this thread; a thread inherits no device"
            message = f"{self.thread} has no current device"
            raise Failure(Status.RT_CONTEXT_NULL, message, history=history, fix=fix)
        return self.thread.context

    def any_stream(self, handle: int, name: str = "stream") -> Stream:
        """Null stands for the default stream. The stream may belong to any context."""
        if not handle:
            return self.context().default_stream
        return self.machine.handles.get(handle, Stream, name)

    def stream(self, handle: int) -> Stream:
        """A stream that this thread may queue work on."""
        stream = self.any_stream(handle)
        if stream.context is not self.thread.context:
            self.require_own(stream)
        if stream.context.stopped_by:
            stream.require_running()
        return stream

    def require_own(self, stream: Stream) -> None:
        current = self.context()
        if current is not stream.context:
            message = (
                f"{stream} belongs to {stream.context} on {stream.device}, but {current} on "
                f"{current.device} is current"
            )
            fix = "make the stream's context current with aclrtSetDevice or aclrtSetCurrentContext"
            history = [Party("created", stream.created_by)]
            raise Failure(Status.RT_STREAM_CONTEXT, message, history=history, fix=fix)
