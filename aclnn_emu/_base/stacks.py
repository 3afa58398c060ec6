"""A recorded stack, and the form in which another process can read it."""

import contextlib
import functools
import os
from types import CodeType
from typing import NamedTuple

from aclnn_emu._base import shim

UNLOADED = "an unloaded library"


class Address(NamedTuple):
    """A call in compiled code."""

    module: str
    offset: int


class Line(NamedTuple):
    """A call in Python."""

    function: str
    file: str
    line: int


# Innermost first: return addresses, then the frames of a Python caller, each with its instruction.
Entry = int | tuple[CodeType, int] | Address | Line
Stack = tuple[Entry, ...]


def portable(entry: Entry) -> Address | Line:
    if isinstance(entry, Address | Line):
        return entry
    if isinstance(entry, int):
        return _address(entry - 1)  # a return address lies past the call, perhaps on the next line
    code, instruction = entry
    line = next((line for start, end, line in code.co_lines() if start <= instruction < end), None)
    return Line(code.co_qualname, code.co_filename, line or 0)


@functools.lru_cache(maxsize=4096)
def portable_stack(stack: Stack) -> tuple[Address | Line, ...]:
    return tuple(map(portable, stack))


def _address(address: int) -> Address:
    """The loader has no name for the program, and a relative one is stale after chdir."""
    module, offset = shim.locate(address) or (UNLOADED, address)
    if module != UNLOADED and not os.path.isabs(module):
        with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as mappings:
            for line in mappings:
                span, *_, path = line.rstrip(b"\n").split(maxsplit=5)
                start, end = (int(edge, 16) for edge in span.split(b"-"))
                if start <= address < end:
                    return Address(os.fsdecode(path), offset)
    return Address(module or "the program", offset)
