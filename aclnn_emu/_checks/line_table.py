"""Corrects the file that addr2line names for the first lines of a DWARF 5 sequence.

A sequence starts in file 1 (DWARF 5, section 6.2.2), but binutils 2.40 starts it in file 0. So
it puts a helper from a header into the source file that includes it, at the header's line.

pyelftools takes seconds for the lines of one large unit. So a byte search finds the sequence, and
only its beginning is decoded.
"""

import bisect
import functools
import os
import re
from typing import IO

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.lineprogram import LineProgram
from elftools.elf.elffile import ELFFile

_SET_ADDRESS, _END_SEQUENCE = b"\x00\x09\x02", b"\x00\x01\x01"


def _sequence_before(lines: bytes, offset: int) -> int | None:
    """Where the sequence with the nearest address at or before the offset begins."""
    for free in (1, 2, 3, 4):  # the low bytes that may differ from the offset's
        high = re.escape(offset.to_bytes(8, "little")[free:])
        found = [
            (int.from_bytes(match[1], "little"), match.start())
            for match in re.finditer(b"(?s)%s(.{%d}%s)" % (_SET_ADDRESS, free, high), lines)
        ]
        # The linker leaves discarded functions at address 0, and keeps the first of equal ones.
        if before := [(-address, at) for address, at in found if 0 < address <= offset]:
            previous = lines.rfind(_END_SEQUENCE, 0, min(before)[1])
            return previous + len(_END_SEQUENCE) if previous >= 0 else 0
    return None


def _content(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    return stream.read()


def _lines_at(unit: CompileUnit) -> int:
    attribute = unit.get_top_DIE().attributes.get("DW_AT_stmt_list")
    return int(attribute.value) if attribute else 0


def _file(program: LineProgram, number: int) -> str:
    entry, folders = program["file_entry"][number], program["include_directory"]
    return os.fsdecode(
        os.path.normpath(os.path.join(folders[0], folders[entry.dir_index], entry.name))
    )


def _is_in_opening(program: LineProgram, start: int, offset: int) -> bool:
    """Whether the sequence at `start` covers the offset before it first names a file."""
    end, length = start, 64
    while end < program.program_end_offset:
        end, length = min(start + length, program.program_end_offset), length * 4
        beginning = LineProgram(program.header, program.stream, program.structs, start, end)
        for row in (entry.state for entry in beginning.get_entries() if entry.state):
            if row.address > offset:
                return True
            if row.file != 1 or row.end_sequence:
                return False
    return False


class _LineTable:
    def __init__(self, module: str) -> None:
        with open(module, "rb") as file:
            self._dwarf = ELFFile(file).get_dwarf_info(
                relocate_dwarf_sections=False, follow_links=False
            )
        section = self._dwarf.debug_line_sec
        self._lines = _content(section.stream) if section else b""
        self._units = list(self._dwarf.iter_CUs())  # in the order of their line programs

    def true_file(self, named: str, offset: int) -> str:
        start = _sequence_before(self._lines, offset)
        if start is None:
            return named
        unit = self._units[bisect.bisect_right(self._units, start, key=_lines_at) - 1]
        program = self._dwarf.line_program_for_CU(unit)
        if program is None or program["version"] != 5 or _file(program, 0) != named:
            return named
        is_wrong = _is_in_opening(program, max(start, program.program_start_offset), offset)
        return _file(program, 1) if is_wrong else named


_line_table = functools.lru_cache(maxsize=4)(_LineTable)


def true_file(module: str, named: str, offset: int) -> str:
    """`named` is addr2line's answer, which stands for a module that cannot be read."""
    try:
        return _line_table(module).true_file(named, offset)
    except Exception:  # pyelftools lets errors of many kinds out of a damaged file
        return named
