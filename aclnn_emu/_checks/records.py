"""A finding as reports store it. docs/reports.md describes the format."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NotRequired, TypedDict

from aclnn_emu._base.rules import Severity

FORMAT_VERSION = 1


class Frame(TypedDict, total=False):
    function: str
    file: str
    line: int
    module: str
    offset: int


class Step(TypedDict):
    role: str
    api: str
    note: str
    frames: list[Frame]


class Record(TypedDict):
    version: int
    rule: str
    severity: str
    message: str
    location: str
    detail: str
    fix: str
    status: int
    pid: int
    ranks: NotRequired[list[int]]
    history: list[Step]
    count: int


# Told of each reported finding and repeat in this process, with its machine's --fail-on.
LISTENERS: list[Callable[[Record, Severity | None], None]] = []


def tally(records: Iterable[Record]) -> Counter[str]:
    """By rule, with repeats."""
    counts: Counter[str] = Counter()
    for record in records:
        counts[record["rule"]] += record["count"]
    return counts


def location_of(frame: Frame) -> str:
    if "file" in frame:
        return f"{frame['file']}:{frame['line']}"
    return f"{frame['module']}+{frame['offset']:#x}"


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


@functools.lru_cache(maxsize=64)  # for a finding that comes at every step
def without_numbers(message: str) -> str:
    return re.sub(r"0x\w+|-?\d+", "", message)


def identity_of(record: Record) -> object:
    """Equal for repeats, which have the same lines and differ at most in their numbers."""
    lines = (tuple(map(location_of, step["frames"])) for step in record["history"])
    return record["rule"], record["status"], without_numbers(record["message"]), *lines
