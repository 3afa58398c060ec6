"""Runs a function on the emulated cores, and turns what the engine found into findings."""

import ctypes
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from aclnn_emu._ascendc import _engine
from aclnn_emu._ascendc._engine import ffi, lib
from aclnn_emu._ascendc.cores import ARCHITECTURES, core_count
from aclnn_emu._base import shim
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.products import Product
from aclnn_emu._base.rules import RULES, Rule

MAX_BLOCKS = 65535


class Found(NamedTuple):
    """`text` goes on from the name of the call, which is empty after a crash."""

    rule: Rule
    call: str
    text: str
    place: Origin
    block_index: int
    region: Any
    repeats: int
    is_fatal: bool


def function_in(library: Path, name: str) -> int:
    """ctypes never unloads a library, so the address lasts."""
    return ctypes.cast(ctypes.CDLL(str(library))[name], ctypes.c_void_p).value or 0


def _text(pointer: Any) -> str:
    return bytes(ffi.string(pointer)).decode(errors="replace")


def _is_ours(address: int) -> bool:
    return (shim.locate(address) or ("",))[0] == _engine.__file__


class Run:
    """One launch. Before `run`, the caller may add regions and workspaces to `launch`."""

    def __init__(self, product: Product, blocks: int, seconds: int) -> None:
        self.launch = launch = ffi.new("struct ac_launch *")
        launch.block_count, launch.core_count, launch.seconds = blocks, core_count(product), seconds
        launch.ub_size = ARCHITECTURES[product.chip.arch].ub_size
        launch.arch = product.chip.arch
        launch.has_register_kernels = product.chip.has_register_kernels

    def run(self, entry: int, arguments: Any, provide: Callable[[int], object]) -> list[Found]:
        """`provide` hears of each address that is in no region, and may add one."""
        self.launch.entry, self.launch.arguments = ffi.cast("void *", entry), arguments
        outcome = lib.ac_start(self.launch)
        while outcome == lib.AC_WANTS_REGION:
            provide(self.launch.wanted_address)
            outcome = lib.ac_resume()
        if outcome == lib.AC_NO_MEMORY:
            raise MemoryError
        return list(self._found())

    def _found(self) -> Iterator[Found]:
        for each in self.launch.findings[0 : self.launch.finding_count]:
            frames = (int(ffi.cast("uintptr_t", frame)) for frame in each.frames[0 : each.depth])
            call = _text(each.call)
            place = Origin(call or "the kernel", tuple(at for at in frames if not _is_ours(at)))
            rule, text = RULES[_text(each.rule)], _text(each.message)
            yield Found(
                rule, call, text, place, each.block, each.region, each.repeats, each.is_fatal
            )
