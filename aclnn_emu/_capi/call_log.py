"""Lists a process's calls for whoever started it. _toolkit/runs.py reads the list."""

import contextlib
import os

from aclnn_emu._capi.faults import TEST_INTERFACE, is_launch, is_worth_failing
from aclnn_emu._runtime.calls import Call


class CallLog:
    """Opened for each line, as the program may crash, or close descriptors that it never opened."""

    def __init__(self, path: str) -> None:
        self._path = path

    def on_returned(self, call: Call, status: int) -> None:
        name = call.api
        if name.startswith(TEST_INTERFACE):
            return
        kind = "launch" if is_launch(name) else "fallible" if is_worth_failing(name) else "other"
        line = f"{name} {status:d} {kind} {os.getpid()} {hash(call.stack)}\n"
        with contextlib.suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(line.encode())
