"""Findings as SARIF 2.1.0, for code scanning. The current folder is the root of the sources."""

import json
import os
from importlib.metadata import version
from itertools import chain, repeat
from pathlib import Path
from urllib.parse import quote

from aclnn_emu._base.rules import RULES
from aclnn_emu._checks.places import frame_of
from aclnn_emu._checks.records import Frame, Record
from aclnn_emu._checks.rendering import printable

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "SRCROOT"

Json = dict[str, object]


def _message(*lines: str) -> Json:
    """In SARIF, braces make a placeholder and `[text](target)` a link."""
    text = "\n".join(map(printable, filter(None, lines)))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _within_root(path: str) -> str | None:
    """The compiler may have reached the sources through a symbolic link."""
    for resolve in (os.path.abspath, os.path.realpath):
        try:
            return Path(resolve(path)).relative_to(Path.cwd()).as_posix()
        except ValueError:
            continue
    return None


def _quoted(path: str) -> str:
    try:
        return quote(os.fsencode(path))
    except UnicodeEncodeError:
        return quote(printable(path))


def _artifact(path: str) -> Json:
    if relative := _within_root(path):
        return {"uri": _quoted(relative), "uriBaseId": _ROOT}
    return {"uri": "file://" + _quoted(os.path.abspath(path))}


def _location(frame: Frame) -> Json:
    if "file" in frame:
        place: Json = {"region": {"startLine": max(frame["line"], 1)}}
    else:
        place = {"address": {"relativeAddress": frame["offset"]}}
    path = frame["file"] if "file" in frame else frame["module"]
    location: Json = {"physicalLocation": {"artifactLocation": _artifact(path), **place}}
    if "function" in frame:
        name = printable(frame["function"])
        location["logicalLocations"] = [{"fullyQualifiedName": name, "kind": "function"}]
    return location


def _main_frame(record: Record, report: str) -> Frame:
    """Code scanning needs a place for each result, and links only those within the root."""
    frames = [frame for step in record["history"] for frame in step["frames"]]
    if chosen := frame_of(record):
        frames = frames[frames.index(chosen) :] + frames
    ours = [frame for frame in frames if "file" in frame and _within_root(frame["file"])]
    return (ours or frames or [Frame(file=report, line=1)])[0]


def _result(record: Record, rule_index: int, report: str) -> Json:
    related = [
        _location(frame) | {"message": _message(f"{step['role']}: {step['api']}{suffix}")}
        for step in record["history"]
        for frame, suffix in zip(step["frames"], chain([""], repeat(" (caller)")), strict=False)
    ]
    return {
        "ruleId": printable(record["rule"]),
        "ruleIndex": rule_index,
        "level": record["severity"],
        "message": _message(record["message"], record["detail"], f"fix: {record['fix']}"),
        "locations": [_location(_main_frame(record, report))],
        "relatedLocations": [{"id": at, **each} for at, each in enumerate(related, 1)],
        "occurrenceCount": max(record["count"], 1),
    }


def _rule(record: Record) -> Json:
    known = RULES.get(record["rule"])
    return {
        "id": printable(record["rule"]),
        "shortDescription": _message(f"The program {known.summary}." if known else record["rule"]),
        "help": _message(known.fix if known else record["fix"]),
        "defaultConfiguration": {"level": record["severity"]},
    }


def sarif(records: list[Record], report: str) -> str:
    """The report file stands in as the place of a finding that has none."""
    by_rule = {record["rule"]: record for record in records}
    driver = {"name": "aclnn-emu", "version": version("aclnn-emu")}
    run = {
        "tool": {"driver": {**driver, "rules": list(map(_rule, by_rule.values()))}},
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "results": [_result(each, list(by_rule).index(each["rule"]), report) for each in records],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"
