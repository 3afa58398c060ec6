"""Makes PyTorch's allocator announce its chunks, with nothing preloaded."""

import os

from aclnn_emu._base import pytorch
from aclnn_emu._runtime.blocks import Block
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.observer import Observer

_PRELOAD = "LD_PRELOAD"


class ChunkSwitch(Observer):
    """The allocator reads LD_PRELOAD once, just after it has got its first block.

    So the variable names the switch for that moment alone. Set for the whole run, it would reach
    every child process, stop those built with AddressSanitizer, and make torch_npu print a warning.
    """

    _has_switched = False

    def on_allocated(self, block: Block) -> None:
        if self._has_switched or block.is_host or not pytorch.is_caller(block.allocated_by):
            return
        self._has_switched = True
        switch = os.path.join(os.getenv("ASCEND_HOME_PATH", ""), "lib64", pytorch.CHUNK_SWITCH)
        if pytorch.calls_in_order() and os.path.exists(switch):
            os.putenv(_PRELOAD, ":".join(filter(None, [os.getenv(_PRELOAD), switch])))
            self.machine.observers.called.append(self._restore)

    def _restore(self, call: Call) -> None:
        if call.api.startswith("aclrt"):  # the allocator may still be mapping its block
            return
        if _PRELOAD in os.environ:
            os.putenv(_PRELOAD, os.environ[_PRELOAD])
        else:
            os.unsetenv(_PRELOAD)
        self.machine.observers.called.remove(self._restore)
