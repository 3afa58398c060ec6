"""Turns recorded stacks into the program's own frames. Only a report pays for this."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from types import FrameType
from typing import cast

import numpy as np

from aclnn_emu._base import pytorch, shim
from aclnn_emu._base.stacks import UNLOADED, Address, Entry, Line, Stack, portable
from aclnn_emu._checks.records import Frame, is_installed

_LIBRARY, _INSTALLED, _PROGRAM = range(3)
_REMEMBERED_FILES = 4096
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# What calls a program's code or is called by it, and is of no interest to its author.
_INTERPRETER = r"(libffi|_ctypes|_cffi_backend|libpython|shim\.cpython).*\.so|python[\d.]*t?$"
_SYSTEM_MODULE = (
    r"(lib(c|m|pthread|gcc_s|gomp|stdc\+\+|c\+\+|[atl]san|ubsan)(-[\d.]+)?|libclang_rt.*|ld-.*)\.so"
)
_SYSTEM_SOURCE = (
    r"/include/(c\+\+|([^/]+/)?bits)/|/libsanitizer/|/compiler-rt/|/aclnn_emu_(graph|ascendc)/"
    r"|/csrc/ascendc/"
)
_SYSTEM_FUNCTION = r"_start$|std::|ge::|__(asan|sanitizer|interceptor|interception)"
_PYTHON_LIBRARY = (
    rf"<frozen |{re.escape(os.path.dirname(os.__file__))}/(?!(site|dist)-packages/)"
    rf"|{re.escape(os.path.dirname(np.__file__))}/|.*/(_pytest|pluggy)/"
)


class _Owners(dict[str, int]):
    """Whose each file is, in the numbers of csrc/shim/python_frames.c."""

    def __missing__(self, path: str) -> int:
        if len(self) >= _REMEMBERED_FILES:
            self.clear()
        if path.startswith(_PACKAGE) or re.match(_PYTHON_LIBRARY, path) or pytorch.owns_file(path):
            return self.setdefault(path, _LIBRARY)
        return self.setdefault(path, _INSTALLED if is_installed(path) else _PROGRAM)


OWNERS = _Owners()


def with_python_frames(native: Stack, frame: FrameType | None) -> Stack:
    """Adds the program's nearest eight, however many of a library's lie between them and the call.

    If installed packages fill every place, as under a model, the line that called them follows.
    """
    return shim.with_python_frames(native, frame, OWNERS)


def _is_compiled(entry: Entry) -> bool:
    return isinstance(entry, int | Address)


def _is_system(frame: Frame) -> bool:
    if "file" in frame:
        return bool(re.search(_SYSTEM_SOURCE, frame["file"]))
    return bool(re.match(_SYSTEM_FUNCTION, frame.get("function", "")))


class Symbolizer:
    def __init__(self) -> None:
        self._known: dict[Entry, list[Frame] | None] = {}  # None marks the interpreter
        self._in_framework: dict[Entry, Frame] = {}
        self._unreadable = {UNLOADED}  # asking again could cost another timeout

    def frames(self, stacks: Iterable[Stack]) -> list[list[Frame]]:
        """Each call reads a module's debug information at most once."""
        stacks = list(stacks)
        if addresses := {entry for stack in stacks for entry in stack if _is_compiled(entry)}:
            self._look_up(addresses)
        return [self._resolve(stack) for stack in stacks]

    def _resolve(self, stack: Stack) -> list[Frame]:
        frames: list[Frame] = []
        for entry in stack:
            found = self._known[entry] if _is_compiled(entry) else None
            if found is None:
                break
            frames += found
            if found and found[-1].get("function") == "main":
                break
        lines = (portable(entry) for entry in stack if not _is_compiled(entry))
        frames += [
            Frame(function=at.function, file=at.file, line=at.line)
            for at in lines
            if isinstance(at, Line)
        ]
        # A framework's own thread has nothing else to be told apart and suppressed by.
        return frames or [self._in_framework[at] for at in stack if at in self._in_framework]

    def _look_up(self, addresses: set[Entry]) -> None:
        from aclnn_emu._checks.symbols import look_up  # a silent run need not load it

        by_module: defaultdict[str, dict[Entry, int]] = defaultdict(dict)
        for address in addresses - self._known.keys():
            module, offset = cast(Address, portable(address))
            name = os.path.basename(module)
            if re.match(_INTERPRETER, name):
                self._known[address] = None
            elif re.match(_SYSTEM_MODULE, name) or re.match(_PYTHON_LIBRARY, module):
                self._known[address] = []
            elif pytorch.owns_file(module):
                self._known[address] = []
                self._in_framework[address] = Frame(module=module, offset=offset)
            else:
                by_module[module][address] = offset
        for module, offsets in by_module.items():
            found = [] if module in self._unreadable else look_up(module, list(offsets.values()))
            if not found:
                self._unreadable.add(module)
            answers = iter(found)
            for address, offset in offsets.items():
                self._known[address] = [
                    frame | {"module": module, "offset": offset}
                    for frame in next(answers, None) or [Frame()]
                    if not _is_system(frame)
                ]
