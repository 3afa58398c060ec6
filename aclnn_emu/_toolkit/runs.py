"""Runs a program once, with a time limit, and collects what it did."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from aclnn_emu._base.problems import ToolkitError
from aclnn_emu._base.settings import (
    CALL_LOG_VARIABLE,
    SUPPRESSION_LOG_VARIABLE,
    VERDICT_VARIABLE,
    Settings,
)
from aclnn_emu._checks.records import Record
from aclnn_emu._checks.report_file import ReportFile, encode

MAX_OUTPUT = 64 << 20
_POLL_SECONDS = 0.05


class LoggedCall(NamedTuple):
    function: str
    status: int
    kind: str  # "launch", "fallible" or "other"
    process: str
    place: str  # equal for calls from one stack


class Outcome(NamedTuple):
    status: int  # the program's own; negative for a signal
    has_timed_out: bool
    stdout: str
    stderr: str
    records: list[Record]
    calls: list[LoggedCall]


def cannot_start(command: Sequence[str], error: OSError) -> ToolkitError:
    fix = "name an executable built for this machine, or source files that end in .c or .cpp"
    return ToolkitError(f"cannot start {error.filename or command[0]}: {error.strerror}", fix)


def run_once(
    command: Sequence[str],
    variables: Mapping[str, str],
    timeout: float | None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    folder: Path | None = None,
    stop: threading.Event | None = None,
) -> Outcome:
    """Output goes to files, since a child that outlives the program would hold a pipe open.

    Another thread may set `stop`, which ends the program as a timeout does.
    """
    with tempfile.TemporaryDirectory() as scratch:
        out, err, report, log = (Path(scratch, name) for name in ("out", "err", "report", "log"))
        ours = {
            Settings.report.variable: str(report),
            Settings.fail_on.variable: "never",
            CALL_LOG_VARIABLE: str(log),
            VERDICT_VARIABLE: "",
        }
        with out.open("wb") as stdout, err.open("wb") as stderr:
            try:
                child = subprocess.Popen(
                    command,
                    env={SUPPRESSION_LOG_VARIABLE: os.devnull, **variables, **ours},
                    cwd=folder,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                raise cannot_start(command, error) from None
        has_timed_out = _wait(child, timeout, stop or threading.Event())
        calls = [LoggedCall(n, int(s), *rest) for n, s, *rest in map(str.split, _lines(log))]
        records = [json.loads(line) for line in _lines(report)]
        return Outcome(child.returncode, has_timed_out, _text(out), _text(err), records, calls)


def _wait(child: "subprocess.Popen[bytes]", timeout: float | None, stop: threading.Event) -> bool:
    started = time.monotonic()
    try:
        while not stop.is_set() and (timeout is None or time.monotonic() - started < timeout):
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
                return False
        return True
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def _lines(path: Path) -> list[str]:
    """Without a last one that was cut short."""
    return path.read_text("ascii").split("\n")[:-1] if path.exists() else []


def _text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(MAX_OUTPUT).decode(errors="replace")


def append_to_report(path: str | None, records: Sequence[Record]) -> None:
    """A run reports to a file of its own; this passes records on to the user's."""
    if path:
        ReportFile(path).append(b"".join(map(encode, records)))


def signal_name(status: int) -> str:
    return f"signal {-status} ({signal.strsignal(-status)})"
