"""Decides the exit status late, so that a test can first claim the findings that it provoked."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable

from aclnn_emu._base import shim
from aclnn_emu._base.rules import RULES, Severity
from aclnn_emu._checks.records import Record


def tally(records: Iterable[Record], level: Severity = Severity.NOTE) -> Counter[str]:
    """By rule, with repeats."""
    counts: Counter[str] = Counter()
    for record in records:
        if RULES[record["rule"]].severity >= level:
            counts[record["rule"]] += record["count"]
    return counts


class DeferredVerdict:
    def __init__(self, level: Severity | None, verdict_path: str | None) -> None:
        self._level = level
        self._verdict_path = verdict_path
        self.claimed: Counter[str] = Counter()

    def pronounce(self, records: Iterable[Record]) -> None:
        if self._level is not None and tally(records, self._level) - self.claimed:
            shim.note_finding(True)
            if self._verdict_path:
                with contextlib.suppress(OSError):  # the launcher may have ended
                    os.close(os.open(self._verdict_path, os.O_WRONLY | os.O_CREAT, 0o600))
