"""Lists a process's calls for whoever started it. _toolkit/runs.py reads the list."""

import contextlib
import os

from aclnn_emu._base.traits import TESTING
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.observer import Observer


class CallLog(Observer):
    """Opened for each line, as the program may crash, or close descriptors that it never opened."""

    def __init__(self, machine: Machine, path: str) -> None:
        super().__init__(machine)
        self._path = path

    def on_returned(self, call: Call, status: int) -> None:
        name, traits = call.api, call.traits
        if traits.layer is TESTING:
            return
        kind = "launch" if traits.may_fail_on_device else "fallible" if traits.may_fail else "other"
        line = f"{name} {status:d} {kind} {os.getpid()} {hash(call.stack)}\n"
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(line.encode())
