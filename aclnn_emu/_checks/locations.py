"""Turns recorded stacks into the program's own frames. Only a report pays for this."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType, FrameType

import numpy as np

from aclnn_emu._base import pytorch, shim
from aclnn_emu._base.findings import Stack
from aclnn_emu._checks.records import Frame, is_installed

_MAX_PYTHON_FRAMES = 8
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_UNLOADED = "an unloaded library"

# What calls a program's code or is called by it, and is of no interest to its author.
_INTERPRETER = re.compile(
    r"(libffi|_ctypes|_cffi_backend|libpython|shim\.cpython).*\.so|python[\d.]*t?$"
)
_SYSTEM_MODULE = re.compile(
    r"(lib(c|m|pthread|gcc_s|gomp|stdc\+\+|c\+\+|[atl]san|ubsan)(-[\d.]+)?|libclang_rt.*|ld-.*)\.so"
)
_SYSTEM_SOURCE = re.compile(
    r"/include/(c\+\+|([^/]+/)?bits)/|/libsanitizer/|/compiler-rt/|/aclnn_emu_(graph|ascendc)/"
    r"|/csrc/ascendc/"
)
_SYSTEM_FUNCTION = re.compile(r"_start$|std::|ge::|__(asan|sanitizer|interceptor|interception)")
_PYTHON_LIBRARY = re.compile(
    rf"<frozen |{re.escape(os.path.dirname(os.__file__))}/(?!(site|dist)-packages/)"
    rf"|{re.escape(os.path.dirname(np.__file__))}/|.*/(_pytest|pluggy)/"
)


@functools.lru_cache(maxsize=4096)
def _is_the_programs(path: str) -> bool:
    return not (path.startswith(_PACKAGE) or _PYTHON_LIBRARY.match(path) or pytorch.owns_file(path))


def python_frames(frame: FrameType | None) -> tuple[tuple[CodeType, int], ...]:
    """The program's own, however many of a library's lie between them and the call.

    If installed packages fill every place, as under a model, the line that called them follows.
    """
    frames: list[tuple[CodeType, int]] = []
    are_all_installed = True
    while frame and (len(frames) < _MAX_PYTHON_FRAMES or are_all_installed):
        code = frame.f_code
        if _is_the_programs(code.co_filename):
            are_all_installed = are_all_installed and is_installed(code.co_filename)
            if len(frames) < _MAX_PYTHON_FRAMES or not are_all_installed:
                frames.append((code, frame.f_lasti))
        elif code.co_name == "pytest_pyfunc_call":  # beyond a test there is only pytest
            break
        frame = frame.f_back
    return tuple(frames)


def _python_frame(code: CodeType, instruction: int) -> Frame:
    line = next((line for start, end, line in code.co_lines() if start <= instruction < end), None)
    return {"function": code.co_qualname, "file": code.co_filename, "line": line or 0}


def _module_at(address: int) -> tuple[str, int]:
    """The loader has no name for the program, and a relative one is stale after chdir."""
    module, offset = shim.locate(address) or (_UNLOADED, address)
    if module != _UNLOADED and not os.path.isabs(module):
        with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
            for line in mappings:
                span, *_, path = line.rstrip(b"\n").split(maxsplit=5)
                start, end = (int(edge, 16) for edge in span.split(b"-"))
                if start <= address < end:
                    return os.fsdecode(path), offset
    return module or "the program", offset


def _is_system(frame: Frame) -> bool:
    if "file" in frame:
        return bool(_SYSTEM_SOURCE.search(frame["file"]))
    return bool(_SYSTEM_FUNCTION.match(frame.get("function", "")))


class Symbolizer:
    def __init__(self) -> None:
        self._known: dict[int, list[Frame] | None] = {}  # None marks the interpreter
        self._in_framework: dict[int, Frame] = {}
        self._unreadable = {_UNLOADED}  # asking again could cost another timeout

    def frames(self, stacks: Iterable[Stack]) -> list[list[Frame]]:
        """Each call reads a module's debug information at most once."""
        stacks = list(stacks)
        if addresses := {entry for stack in stacks for entry in stack if isinstance(entry, int)}:
            self._look_up(addresses)
        return [self._resolve(stack) for stack in stacks]

    def _resolve(self, stack: Stack) -> list[Frame]:
        frames: list[Frame] = []
        for entry in stack:
            found = self._known[entry] if isinstance(entry, int) else None
            if found is None:
                break
            frames += found
            if found and found[-1].get("function") == "main":
                break
        frames += [_python_frame(*entry) for entry in stack if isinstance(entry, tuple)]
        # A framework's own thread has nothing else to be told apart and suppressed by.
        addresses = (entry for entry in stack if isinstance(entry, int))
        return frames or [self._in_framework[at] for at in addresses if at in self._in_framework]

    def _look_up(self, addresses: set[int]) -> None:
        from aclnn_emu._checks.symbols import look_up  # a silent run need not load it

        by_module: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for address in addresses - self._known.keys():
            # A return address lies just past the call, perhaps on the next line.
            module, offset = _module_at(address - 1)
            name = os.path.basename(module)
            if _INTERPRETER.match(name):
                self._known[address] = None
            elif _SYSTEM_MODULE.match(name) or _PYTHON_LIBRARY.match(module):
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
