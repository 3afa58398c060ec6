"""A finding as text."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable

from aclnn_emu._checks.records import Frame, Record, location_of

_STDERR = 2
_SHOWN_FRAMES = 5
_COLOURS = {"error": "1;31", "warning": "1;35", "note": "1;36"}


def stderr_has_colour() -> bool:
    return os.isatty(_STDERR) and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def write_to_stderr(text: str) -> None:
    """In one piece, and past any Python buffer or replacement of sys.stderr."""
    with contextlib.suppress(OSError), open(_STDERR, "wb", closefd=False) as stream:
        stream.write(os.fsencode(text))


def _printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _place(frame: Frame) -> str:
    location = location_of(frame)
    with contextlib.suppress(OSError):
        location = location.removeprefix(os.getcwd() + os.sep)
    return f"{location} in {frame['function']}" if "function" in frame else location


def _shown(frames: list[Frame]) -> list[Frame]:
    """A library's frames without lines must not crowd out those of its caller."""
    with_lines = [frame for frame in frames[1:] if "file" in frame]
    is_crowded = len(frames) > _SHOWN_FRAMES and with_lines
    return (frames[:1] + with_lines if is_crowded else frames)[:_SHOWN_FRAMES]


def render(record: Record, colour: bool = False) -> str:
    label = f"{record['severity']}[{record['rule']}]"
    message = _printable(record["message"])
    if record["status"]:
        message += f" (status {record['status']})"
    if colour:
        label, message = (
            f"\x1b[{_COLOURS[record['severity']]}m{label}\x1b[0m",
            f"\x1b[1m{message}\x1b[0m",
        )
    lines = [record["detail"]] if record["detail"] else []
    width = max((len(step["api"]) for step in record["history"]), default=0)
    for step in record["history"]:
        first, *callers = [_place(frame) for frame in _shown(step["frames"])] or [""]
        note = f"  ({step['note']})" if step["note"] else ""
        lines.append(f"{step['role']:<10} {step['api']:<{width}}  {first}{note}".rstrip())
        lines += [f"{'':<10} {'from':>{width}}  {caller}" for caller in callers]
    frames = [frame for step in record["history"] for frame in step["frames"]]
    if frames and not any("file" in frame for frame in frames):
        lines.append("for files and lines, build with -g and have addr2line (binutils) installed")
    lines += [f"fix: {record['fix']}", f"more: aclnn-emu explain {record['rule']}"]
    return f"aclnn-emu: {label}: {message}\n" + "".join(f"  {_printable(line)}\n" for line in lines)


def summary(records: Iterable[Record]) -> str:
    """Empty if there is nothing but notes."""
    severities: Counter[str] = Counter()
    repeats: Counter[str] = Counter()
    for record in records:
        severities[record["severity"]] += 1
        repeats[record["rule"]] += record["count"] - 1
    if not (severities["error"] or severities["warning"] or +repeats):
        return ""
    counts = (
        f"{severities[kind]} {kind}{'s' * (severities[kind] != 1)}" for kind in ("error", "warning")
    )
    hidden = ", ".join(f"{count} of {rule}" for rule, count in (+repeats).items())
    return f"aclnn-emu: {', '.join(counts)}{f'; repeats not shown: {hidden}' if hidden else ''}\n"
