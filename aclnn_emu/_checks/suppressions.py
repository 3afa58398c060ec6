"""Reads and writes files of findings to ignore. docs/reports.md describes the format."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from aclnn_emu._base.rules import RULES
from aclnn_emu._base.settings import SettingError
from aclnn_emu._checks.places import frame_of
from aclnn_emu._checks.records import Frame, Record
from aclnn_emu._checks.rendering import printable, short_path

FORMAT_VERSION = 1
_MAX_SIZE = 1 << 20
_MAX_DEPTH = 8  # of brackets and of dotted keys, whose cost in tomllib is quadratic
_MAX_PATTERN = 4096
_MAX_BRACKETS = 128  # in a pattern; matching and simplifying it is quadratic in these
_MAX_REASON = 1500  # a message may quote the file
# A comment or a string, closed or not, or else a mark that gives the file its structure.
_TOKEN = (
    r"(?s)#[^\n]*"
    r'|"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'
    r"|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*'?"
    r"|([][{}.=,\n])"
)


class Suppression(NamedTuple):
    rule: str
    function: str = ""
    file: str = ""
    reason: str = ""

    def matches(self, record: Record) -> bool:
        """One frame, of any party, must match both the function and the file."""
        steps = record["history"]
        frames = [Frame(function=step["api"]) for step in steps]
        frames += [frame for step in steps for frame in step["frames"]]
        is_anywhere = not (self.function or self.file)
        return fnmatchcase(record["rule"], self.rule) and (
            is_anywhere or any(map(self._matches_frame, frames))
        )

    def _matches_frame(self, frame: Frame) -> bool:
        paths = (frame.get("file", ""), frame.get("module", ""))
        return _ends_with(frame.get("function", ""), self.function, "::") and any(
            _ends_with(part, self.file, "/") for path in paths for part in _with_folders(path)
        )


def _with_folders(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 0, -1)]


def _ends_with(name: str, pattern: str, separator: str) -> bool:
    """Whether the pattern matches the name, or its last whole parts."""
    if not pattern or name == pattern or name.endswith(separator + pattern):
        return True
    return bool(name) and (
        fnmatchcase(name, pattern) or fnmatchcase(name, f"*{separator}{pattern}")
    )


def _entry(fields: object) -> Suppression:
    from aclnn_emu._checks.symbols import plain_name

    if not isinstance(fields, dict) or not all(isinstance(value, str) for value in fields.values()):
        raise ValueError("must be a table whose values are strings")
    if unknown := sorted(fields.keys() - set(Suppression._fields)):
        raise ValueError(f"has the key {unknown[0]!r}; allowed: {', '.join(Suppression._fields)}")
    if "rule" not in fields:
        raise ValueError('has no rule; write rule = "*" for all of them')
    if blank := [key for key in ("function", "file") if not fields.get(key, "*").strip()]:
        raise ValueError(f"has an empty {blank[0]}; leave the key out to match any")
    for key in ("rule", "function", "file"):
        pattern = fields.get(key, "")
        if len(pattern) > _MAX_PATTERN or sum(map(pattern.count, "(<[")) > _MAX_BRACKETS:
            limits = f"{_MAX_PATTERN} characters or {_MAX_BRACKETS} opening brackets"
            raise ValueError(f"has a {key} of more than {limits}")
    given = Suppression(**{key: value.strip() for key, value in fields.items()})
    if not any(fnmatchcase(rule, given.rule.lower()) for rule in RULES):
        raise ValueError(f"has rule = {given.rule!r}; allowed: {', '.join(RULES)}")
    return given._replace(
        rule=given.rule.lower(),
        function=plain_name(given.function) if "(" in given.function else given.function,
        file=given.file and os.path.normpath(given.file),
    )


def _require_shallow(text: str) -> None:
    line, depth, parts = 1, 0, 1
    for token in re.finditer(_TOKEN, text):
        if mark := token[1]:
            depth += (mark in "[{") - (mark in "]}")
            parts = parts + 1 if mark == "." else 1
        if max(depth, parts) > _MAX_DEPTH:
            limit = f"the limit is {_MAX_DEPTH} brackets, or parts of a dotted key"
            raise ValueError(f"line {line} is nested too deeply; {limit}")
        line += token[0].count("\n")


def _parse(text: str) -> list[Suppression]:
    import tomllib

    _require_shallow(text)
    document = tomllib.loads(text)
    version, entries = document.pop("version", FORMAT_VERSION), document.pop("suppress", [])
    if version != FORMAT_VERSION:
        raise ValueError(f"it has version = {version!r}, but this release reads {FORMAT_VERSION}")
    if document:
        key = next(iter(document))
        raise ValueError(f"it has the key {key!r}; allowed: version, and [[suppress]] tables")
    if not isinstance(entries, list):
        raise ValueError("each entry must start with [[suppress]], in double brackets")
    suppressions = []
    for number, fields in enumerate(entries, 1):
        try:
            suppressions.append(_entry(fields))
        except ValueError as error:
            raise ValueError(f"[[suppress]] number {number} {error}") from None
    return suppressions


def load_suppressions(path: str) -> list[Suppression]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_MAX_SIZE + 1)
        if len(text) > _MAX_SIZE:
            raise ValueError(f"it has more than {_MAX_SIZE} characters")
        return _parse(text)
    except OSError as error:
        reason = error.strerror
    except UnicodeDecodeError:
        reason = "it is not UTF-8, as TOML must be"
    except ValueError as error:
        reason = str(error)[:_MAX_REASON]
    raise SettingError(f"cannot use the suppressions in {path}: {reason}")


def _literal(name: str) -> str:
    """A pattern for the name. One with parameters is simplified when read, which drops `[*]`."""
    escaped = name if "(" in name else re.sub(r"[*?[]", r"[\g<0>]", name)
    return "".join(each if each.isprintable() else "?" for each in escaped)


def entries_for(records: Iterable[Record]) -> str:
    """An entry for the function at each finding's location, fit to be appended to a file."""
    import json

    entries: dict[str, str] = {}
    for record in records:
        frame = frame_of(record) or Frame()
        path = short_path(frame.get("file", frame.get("module", "")))
        if os.path.isabs(path) or "file" not in frame:  # its folder differs between machines
            path = os.path.basename(path)
        fields = {"rule": record["rule"], "function": frame.get("function", ""), "file": path}
        lines = (
            f"{key} = {json.dumps(_literal(value), ensure_ascii=False)}\n"
            for key, value in fields.items()
            if value
        )
        entries.setdefault("".join(lines), printable(record["message"]))
    return "".join(
        f'\n# {message}\n[[suppress]]\n{lines}reason = ""\n' for lines, message in entries.items()
    )
