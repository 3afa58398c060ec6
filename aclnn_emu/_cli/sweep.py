"""Fails each fallible call of a program in turn, and lists the error paths that go wrong."""

import contextlib
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Container, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.faults import DEVICE, Fault, is_injected
from aclnn_emu._base.settings import SettingError, Settings
from aclnn_emu._checks.exit_status import ExitStatus
from aclnn_emu._checks.records import Record, Step, identity_of, location_of
from aclnn_emu._checks.rendering import short_path, table
from aclnn_emu._toolkit.runs import LoggedCall, Outcome, append_to_report, run_once, signal_name

# A loop's later rounds take the same error path as its first, and would make the cost quadratic.
MAX_FROM_ONE_PLACE = 16
_PATIENCE = 10  # times the first run's duration
_LEAST_SECONDS = 5
_LEAKS = (rules.MEMORY_LEAK.id, rules.HANDLE_LEAK.id)
_PROGRESS_SECONDS = 2
_MAX_JOBS = 1024


class Problem(NamedTuple):
    fault: Fault
    location: str
    verdict: str
    detail: str
    is_leak: bool = False  # of a block or a handle; other paths may have the same


def _say(text: str) -> None:
    print(f"aclnn-emu: {text}", file=sys.stderr, flush=True)


def plan_faults(
    calls: Sequence[LoggedCall], only: Container[str] | None = None
) -> tuple[list[Fault], int]:
    """Returns the faults to try, and how many more there would be without the limit."""
    counts: Counter[tuple[str, str]] = Counter()
    places: dict[Fault, tuple[str, str]] = {}
    for call in calls:
        for function in (call.function, DEVICE)[: 1 + (call.kind == "launch")]:
            counts[call.process, function] += 1
            if call.kind != "other" and not call.status and (only is None or function in only):
                places[Fault(function, counts[call.process, function])] = (function, call.place)
    by_place: defaultdict[object, list[Fault]] = defaultdict(list)
    for fault, place in places.items():
        by_place[place].append(fault)
    left_out = {fault for each in by_place.values() for fault in each[MAX_FROM_ONE_PLACE - 1 : -1]}
    return [fault for fault in places if fault not in left_out], len(left_out)


def _selected(calls: Sequence[LoggedCall], listed: str) -> list[str]:
    """The functions that the patterns name. One that names none is likely to be misspelt."""
    known = sorted({fault.function for fault in plan_faults(calls)[0]})
    chosen = []
    for pattern in re.findall(r"[^\s,\uff0c]+", listed) or [""]:
        named = [name for name in known if fnmatchcase(name.lower(), pattern.lower())]
        if not named:
            raise SettingError(
                f"--sweep-only names {pattern!r}, but no such call of the program can fail\n"
                f"  accepted: {', '.join(known)}"
            )
        chosen += named
    return chosen


def _identity(record: Record) -> object:
    steps: list[Step] = record["history"][:1]
    return record["rule"], *(location_of(frame) for step in steps for frame in step["frames"])


def _tally(records: Sequence[Record]) -> Counter[object]:
    counts: Counter[object] = Counter()
    for record in records:
        counts[_identity(record)] += record["count"]
    return counts


def _news(outcome: Outcome, baseline: Counter[object]) -> list[Record]:
    """The errors and warnings that the run without a fault does not have as well."""
    more = _tally(outcome.records) - baseline
    return [
        record
        for record in outcome.records
        if record["severity"] != "note"
        and record["rule"] != rules.FAULT_UNFIRED.id
        and _identity(record) in more
    ]


def _is_unseen(fault: Fault, outcome: Outcome, first: Outcome) -> bool:
    """Whether the fault never fired, or failed a task of which no call told the program."""
    if any(each["rule"] == rules.FAULT_UNFIRED.id for each in outcome.records):
        return not _notes(outcome)
    now, before = (
        Counter(call[:2] for call in run.calls if call.status) for run in (outcome, first)
    )
    return fault.function == DEVICE and not now - before


def _notes(outcome: Outcome) -> list[Record]:
    return [each for each in outcome.records if is_injected(each["rule"], each["message"])]


def _judge(
    fault: Fault, outcome: Outcome, news: list[Record], is_unseen: bool, limit: float
) -> Iterator[Problem]:
    notes = _notes(outcome)
    location = short_path(notes[0]["location"]) if notes else ""

    def problem(verdict: str, detail: str, is_leak: bool = False) -> Problem:
        return Problem(fault, location, verdict, detail, is_leak)

    def named(record: Record) -> str:
        return f"{record['rule']} at {short_path(record['location'])}"

    if outcome.has_timed_out:
        yield problem("hangs", f"still running after {limit:.0f} s")
    elif outcome.status < 0:
        yield problem("crashes", signal_name(outcome.status))
    elif "ERROR: AddressSanitizer" in outcome.stderr:
        yield problem("crashes", "AddressSanitizer reports an error")
    elif "ERROR: LeakSanitizer" in outcome.stderr:
        yield problem("leaks", "LeakSanitizer reports host memory")
    elif outcome.status == 0 and notes and not is_unseen:  # a suppressed note marks a recovery
        yield problem("ignores", "exits 0")
    for leak in dict.fromkeys(named(each) for each in news if each["rule"] in _LEAKS):
        yield problem("leaks", leak, is_leak=True)
    if found := [each for each in news if each["rule"] not in _LEAKS]:
        more = f", and {len(found) - 1} more" if found[1:] else ""
        yield problem("misuses", named(found[0]) + more)


def _print_table(problems: list[Problem]) -> None:
    """A leak has one row, that of the first path which has it."""
    paths = Counter(each.detail for each in problems if each.is_leak)
    rows = [("FAULT", "CALLED AT", "THE PROGRAM", "DETAIL")]
    for fault, location, verdict, detail, is_leak in problems:
        if is_leak and detail not in paths:
            continue
        if others := paths.pop(detail, 1) - 1:
            detail += f", also on {others} more path{'s' * (others > 1)}"
        rows.append((str(fault), location, verdict, detail))
    print(table(rows), end="", file=sys.stderr)
    print(f"  more: replace --fault-sweep with, say, --fault {problems[0].fault}", file=sys.stderr)


class _Progress:
    def __init__(self, total: int) -> None:
        self._total = total
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = -float(_PROGRESS_SECONDS)

    def show(self, number: int, fault: Fault) -> None:
        text = f"[{number}/{self._total}] failing {fault}"
        if self._is_terminal:
            print(f"\r\x1b[Kaclnn-emu: {text}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._shown_at >= _PROGRESS_SECONDS:
            self._shown_at = time.monotonic()
            _say(text)

    def close(self) -> None:
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr)


class _Program:
    def __init__(self, command: list[str], variables: dict[str, str], scratch: str) -> None:
        checks = variables.get(Settings.checks.variable) or "all"
        needed = f"{checks},{rules.CALL_FAILED.id},{rules.FAULT_UNFIRED.id}"
        self._command = command
        self._variables = variables | {Settings.checks.variable: needed}
        self._stop = threading.Event()
        # Only a file can give every run the same input, and each needs its own position in it.
        self._input = os.devnull
        if sys.stdin is not None and stat.S_ISREG(os.fstat(0).st_mode):
            self._input = os.path.join(scratch, "input")
            with open(0, "rb", closefd=False) as given, open(self._input, "wb") as copy:
                shutil.copyfileobj(given, copy)

    def run(self, fault: Fault | None, limit: float | None) -> Outcome:
        variables = self._variables | {Settings.fault.variable: str(fault or "")}
        with open(self._input, "rb") as stdin:
            return run_once(self._command, variables, limit, stdin, stop=self._stop)

    def run_each(
        self, faults: list[Fault], limit: float, jobs: int
    ) -> Generator[Outcome, None, None]:
        """In order, a few rounds at a time, which bounds the output that is held."""
        with ThreadPoolExecutor(jobs) as pool:
            try:
                size = 1 if jobs == 1 else 8 * jobs
                for batch in (faults[at : at + size] for at in range(0, len(faults), size)):
                    outcomes = list(pool.map(lambda fault: self.run(fault, limit), batch))
                    for fault, outcome in zip(batch, outcomes, strict=True):
                        is_in_doubt = outcome.has_timed_out and jobs > 1  # the others slowed it
                        yield self.run(fault, limit) if is_in_doubt else outcome
            finally:
                self._stop.set()
                pool.shutdown(cancel_futures=True)


def _jobs(text: str | None) -> int:
    if text is None:
        return 1
    if not re.fullmatch(r"[0-9]{1,4}", text) or not 1 <= int(text) <= _MAX_JOBS:
        raise SettingError(f"--sweep-jobs cannot be {text!r}\n  accepted: 1 to {_MAX_JOBS}")
    return int(text)


def sweep(
    command: list[str], variables: dict[str, str], only: str | None = None, jobs: str | None = None
) -> tuple[int, bool]:
    """Returns the status of the run without a fault, and whether anything is wrong."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwinding ends the runs in progress
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as scratch:
        return _sweep(_Program(command, variables, scratch), Settings(variables), only, _jobs(jobs))


def _sweep(program: _Program, settings: Settings, only: str | None, jobs: int) -> tuple[int, bool]:
    started = time.monotonic()
    first = program.run(None, None)
    limit = max(_LEAST_SECONDS, _PATIENCE * (time.monotonic() - started))
    print(first.stdout, end="", flush=True)
    print(first.stderr, end="", file=sys.stderr)
    append_to_report(settings.report, first.records)
    if first.status:
        _say("error: the program fails with no fault injected, so there is nothing to sweep")
        return first.status, True
    faults, left_out = plan_faults(first.calls)
    if not faults:
        _say("error: the program makes no call that can fail, so there is nothing to sweep")
        return 0, True
    if only is not None:
        faults, left_out = plan_faults(first.calls, _selected(first.calls, only))
    more = f"; {left_out} repeats from the same places are left out" if left_out else ""
    _say(f"fault sweep: {len(faults)} calls and launches can fail{more}")
    problems: list[Problem] = []
    unseen = 0
    stored: set[object] = set()
    baseline, progress = _tally(first.records), _Progress(len(faults))
    with contextlib.closing(program.run_each(faults, limit, jobs)) as outcomes:
        for position, fault in enumerate(faults, 1):
            progress.show(position, fault)
            outcome = next(outcomes)
            news, is_unseen = _news(outcome, baseline), _is_unseen(fault, outcome, first)
            problems += _judge(fault, outcome, news, is_unseen, limit)
            unseen += is_unseen
            fresh = [each for each in news if identity_of(each) not in stored]
            append_to_report(settings.report, fresh)
            stored.update(map(identity_of, fresh))
    progress.close()
    wrong = len({each.fault for each in problems})
    more = f"; {unseen} of the faults never reached the program" if unseen else ""
    _say(f"fault sweep: {wrong} of {len(faults)} error paths go wrong{more}")
    if problems:
        _print_table(problems)
    return 0, bool(problems) or ExitStatus(settings.fail_on, None).fails(first.records)
