"""Reads a trace event by event, and refuses a file that is foreign, newer or damaged."""

import json
from collections.abc import Callable

from aclnn_emu._base.settings import SettingError
from aclnn_emu._trace.trace_file import FORMAT_VERSION, HEADER, Event

_LONGEST_LINE = 4 << 20
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_WRITE_ONE = "write one with `aclnn-emu run --trace FILE`, and do not reformat it"


def _refusal(problem: str, fix: str = _WRITE_ONE) -> SettingError:
    return SettingError(f"{problem}\n  fix: {fix}")


def _event(line: str) -> Event:
    event: Event = json.loads(line.strip().removeprefix("[").removesuffix(","))
    return event


def _require_header(path: str, line: str) -> None:
    try:
        header = _event(line)
        version = header["args"]["version"] if header["name"] == HEADER else None
    except _DAMAGE:
        version = None
    if not isinstance(version, int) or version < 1:
        raise _refusal(f"{path} is no trace of aclnn-emu")
    if version > FORMAT_VERSION:
        problem = f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}"
        raise _refusal(problem, "upgrade aclnn-emu")


def read_trace(path: str, take: Callable[[Event], None]) -> bool:
    """Returns whether the file is whole. One that is cut short is read as far as it goes."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            _require_header(path, file.readline(_LONGEST_LINE))
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 2):
                if line.strip() == "]":
                    return True
                if not line.endswith("\n") and len(line) < _LONGEST_LINE:
                    break
                try:
                    take(_event(line))
                except _DAMAGE:
                    raise _refusal(f"the trace {path} is damaged in line {number}") from None
    except OSError as error:
        raise _refusal(f"cannot read {path}: {error.strerror}", "check the path") from None
    return False
