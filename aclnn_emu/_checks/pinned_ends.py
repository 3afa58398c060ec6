"""Finds host code that runs past the end of a pinned block."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._checks.checker import Checker
from aclnn_emu._runtime.blocks import Block, BlockKind, round_up
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.pages import NO_ACCESS, PAGE, READ_WRITE

_MAX_WATCHED = 2048  # each costs up to three of the process's 65,530 mappings
_FILLER = b"\xa5"


@functools.cache
def _sanitizer(verb: str) -> Callable[[int, int], None]:
    function = getattr(ctypes.CDLL(None), f"__asan_{verb}_memory_region", None)
    if function is None:
        return lambda address, size: None
    function.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return lambda address, size: function(address, size)


def _fill_slack(block: Block) -> None:
    """Through a private copy of a file, so that the last page still counts as never written."""
    used = block.size % PAGE
    file = os.memfd_create("aclnn-emu")
    try:
        os.write(file, bytes(used) + _FILLER * (PAGE - used))
        shim.map_private_page(block.address + block.size - used, file)
    finally:
        os.close(file)


class PinnedEndChecker(Checker):
    """The rest of a block's last page holds a filler, and the page after that is protected."""

    rules = (rules.OUT_OF_BOUNDS,)

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._watched: dict[Block, int] = {}  # with the number of filler bytes

    def on_allocated(self, block: Block) -> None:
        if block.kind is not BlockKind.PINNED or len(self._watched) >= _MAX_WATCHED:
            return
        slack, self._watched[block] = -block.size % PAGE, 0
        if slack and hasattr(os, "memfd_create"):
            with contextlib.suppress(OSError):
                _fill_slack(block)
                self._watched[block] = slack
        shim.protect_pages(block.address + block.size + slack, PAGE, NO_ACCESS)
        _sanitizer("poison")(block.address + block.size, slack + PAGE)

    def on_overrun(self, origin: Origin, block: Block) -> None:
        if block in self._watched:
            self._watched[block] = 0  # the copy that does it has its own finding

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        if block in self._watched:
            self._check(origin, block)

    def on_ending(self) -> None:
        for block in list(self._watched):
            self._check(Origin("exit", ()), block)

    def explains_fault(self, origin: Origin, block: Block, address: int) -> bool:
        beyond = block.address + round_up(block.size, PAGE)
        if block not in self._watched or address < beyond:
            return False
        self._watched[block] = 0  # a loop that came this far has overwritten the filler too
        shim.protect_pages(beyond, PAGE, READ_WRITE)
        self._report(block, "touches", address - block.address, Party("touched", origin))
        return True

    def _check(self, origin: Origin, block: Block) -> None:
        end, slack = block.address + block.size, self._watched.pop(block)
        _sanitizer("unpoison")(end, -block.size % PAGE + PAGE)
        with contextlib.suppress(shim.BadAddress):  # the program may have protected it
            if damaged := shim.read(end, slack).lstrip(_FILLER):
                noticed = Party("noticed", origin, "the write came earlier")
                self._report(block, "wrote", block.size + slack - len(damaged), noticed)

    def _report(self, block: Block, verb: str, offset: int, party: Party) -> None:
        message = f"host code {verb} byte {offset} of {block}, beyond its end"
        fix = "allocate enough, or keep within the block; --sanitize names the line of the access"
        self.machine.report(
            Finding(rules.OUT_OF_BOUNDS, message, [party, *block.history()], "", fix)
        )
