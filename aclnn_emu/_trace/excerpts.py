"""The source of each call, so that a trace needs no other file."""

import functools
import os
import re
from pathlib import Path

from bs4 import UnicodeDammit

_MOST_LINES = 2500  # of a file that is given whole
_CONTEXT = 10  # lines before and after a call in a longer one
_LONGEST_LINE = 240
_LARGEST_FILE = 16 << 20
_ENCODINGS = ["utf-8", "gb18030", "latin-1"]  # the first that fits; GB18030 includes GBK


@functools.lru_cache(maxsize=8)
def _lines(path: str) -> list[str]:
    try:
        if not os.path.isfile(path) or not 0 < os.path.getsize(path) <= _LARGEST_FILE:
            return []
        text = UnicodeDammit(Path(path).read_bytes(), _ENCODINGS).unicode_markup or ""
        return re.split(r"\r\n?|\n", text.rstrip("\r\n"))
    except OSError:
        return []


class Excerpts:
    def __init__(self) -> None:
        self._given: dict[str, set[int]] = {}

    def around(self, path: str, line: int) -> dict[str, str]:
        """By number, the lines that it has not given before."""
        lines, given = _lines(path), self._given.setdefault(path, set())
        reach = _CONTEXT if len(lines) > _MOST_LINES else _MOST_LINES
        wanted = range(max(1, line - reach), min(len(lines), line + reach) + 1)
        new = {str(at): lines[at - 1][:_LONGEST_LINE] for at in wanted if at not in given}
        given.update(wanted)
        return new
