"""Fails each fallible call of a program in turn, and lists the error paths that go wrong."""

import os
import signal
import stat
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclnn_emu._base import rules
from aclnn_emu._base.faults import DEVICE, Fault
from aclnn_emu._base.settings import Settings
from aclnn_emu._checks.exit_status import ExitStatus
from aclnn_emu._checks.records import Record, Step, location_of
from aclnn_emu._toolkit.runs import LoggedCall, Outcome, append_to_report, run_once, signal_name

# A loop's later rounds take the same error path as its first, and would make the cost quadratic.
MAX_FROM_ONE_PLACE = 16
_PATIENCE = 10  # times the first run's duration
_LEAST_SECONDS = 5
_LEAKS = (rules.MEMORY_LEAK.id, rules.HANDLE_LEAK.id)
_PROGRESS_SECONDS = 2


class Problem(NamedTuple):
    fault: Fault
    location: str
    verdict: str
    detail: str


def _say(text: str) -> None:
    print(f"aclnn-emu: {text}", file=sys.stderr, flush=True)


def plan_faults(calls: Sequence[LoggedCall]) -> tuple[list[Fault], int]:
    """Returns the faults to try, and how many more there would be without the limit."""
    counts: Counter[tuple[str, str]] = Counter()
    places: dict[Fault, tuple[str, str]] = {}
    for call in calls:
        for function in (call.function, DEVICE)[: 1 + (call.kind == "launch")]:
            counts[call.process, function] += 1
            if call.kind != "other" and not call.status:
                places[Fault(function, counts[call.process, function])] = (function, call.place)
    by_place: defaultdict[object, list[Fault]] = defaultdict(list)
    for fault, place in places.items():
        by_place[place].append(fault)
    left_out = {fault for each in by_place.values() for fault in each[MAX_FROM_ONE_PLACE - 1 : -1]}
    return [fault for fault in places if fault not in left_out], len(left_out)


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


def _short(location: str) -> str:
    text = location.removeprefix(os.path.join(os.getcwd(), ""))
    return "".join(each if each.isprintable() else "?" for each in text)


def _judge(fault: Fault, outcome: Outcome, news: list[Record], limit: float) -> Iterator[Problem]:
    notes = [each for each in outcome.records if f"injected fault {fault}" in each["message"]]
    location = _short(notes[0]["location"]) if notes else ""

    def problem(verdict: str, detail: str) -> Problem:
        return Problem(fault, location, verdict, detail)

    if outcome.has_timed_out:
        yield problem("hangs", f"still running after {limit:.0f} s")
    elif outcome.status < 0:
        yield problem("crashes", signal_name(outcome.status))
    elif "ERROR: AddressSanitizer" in outcome.stderr:
        yield problem("crashes", "AddressSanitizer reports an error")
    elif "ERROR: LeakSanitizer" in outcome.stderr:
        yield problem("leaks", "LeakSanitizer reports host memory")
    elif outcome.status == 0 and notes:  # a suppressed note marks a deliberate recovery
        yield problem("ignores", "exits 0")
    for is_leak, verdict in ((True, "leaks"), (False, "misuses")):
        if found := [each for each in news if (each["rule"] in _LEAKS) == is_leak]:
            more = f", and {len(found) - 1} more" if found[1:] else ""
            yield problem(verdict, f"{found[0]['rule']} at {_short(found[0]['location'])}{more}")


def _print_table(problems: list[Problem]) -> None:
    rows = [("FAULT", "CALLED AT", "THE PROGRAM", "DETAIL")]
    rows += [(str(each.fault), each.location, each.verdict, each.detail) for each in problems]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip(), file=sys.stderr)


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
    def __init__(self, command: list[str], variables: dict[str, str]) -> None:
        checks = variables.get(Settings.checks.variable) or "all"
        needed = f"{checks},{rules.CALL_FAILED.id},{rules.FAULT_UNFIRED.id}"
        self._command = command
        self._variables = variables | {Settings.checks.variable: needed}
        # Only a file can give every run the same input.
        is_file = sys.stdin is not None and stat.S_ISREG(os.fstat(0).st_mode)
        self._input_start = os.lseek(0, 0, os.SEEK_CUR) if is_file else None

    def run(self, fault: Fault | None, limit: float | None) -> Outcome:
        if self._input_start is not None:
            os.lseek(0, self._input_start, os.SEEK_SET)
        stdin = subprocess.DEVNULL if self._input_start is None else 0
        variables = self._variables | {Settings.fault.variable: str(fault or "")}
        return run_once(self._command, variables, limit, stdin)


def sweep(command: list[str], variables: dict[str, str]) -> tuple[int, bool]:
    """Returns the status of the run without a fault, and whether anything is wrong."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # unwinding ends the run in progress
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    settings, program = Settings(variables), _Program(command, variables)
    started = time.monotonic()
    first = program.run(None, None)
    limit = max(_LEAST_SECONDS, _PATIENCE * (time.monotonic() - started))
    print(first.stdout, end="", flush=True)
    print(first.stderr, end="", file=sys.stderr)
    append_to_report(settings.report, first.records)
    faults, left_out = plan_faults(first.calls)
    if first.status:
        _say("error: the program fails with no fault injected, so there is nothing to sweep")
        return first.status, True
    if not faults:
        _say("error: the program makes no call that can fail, so there is nothing to sweep")
        return 0, True
    more = f"; {left_out} repeats from the same places are left out" if left_out else ""
    _say(f"fault sweep: {len(faults)} calls and launches can fail{more}")
    problems: list[Problem] = []
    unreached = 0
    baseline, progress = _tally(first.records), _Progress(len(faults))
    for position, fault in enumerate(faults, 1):
        progress.show(position, fault)
        outcome = program.run(fault, limit)
        news = _news(outcome, baseline)
        problems += _judge(fault, outcome, news, limit)
        unreached += any(each["rule"] == rules.FAULT_UNFIRED.id for each in outcome.records)
        append_to_report(settings.report, news)
    progress.close()
    wrong = len({each.fault for each in problems})
    more = f"; {unreached} faults never fired" if unreached else ""
    _say(f"fault sweep: {wrong} of {len(faults)} error paths go wrong{more}")
    if problems:
        _print_table(problems)
        print(
            f"  more: replace --fault-sweep with, say, --fault {problems[0].fault}", file=sys.stderr
        )
    return 0, bool(problems) or ExitStatus(settings.fail_on, None).fails(first.records)
