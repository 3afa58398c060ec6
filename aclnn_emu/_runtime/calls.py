"""A call into the emulator, and the host thread that makes it."""

import threading
from typing import TYPE_CHECKING

from aclnn_emu._base.findings import Failure, Origin
from aclnn_emu._base.status import Status
from aclnn_emu._base.traits import Traits
from aclnn_emu._runtime.devices import Context
from aclnn_emu._runtime.streams import Stream

if TYPE_CHECKING:
    from aclnn_emu._runtime.machine import Machine


class HostThread:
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


class Call(Origin):
    """The shim makes it."""

    __slots__ = ("traits", "machine", "thread", "arguments", "result", "number")

    traits: Traits
    machine: "Machine"
    thread: HostThread
    arguments: tuple[int | float, ...]
    result: int | float | None  # once it has returned
    number: int  # only in a run that is narrated or traced

    def context(self) -> Context:
        context = self.thread.context
        if context and not context.destroyed_by:
            return context
        if context and context.is_primary and context.device.primary:
            self.thread.context = context.device.primary
        elif self.machine.default_device is not None:
            self.thread.context = self.machine.device(self.machine.default_device).retain(self)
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
            stream.require_own(self)
        if stream.context.stopped_by:
            stream.require_running()
        return stream
