"""A finding as reports store it. docs/reports.md describes the format."""

from typing import TypedDict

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
    history: list[Step]
    count: int


def location_of(frame: Frame) -> str:
    if "file" in frame:
        return f"{frame['file']}:{frame['line']}"
    return f"{frame['module']}+{frame['offset']:#x}"


def place_of(frames: list[Frame]) -> str:
    """The innermost line of source, or failing that the innermost module and offset."""
    return location_of(next((frame for frame in frames if "file" in frame), frames[0]))
