"""Native helpers, from csrc/shim. Addresses are plain integers."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from threading import RLock
from types import FrameType
from typing import Any, Literal, TypeVar

from aclnn_emu._base.findings import Origin
from aclnn_emu._base.handles import Handled
from aclnn_emu._base.stacks import Stack

_Item = TypeVar("_Item", bound=Handled)
_Copy = TypeVar("_Copy")
_Handler = Callable[..., int | None]

IDENTITY: int  # tells two loaded copies of this module apart

class BadAddress(Exception): ...

class Handles:
    live: dict[int, Handled]

    def __init__(self, made: list[Any], destroyed: list[Any], dead: deque[Handled], /) -> None: ...
    def add(self, item: _Item, origin: Origin, /) -> _Item: ...
    def remove(
        self, item: Handled, origin: Origin, role: str = "destroyed", note: str = "", /
    ) -> None: ...
    # Its number and type; the function and the stack that made it; and how it ended.
    def summary_of(
        self, handle: int, /
    ) -> tuple[int, type[Handled], str, Stack, str, str, Stack, str] | None: ...

def describe_handles(handled: type, origin: type, party: type, /) -> None: ...
def describe_layouts(layout: type, pattern: type, model_for: Callable[..., object], /) -> None: ...
def describe_bindings(
    tensor: type, operand: type, layout: type, block: type, access: type, array: type, /
) -> None: ...

# A new instance, with what the source has in the slots that `owner` declares. Both derive from it.
def copy_as(kind: type[_Copy], source: object, owner: type, /) -> _Copy: ...
def row_major_layout(record: bytes, /) -> Any: ...  # None for any other

# Equal for arguments whose layouts, at these places, have the same kinds, and lengths that are 1,
# or equal each other, on the same axes. None if one of them has no kind.
def without_lengths(decoded: tuple[Any, ...], places: list[int], /) -> Hashable: ...

# Appends an array for each tensor among the descriptors, and its access unless it is empty. The
# tools: known bindings, live blocks, a function that finds a block, and one that binds anything.
def bind_operands(
    tools: tuple[Any, Any, Any, Any],
    origin: Origin,
    descriptors: list[Any],
    operands: list[Any],
    accesses: list[Any],
    arrays: list[Any],
    /,
) -> None: ...
def may_overlap(accesses: list[Any], /) -> bool: ...  # false if no written extent meets another

# Each makes a handler that does the usual case itself, and leaves any other to the one given.
def tensor_creator(
    kind: type, layout_of_record: Callable[[bytes], object], handler: _Handler, /
) -> _Handler: ...
def destroyer(kind: type, handler: _Handler, /) -> _Handler: ...
def decode(
    decoders: tuple[Any, ...], arguments: tuple[Any, ...], handles: Handles, used: list[Any], /
) -> tuple[Hashable, ...]: ...
def with_python_frames(
    native: tuple[Any, ...], frame: FrameType | None, owners: Mapping[str, int], /
) -> tuple[Any, ...]: ...
def write_words(address: int, word: int, then_at: int, other: int, /) -> bool: ...  # if it could

# These five raise BadAddress where memory is not accessible.
def read(address: int, size: int, /) -> bytes: ...
def read_string(address: int, /) -> str: ...  # at most 4096 bytes
def write(address: int, data: bytes, /) -> None: ...
def copy_rows(
    target: int, source: int, width: int, height: int, target_pitch: int, source_pitch: int, /
) -> None: ...
def fill_words(address: int, word: int, size: int, /) -> None: ...
def view(address: int, size: int, /) -> memoryview: ...
def map_pages(
    size: int, protection: int, address: int = 0, file: int = -1, offset: int = 0, /
) -> int: ...
def map_private_page(address: int, file: int, /) -> None: ...  # copied when first written
def unmap_pages(address: int, size: int, /) -> None: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...
def protect_pages(address: int, size: int, protection: int, /) -> bool: ...

# Once hooked, a system call reads its buffer's first byte on each shared page, so it faults where
# it would have failed. Hook, share, then protect the page at once. Hooking again is cheap, and
# covers the modules loaded since. Sharing fails if the table is full, or a call is using the page.
def hook_system_calls() -> bool: ...
def share_page(address: int, /) -> bool: ...
def unshare_page(address: int, /) -> None: ...  # after lifting the protection
def new_array(size: int, /) -> int: ...  # for the program to release
def invoke(function: int, first: int, second: int = 0, third: int = 0, /) -> None: ...
def start_thread(function: Callable[[], None], /) -> None: ...
def claim_faults() -> bool: ...  # promises that a thread serves next_fault
def next_fault() -> tuple[int, tuple[int, ...], int]: ...  # address, stack, thread
def answer_fault(verdict: int, /) -> None: ...
def count_calls() -> int: ...  # that the process has begun
def pause_collector(is_wanted: bool, /) -> bool: ...  # what this thread wanted before
def thread_serial() -> int: ...  # of the calling thread; never used again

# A thread that has taken the machine's lock back calls one of these before it runs a task. Both may
# release the lock for a while, to let a fork or the exit pass.
def give_way(lock: RLock, /) -> None: ...
def after_nap(lock: RLock, /) -> str: ...  # what must end the wait, if anything

# A thread of ours is the program's while it runs a callback.
def thread_role(native_id: int, /) -> Literal["program", "emulator", "watcher"]: ...
def catches_signals() -> bool: ...  # the program has a handler that could wake a thread
def hold_signals() -> None: ...  # puts off Python's handlers; it nests
def release_signals() -> None: ...  # runs those that are due, which may raise
def fork_begins() -> None: ...
def fork_ends(is_child: bool, /) -> None: ...
def is_inherited() -> bool: ...  # this is a forked child, and the machine is still its parent's
def set_verdict(do_errors_fail: bool, marker_path: bytes, /) -> None: ...  # for the shim's errors
def end_with_interpreter() -> None: ...  # stops the other threads, and calls entry.finish_later
def locate(address: int, /) -> tuple[str, int] | None: ...  # module ("" is the program), offset
def note_finding(failing: bool, /) -> None: ...
def close(text: bytes, report_path: bytes, report_lines: bytes, failing: bool, /) -> None: ...
