"""The API's own use of a machine: checked calls, and the resources that it must release."""

import contextlib
import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from aclnn_emu._api.results import AclError
from aclnn_emu._base import shim
from aclnn_emu._base.prototypes import Prototype
from aclnn_emu._base.status import Status
from aclnn_emu._capi.process import process
from aclnn_emu._runtime.streams import Context
from aclnn_emu._toolkit.library import bound, prototypes


class Session:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.machine = process.machine
        self.owned: dict[int, str] = {}  # each address or handle, with what releases it
        # The collector may run in the middle of a call, and queued work may use these.
        self.dropped: list[int] = []
        self._holds_device = False

    def call(self, function: str | Prototype, *arguments: object) -> Any:
        """Raises AclError for a failing status or a null descriptor."""
        if process.machine is not self.machine:
            raise RuntimeError("this Machine is closed, or a newer one has replaced it")
        prototype = prototypes()[function] if isinstance(function, str) else function
        result = bound(self.root, prototype)(*arguments)
        is_pointer = prototype.result.endswith("*")
        if is_pointer != bool(result):
            raise self._error(prototype.name, Status.INNER if is_pointer else result)
        return result

    def _error(self, name: str, status: int) -> AclError:
        """Leaves the messages of the host code's own calls for aclGetRecentErrMsg."""
        thread = self.machine.threads.get(shim.thread_serial())
        messages = self.machine.shared_messages or (thread.messages if thread else {})
        for key in reversed(messages):
            if key[1].startswith(name + ": "):
                del messages[key]
                return AclError(name, int(key[0]), key[1].removeprefix(name + ": "))
        return AclError(name, int(status), "the emulator cannot serve; standard error says why")

    def create(self, kind: str, *arguments: object) -> int:
        handle: int = self.call("aclCreate" + kind, *arguments)
        self.owned[handle] = "aclDestroy" + kind
        return handle

    def allocate(self, size: int) -> int:
        if not size:
            return 0
        self.require_device()
        address = ctypes.c_uint64()
        self.call("aclrtMalloc", ctypes.byref(address), size, 0)
        self.owned[address.value] = "aclrtFree"
        return address.value

    def _context(self) -> Context | None:
        thread = self.machine.threads.get(shim.thread_serial())
        context: Context | None = thread.context if thread else None
        return context if context and not context.destroyed_by else None

    def require_device(self) -> None:
        """Host code under test may have set the machine up already, or shut it down."""
        if not self.machine.init_count:
            self.call("aclInit", None)
        context = self._context()
        if not (context and self._holds_device):
            self.call("aclrtSetDevice", context.device.id if context else 0)
            self._holds_device = True
            if context and not context.is_primary:
                self.call("aclrtSetCurrentContext", context.handle)

    def release(self, handles: Iterable[int]) -> None:
        """Newest first, and only what still lives: a list or a launch may have taken some."""
        memory, live = self.machine.memory, self.machine.handles.live
        for handle in reversed(list(handles)):
            function = self.owned.pop(handle, None)
            if function and (handle in memory.live or handle in live):
                self.call(function, handle)
            elif function:
                memory.orphans.pop(handle, None)  # host code reset the device by force

    def synchronize(self) -> None:
        self.require_device()
        count = len(self.dropped)
        self.call("aclrtSynchronizeStream", None)
        garbage = self.dropped[:count]
        del self.dropped[:count]
        self.release(garbage)

    def close(self) -> None:
        if self._holds_device:
            with contextlib.suppress(AclError):  # a device fault has been reported already
                self.require_device()
                self.call("aclrtSynchronizeDevice")
        for handle in reversed(list(self.owned)):
            with contextlib.suppress(AclError):
                self.release([handle])
