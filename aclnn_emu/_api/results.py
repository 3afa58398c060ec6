"""What a run leaves to look at: calls, findings and failures."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from aclnn_emu._checks.records import Record, location_of
from aclnn_emu._checks.rendering import render


class AclError(Exception):
    """A call of `api` failed with `status`."""

    def __init__(self, api: str, status: int, message: str) -> None:
        super().__init__(api, status, message)
        self.api = api
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return f"{self.api}: {self.message} (status {self.status})"


@dataclass(frozen=True, slots=True)
class Call:
    api: str
    status: int


@dataclass(frozen=True)
class Step:
    """A call that had a part in a finding."""

    api: str
    location: str


@dataclass(frozen=True)
class Finding:
    """As text, it is what standard error shows."""

    rule: str
    severity: str
    message: str
    location: str
    status: int
    count: int
    history: dict[str, Step] = field(repr=False, hash=False)
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def finding_of(record: Record) -> Finding:
    history: dict[str, Step] = {}
    for step in record["history"]:
        role = step["role"]
        while role in history:
            role += " too"
        history[role] = Step(step["api"], location_of(step["frames"][0]) if step["frames"] else "")
    return Finding(
        record["rule"],
        record["severity"],
        record["message"],
        record["location"],
        record["status"],
        record["count"],
        history,
        render(record).rstrip("\n"),
    )


def calls_matching(calls: Iterable[Call], pattern: str) -> list[Call]:
    return [call for call in calls if fnmatchcase(call.api.lower(), pattern.lower())]
