"""Reads a report file of any released version."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, cast

from aclnn_emu._base.rules import Severity
from aclnn_emu._base.settings import SettingError
from aclnn_emu._checks.records import FORMAT_VERSION, Record

_MAX_LINE = 1 << 20
_RECORD = {
    **dict.fromkeys(("rule", "severity", "message", "location", "detail", "fix"), str),
    **{"status": int, "pid": int, "count": int, "history": list},
}
_STEP = {"role": str, "api": str, "note": str, "frames": list}
_SOURCE_FRAME = {"file": str, "line": int}
_BINARY_FRAME = {"module": str, "offset": int}
_FRAME = {"function": str, **_SOURCE_FRAME, **_BINARY_FRAME}
_NO_REPORT = "give a file that `run --report` wrote"


def _require(fields: Any, what: str, types: Mapping[str, type]) -> None:
    if not isinstance(fields, dict):
        raise ValueError(f"has {what} that is no object")
    for key, kind in types.items():
        value = fields.get(key)
        is_negative = isinstance(value, int) and value < 0 and key != "status"
        if type(value) is not kind or is_negative:
            raise ValueError(f"has {what} whose {key!r} is missing or of the wrong kind")


def _record(line: str) -> Record:
    if len(line) > _MAX_LINE:
        raise ValueError(f"has more than {_MAX_LINE} characters; {_NO_REPORT}")
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        if line.startswith('{"version"'):
            raise ValueError("is cut short or damaged; delete it to read the others") from None
        raise ValueError(f"is no JSON object; {_NO_REPORT}") from None
    if not isinstance(fields, dict) or not {"version", "rule"} <= fields.keys():
        raise ValueError(f"is no finding; {_NO_REPORT}")
    if fields["version"] != FORMAT_VERSION:
        version = f"{fields['version']!r:.20}"
        raise ValueError(f"has version {version}, but this release reads {FORMAT_VERSION}")
    _require(fields, "a finding", _RECORD)
    if fields["severity"] not in map(str, Severity):
        raise ValueError(f"has the unknown severity {fields['severity']!r:.20}")
    ranks = fields.get("ranks", [])
    if type(ranks) is not list or any(type(rank) is not int for rank in ranks):
        raise ValueError("has a finding whose 'ranks' is no list of integers")
    for step in fields["history"]:
        _require(step, "a party", _STEP)
        for frame in step["frames"]:
            _require(frame, "a frame", {})
            _require(frame, "a frame", _SOURCE_FRAME if "file" in frame else _BINARY_FRAME)
            _require(frame, "a frame", {key: _FRAME[key] for key in _FRAME if key in frame})
    return cast(Record, fields)


def read_report(path: str) -> Iterator[Record]:
    """Fields and rules that a later release adds are let through."""
    number = 0
    try:
        with open(path, encoding="utf-8-sig") as file:
            while line := file.readline(_MAX_LINE + 1):
                number += 1
                if line.strip():
                    yield _record(line)
        return
    except OSError as error:
        reason = error.strerror
    except UnicodeDecodeError:
        reason = f"it is not UTF-8; {_NO_REPORT}"
    except ValueError as error:
        reason = f"line {number} {error}"
    raise SettingError(f"cannot read the report {path}: {reason}")
