"""All that the emulator knows about PyTorch and its Ascend backend, torch_npu."""

import functools
import os
import re
import sys
import threading
from types import FrameType

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Finding, Origin
from aclnn_emu._base.status import Status

# torch_npu's task queue makes calls later, on another thread, which hides mistakes of ordering.
DEFAULT_VARIABLES = {"TASK_QUEUE_ENABLE": "0"}
# Its allocator announces chunks through mstx only if LD_PRELOAD names a file of this name.
CHUNK_SWITCH = "libascend_kernel_hook.so"
POOL_DOMAINS = ("ptaCaching", "ptaWorkspace", "msleaks")

_PACKAGES = ("torch", "torch_npu")
_INSTALLED = r".*/(site|dist)-packages/(torch|torch_npu)/"
_BACKEND = r".*/torch_npu/(lib/)?[^/]+\.so$"
_QUESTIONS = ("aclrtGetDevice", "aclrtGetCurrentContext")

_FIXES = {
    rules.MISSING_SYNC: (
        "after a copy with non_blocking=True, call torch.npu.synchronize(), or synchronize() on "
        "its stream or on an event, before the host reads or refills the tensor"
    ),
    rules.RACE: (
        "call later.wait_stream(earlier) before the later work; if a tensor is dropped while "
        "another stream uses it, call tensor.record_stream(stream)"
    ),
    rules.USE_AFTER_FREE: (
        "keep the tensor until the work on it is done, or call tensor.record_stream(stream)"
    ),
    rules.UNINITIALIZED: "write all of a tensor from torch.empty first, or use torch.zeros",
}


def is_loaded() -> bool:
    return "torch_npu" in sys.modules


def owns_file(path: str) -> bool:
    """Also where the packages are built in place, or lie on PYTHONPATH."""
    folders = (getattr(sys.modules.get(name), "__path__", ()) for name in _PACKAGES)
    prefixes = tuple(os.path.join(folder, "") for each in folders for folder in each)
    return bool(re.match(_INSTALLED, path)) or path.startswith(prefixes)


@functools.lru_cache(maxsize=4096)
def is_in_backend(address: int) -> bool:
    module, _ = shim.locate(address - 1) or ("", 0)
    return bool(re.match(_BACKEND, module))


def is_caller(origin: Origin) -> bool:
    """Whether torch_npu itself made the call, and not an extension, pyACL or ctypes."""
    caller = origin.stack[0] if origin.stack else None
    return isinstance(caller, int) and is_in_backend(caller)


def is_probe(origin: Origin, status: Status) -> bool:
    """A failure that torch_npu expects. Out of memory, it empties its cache, retries and raises."""
    is_question = origin.api in _QUESTIONS and status is Status.RT_CONTEXT_NULL
    return (is_question or status is Status.RT_MEMORY_ALLOCATION) and is_caller(origin)


def fix_for(finding: Finding) -> str:
    """In PyTorch's terms, if the first call that the finding names is torch_npu's."""
    calls = [party.origin for party in finding.history if party.origin.api.startswith("acl")]
    return _FIXES.get(finding.rule, "") if any(map(is_caller, calls[:1])) else ""


@functools.lru_cache(maxsize=256)
def _is_autograd_thread(native_id: int) -> bool:
    try:
        with open(f"/proc/self/task/{native_id}/comm", "rb") as name:
            return name.read().startswith(b"pt_autograd")
    except OSError:
        return False


def owns_thread(native_id: int) -> bool:
    """In a PyTorch program, a thread that Python did not start is taken for a library's."""
    started = (each for each in threading.enumerate() if type(each).__name__ != "_DummyThread")
    return is_loaded() and all(each.native_id != native_id for each in started)


def backward_caller() -> FrameType | None:
    """On autograd's own thread, the frame that waits in backward(), if only one does."""
    if not is_loaded() or not _is_autograd_thread(threading.get_native_id()):
        return None
    frames = sys._current_frames().values()
    waiting = [frame for frame in frames if frame.f_code.co_name == "_engine_run_backward"]
    return waiting[0] if len(waiting) == 1 else None


def calls_in_order() -> bool:
    """With the task queue on, the allocator's announcements overtake the work that they concern."""
    return os.getenv("TASK_QUEUE_ENABLE") == "0" or os.getenv("ASCEND_LAUNCH_BLOCKING") == "1"
