"""A finding as text."""

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from aclnn_emu._base.rules import INTERNAL, OPERATOR_FAILED, Severity
from aclnn_emu._checks.records import Frame, Record, is_installed, location_of

_STDERR = 2
_SHOWN_FRAMES = 5
_MANY_FINDINGS = 10  # from here on, the first have scrolled away
_SHOWN_PLACES = 10
_COLOURS = {"error": "1;31", "warning": "1;35", "note": "1;36"}


def stderr_has_colour() -> bool:
    return os.isatty(_STDERR) and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def write_to_stderr(text: str) -> None:
    """In one piece, and past any Python buffer or replacement of sys.stderr."""
    with contextlib.suppress(OSError), open(_STDERR, "wb", closefd=False) as stream:
        stream.write(os.fsencode(text))


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def short_path(path: str) -> str:
    with contextlib.suppress(OSError):
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    return path


def table(rows: Sequence[Sequence[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() + "\n" for row in cells)


def _place(frame: Frame) -> str:
    location = short_path(location_of(frame))
    return f"{location} in {frame['function']}" if "function" in frame else location


def _shown(frames: list[Frame]) -> list[Frame]:
    """A library's frames, if installed or without lines, must not crowd out its caller's."""
    with_lines = [frame for frame in frames[1:] if "file" in frame]
    is_crowded = len(frames) > _SHOWN_FRAMES and with_lines
    frames = frames[:1] + with_lines if is_crowded else frames
    own = (
        at for at, frame in enumerate(frames) if "file" in frame and not is_installed(frame["file"])
    )
    last = max(next(own, 0), _SHOWN_FRAMES - 1)
    return frames[: _SHOWN_FRAMES - 1] + frames[last : last + 1]


def _listed(ranks: Iterable[int]) -> str:
    return ",".join(map(str, sorted(ranks)))


def render(record: Record, colour: bool = False) -> str:
    label = printable(f"{record['severity']}[{record['rule']}]")
    message = printable(record["message"])
    if record["status"]:
        message += f" (status {record['status']})"
    if ranks := record.get("ranks"):
        message += f" [rank{'s' * (len(ranks) > 1)} {_listed(ranks)}]"
    if colour:
        label, message = (
            f"\x1b[{_COLOURS[record['severity']]}m{label}\x1b[0m",
            f"\x1b[1m{message}\x1b[0m",
        )
    lines = [record["detail"]] if record["detail"] else []
    if record["rule"] in (INTERNAL.id, OPERATOR_FAILED.id):
        lines = record["detail"].splitlines()  # a traceback, or what a compiler said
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
    return f"aclnn-emu: {label}: {message}\n" + "".join(f"  {printable(line)}\n" for line in lines)


def by_rule_and_place(records: Sequence[Record], limit: int | None = None) -> str:
    """A table with the gravest rules first, and under each its most frequent places."""
    counts: Counter[tuple[str, str, str]] = Counter()
    made_on: defaultdict[object, set[int]] = defaultdict(set)
    for record in records:
        key = record["severity"], record["rule"], record["location"]
        counts[key] += record["count"]
        made_on[key].update(record.get("ranks", ()))
    keys = sorted(counts, key=lambda key: (-Severity[key[0].upper()], key[1], -counts[key]))
    seen: Counter[str] = Counter()
    position_of = {}
    for key in keys:
        seen[key[1]] += 1
        position_of[key] = seen[key[1]]
    kept = set(sorted(keys, key=position_of.__getitem__)[:limit])  # no rule crowds out another
    rows = [("SEVERITY", "RULE", "TIMES", "PLACE", "RANKS" * any(made_on.values()))]
    rows += [
        (*key[:2], str(counts[key]), short_path(key[2]), _listed(made_on[key]))
        for key in keys
        if key in kept
    ]
    more = f"  and {len(keys) - len(kept)} more; `aclnn-emu report` lists all of a --report file\n"
    return table(rows) + more * (len(kept) < len(keys)) if keys else ""


def totals(records: Sequence[Record], with_notes: bool = False) -> str:
    counts = Counter(record["severity"] for record in records)
    kinds = ("error", "warning", "note")[: 2 + with_notes]
    return ", ".join(f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in kinds)


def summary(records: Sequence[Record]) -> str:
    """What a run ends with. Empty if there is nothing but a few notes."""
    repeats: Counter[str] = Counter()
    for record in records:
        repeats[record["rule"]] += record["count"] - 1
    are_many = len(records) >= _MANY_FINDINGS
    if not (are_many or +repeats or any(record["severity"] != "note" for record in records)):
        return ""
    hidden = ", ".join(f"{count} of {rule}" for rule, count in (+repeats).items())
    text = f"aclnn-emu: {totals(records)}{f'; repeats not shown: {hidden}' if hidden else ''}\n"
    if are_many:
        return f"aclnn-emu: summary\n{by_rule_and_place(records, _SHOWN_PLACES)}{text}"
    return text
