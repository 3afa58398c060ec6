"""Corrects the file that addr2line names for the first lines of a DWARF 5 sequence.

A sequence starts in file 1 (DWARF 5, section 6.2.2), but binutils 2.40 starts it in file 0. So
it puts a helper from a header into the source file that includes it, at the header's line.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator

from aclnn_emu._checks.elf import sections, text_at

_PATH, _DIRECTORY = 1, 2
_STRING, _LINE_STRING = 0x08, 0x1F
_FORM_SIZES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16, _LINE_STRING: 4}
_EXTENDED, _COPY, _ADVANCE, _SET_FILE, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 0, 1, 2, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


class _Unit:
    """The line program of one source file, read from its start."""

    def __init__(self, data: bytes, strings: bytes) -> None:
        self._data, self._strings = data, strings
        header_size, self._step, self._line_range, self._first_special = struct.unpack_from(
            "<4xIB3xBB", data
        )
        self._program = 8 + header_size
        self._at = 13 + self._first_special
        self._operand_counts = data[13 : self._at]
        folders = [path for path, _ in self._entries()]
        self.files = [
            os.path.normpath(os.path.join(folders[0], folders[folder], path))
            for _, (path, folder) in zip(range(2), self._entries(), strict=False)
        ]

    def _fixed(self, size: int) -> int:
        self._at += size
        return int.from_bytes(self._data[self._at - size : self._at], "little")

    def _varying(self) -> int:
        value = shift = 0
        while (byte := self._fixed(1)) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def _entries(self) -> Iterator[tuple[str, int]]:
        fields = [(self._varying(), self._varying()) for _ in range(self._fixed(1))]
        for _ in range(min(self._varying(), len(self._data))):
            path, folder = b"", 0
            for content, form in fields:
                if form == _STRING:
                    path = text_at(self._data, self._at)
                    self._at += len(path) + 1
                    continue
                value = self._fixed(_FORM_SIZES[form]) if form in _FORM_SIZES else self._varying()
                if content == _DIRECTORY:
                    folder = value
                elif content == _PATH:
                    path = text_at(self._strings, value)
            yield os.fsdecode(path), folder

    def openings(self) -> Iterator[range]:
        """The addresses of each sequence before it first names a file."""
        self._at, address, start, is_open = self._program, 0, 0, True
        row_is_due = False  # a file takes effect at the next row
        while self._at < len(self._data):
            opcode = self._fixed(1)
            if opcode >= self._first_special or opcode == _CONSTANT_ADVANCE:
                special = (255 if opcode == _CONSTANT_ADVANCE else opcode) - self._first_special
                address += special // self._line_range * self._step
            elif opcode == _EXTENDED:
                size, extended = self._varying(), self._fixed(1)
                operand = self._fixed(max(size - 1, 0))
                if extended == _SET_ADDRESS:
                    start, address = start or operand, operand
                elif extended == _END_SEQUENCE:
                    if is_open:
                        yield range(start, address)
                    address, start, is_open, row_is_due = 0, 0, True, False
            elif opcode == _ADVANCE:
                address += self._varying() * self._step
            elif opcode == _FIXED_ADVANCE:
                address += self._fixed(2)
            else:
                row_is_due |= opcode == _SET_FILE
                for _ in range(self._operand_counts[opcode]):
                    self._varying()
            if is_open and row_is_due and (opcode == _COPY or opcode >= self._first_special):
                is_open = False
                yield range(start, address)


class LineTable:
    """Does nothing for a module that it cannot read."""

    def __init__(self, module: str) -> None:
        self._units: dict[str, list[_Unit]] = {}  # by file 0, where file 1 differs from it
        self._openings: dict[_Unit, list[range]] = {}
        try:
            lines, strings = sections(module, b".debug_line", b".debug_line_str")
            start = 0
            while start < len(lines):
                size, version = struct.unpack_from("<IH", lines, start)
                unit = _Unit(lines[start + 4 : start + 4 + size], strings) if version == 5 else None
                if unit and len(set(unit.files)) == 2:
                    self._units.setdefault(unit.files[0], []).append(unit)
                start += 4 + size
        except (OSError, ValueError, LookupError, struct.error, zlib.error):
            pass

    def true_file(self, named: str, offset: int) -> str:
        for unit in self._units.get(named, ()):
            if unit not in self._openings:
                self._openings[unit] = []
                with contextlib.suppress(LookupError, ZeroDivisionError):  # a damaged program
                    self._openings[unit] = list(unit.openings())
            # The linker leaves the sequences of discarded functions at address 0.
            if any(opening.start and offset in opening for opening in self._openings[unit]):
                return unit.files[1]
        return named
