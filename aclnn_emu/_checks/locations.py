"""Turns recorded stacks into files, lines and functions. Only a report pays for this."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from types import CodeType, FrameType

from aclnn_emu._base import shim
from aclnn_emu._base.findings import Stack
from aclnn_emu._checks.records import Frame

_MAX_PYTHON_FRAMES = 8
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_TIMEOUT_SECONDS = 15
# What calls a program's code, and is of no interest to its author.
_INTERPRETER = re.compile(r"(libffi|_ctypes|_cffi_backend|libpython|shim\.cpython)|python[\d.]*$")
_SYSTEM = re.compile(r"(libc|libpthread|libstdc\+\+|libc\+\+|lib[atl]san|libclang_rt|ld)[.-]")
_SYSTEM_SOURCE = re.compile(r"/include/c\+\+/|/libsanitizer/|/compiler-rt/")


def python_frames(frame: FrameType | None) -> tuple[tuple[CodeType, int], ...]:
    frames: list[tuple[CodeType, int]] = []
    while frame and len(frames) < _MAX_PYTHON_FRAMES:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            frames.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(frames)


def _python_frame(code: CodeType, instruction: int) -> Frame:
    line = next((line for start, end, line in code.co_lines() if start <= instruction < end), None)
    return {"function": code.co_qualname, "file": code.co_filename, "line": line or 0}


def _program_path() -> str:
    return os.readlink("/proc/self/exe") if sys.platform == "linux" else ""


def _addr2line(module: str, offsets: list[int]) -> list[list[Frame]]:
    """For each offset, the functions inlined there, innermost first. Empty without binutils."""
    import shutil
    import subprocess

    tool = shutil.which("addr2line") or shutil.which("addr2line", path=os.defpath)
    try:
        output = subprocess.run(
            [tool or "addr2line", "-a", "-f", "-i", "-C", "-e", module, *map(hex, offsets)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={},
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        output = b""
    answers = re.split(r"(?m)^0x[0-9a-f]+\n", os.fsdecode(output))[1:]
    return [_parse(answer.split("\n")) for answer in answers]


def _parse(lines: list[str]) -> list[Frame]:
    frames = []
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        frame: Frame = {} if function == "??" else {"function": _plain_name(function)}
        if match := re.fullmatch(r"(.+):([1-9]\d*)( \(.*)?", place):
            frame |= {"file": os.path.normpath(match[1]), "line": int(match[2])}
        frames.append(frame)
    return frames


def _plain_name(function: str) -> str:
    """Without result type, template arguments and parameters."""
    name, count = function.replace("(anonymous namespace)::", ""), 1
    while count and "operator" not in name:
        name, count = re.subn(r"<[^<>]*>|\([^()]*\)( const)?|\[[^][]*\]", "", name)
    return name if "operator" in name else (name.split() or [function])[-1]


class Symbolizer:
    def __init__(self) -> None:
        self._known: dict[int, list[Frame] | None] = {}  # None marks the interpreter

    def frames(self, stacks: Iterable[Stack]) -> list[list[Frame]]:
        stacks = list(stacks)
        self._look_up({entry for stack in stacks for entry in stack if isinstance(entry, int)})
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
        return frames + [_python_frame(*entry) for entry in stack if isinstance(entry, tuple)]

    def _look_up(self, addresses: set[int]) -> None:
        by_module: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for address in addresses - self._known.keys():
            # A return address lies just past the call, perhaps on the next line.
            module, offset = shim.locate(address - 1) or ("an unloaded library", address - 1)
            module = module or _program_path()
            if _INTERPRETER.match(os.path.basename(module)):
                self._known[address] = None
            elif _SYSTEM.match(os.path.basename(module)):
                self._known[address] = []
            else:
                by_module[module][address] = offset
        for module, offsets in by_module.items():
            answers = iter(_addr2line(module, list(offsets.values())))
            for address, offset in offsets.items():
                self._known[address] = [
                    frame | {"module": module, "offset": offset}
                    for frame in next(answers, None) or [Frame()]
                    if not _SYSTEM_SOURCE.search(frame.get("file", ""))
                ]
