"""Locates findings, drops the unwanted, collapses repeats, and writes out the rest."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from aclnn_emu._base import pytorch
from aclnn_emu._base.findings import Finding
from aclnn_emu._base.rules import INTERNAL
from aclnn_emu._base.settings import Settings
from aclnn_emu._checks.locations import Symbolizer
from aclnn_emu._checks.places import telling_frame
from aclnn_emu._checks.records import (
    FORMAT_VERSION,
    LISTENERS,
    Record,
    Step,
    identity_of,
    location_of,
    without_numbers,
)
from aclnn_emu._checks.rendering import render, stderr_has_colour, summary, write_to_stderr
from aclnn_emu._checks.report_file import ReportFile, encode

if TYPE_CHECKING:
    from aclnn_emu._checks.suppression_use import SuppressionUse


class HeldBack(NamedTuple):
    """Reports that are ready to be written, but may yet prove wrong."""

    text: bytes
    report_path: bytes
    report_lines: bytes
    records: list[Record]


class _Shown:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.line = b""
        self.offset: int | None = None


class Reporter:
    """The one way from a finding to the user.

    `records` has each shown finding once, in order; a repeat at the same lines raises its count.
    A finding that is disabled, suppressed or a consequence of a failure never gets there.
    """

    def __init__(
        self,
        settings: Settings,
        on_reported: Callable[[Record], None],
        use: "SuppressionUse | None" = None,
    ) -> None:
        self._settings = settings
        self._on_reported = on_reported
        self._suppressions = []
        if settings.suppress:
            from aclnn_emu._checks.suppressions import load_suppressions

            self._suppressions = load_suppressions(settings.suppress)
        self._use = use if use and use.path == settings.suppress else None
        self._file = ReportFile(settings.report) if settings.report else None
        self._symbolizer = Symbolizer()
        self._by_stacks: dict[object, _Shown | list[int]] = {}  # or the suppressions that match
        self._last: tuple[object, _Shown | list[int]] = None, []
        self._by_lines: dict[object, _Shown] = {}  # an unrolled loop has many stacks
        self._size_and_rank: tuple[int, int] | None = None
        self.records: list[Record] = []
        self.is_consequence: Callable[[Finding], bool] = lambda finding: False

    def report(self, finding: Finding) -> None:
        shown = self._admit(finding)
        if shown is None:
            return
        is_new = shown.record["count"] == finding.repeats
        # The file comes first, since writing to a closed pipe may end the program.
        if self._file:
            self._store(self._file, shown, is_new)
        for listener in LISTENERS:
            listener(shown.record, self._settings.fail_on)
        if is_new:
            self._on_reported(shown.record)
            write_to_stderr(render(shown.record, stderr_has_colour()))

    def note_rank(self, key: str, rank: int, size: int) -> None:
        """A process goes by its rank in the first of its largest communicators."""
        if not self._size_and_rank or size > self._size_and_rank[0]:
            self._size_and_rank = size, rank

    def wants(self, finding: Finding) -> bool:
        return self._applies(finding) and not self._matching(self._record(finding))

    def _applies(self, finding: Finding) -> bool:
        return finding.rule.id in self._settings.checks and not self.is_consequence(finding)

    def located(self, findings: Iterable[Finding]) -> list[Finding]:
        """The enabled ones, looked up together: debug information is slow to read."""
        enabled = [finding for finding in findings if finding.rule.id in self._settings.checks]
        self._symbolizer.frames(party.origin.stack for each in enabled for party in each.history)
        return enabled

    def summarize(self) -> None:
        write_to_stderr(summary(self.records))

    def hold_back(self, findings: Iterable[Finding]) -> HeldBack:
        known = len(self.records)
        for finding in self.located(findings):
            self._admit(finding)
        records = self.records[known:]
        text = "".join(render(record, stderr_has_colour()) for record in records)
        return HeldBack(
            os.fsencode(text and text + summary(self.records)),
            os.fsencode(self._file.path if self._file else ""),
            b"".join(map(encode, records)),
            records,
        )

    def _admit(self, finding: Finding) -> _Shown | None:
        """Counts it, unless it is unwanted. A repeat differs at most in its numbers."""
        if not self._applies(finding):
            return None
        kind = (finding.rule.id, finding.status, without_numbers(finding.message))
        key = (kind, *[party.origin.stack for party in finding.history])
        last_key, shown = self._last
        if key != last_key:  # hashing a Python program's stacks would hash all their code
            if key not in self._by_stacks:
                self._by_stacks[key] = self._first_seen(finding)
            _, shown = self._last = key, self._by_stacks[key]
        if isinstance(shown, _Shown):
            shown.record["count"] += finding.repeats
            return shown
        if self._use:
            self._use.add(shown, finding.repeats)
        return None

    def _first_seen(self, finding: Finding) -> _Shown | list[int]:
        record = self._record(finding)
        if matching := self._matching(record):
            return matching
        key = identity_of(record)
        if key not in self._by_lines:
            self._by_lines[key] = _Shown(record)
            self.records.append(record)
        return self._by_lines[key]

    def _matching(self, record: Record) -> list[int]:
        return [at for at, each in enumerate(self._suppressions) if each.matches(record)]

    def _record(self, finding: Finding) -> Record:
        stacks = self._symbolizer.frames(party.origin.stack for party in finding.history)
        history = [
            Step(role=party.role, api=party.origin.api, note=party.note, frames=frames)
            for party, frames in zip(finding.history, stacks, strict=True)
        ]
        frame = telling_frame(finding.rule.id, history)
        record = Record(
            version=FORMAT_VERSION,
            rule=finding.rule.id,
            severity=str(finding.rule.severity),
            message=finding.message,
            location=location_of(frame) if frame else "",
            detail=finding.detail if self._settings.traceback or finding.rule != INTERNAL else "",
            fix=pytorch.fix_for(finding) or finding.fix or finding.rule.fix,
            status=int(finding.status),
            pid=os.getpid(),
            history=history,
            count=0,
        )
        if named := {int(step["role"][5:]) for step in history if step["role"].startswith("rank ")}:
            record["ranks"] = sorted(named)
        elif self._size_and_rank:
            record["ranks"] = [self._size_and_rank[1]]
        return record

    def _store(self, file: ReportFile, shown: _Shown, is_new: bool) -> None:
        try:
            if is_new:
                shown.line = encode(shown.record)
                shown.offset = file.append(shown.line)
            elif shown.offset is not None:
                file.update_count(shown.offset, shown.line, shown.record["count"])
        except OSError as error:
            shown.offset = None
            write_to_stderr(f"aclnn-emu: error: cannot write to {file.path}: {error.strerror}\n")
