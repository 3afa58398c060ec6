"""Decides whether findings fail a run."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterable

from aclnn_emu._base import shim
from aclnn_emu._base.faults import is_injected
from aclnn_emu._base.rules import RULES, Severity
from aclnn_emu._checks.records import Record, tally

FAILED_BY_FINDINGS = 70


def is_failing(rule: str, message: str, level: Severity | None) -> bool:
    return level is not None and RULES[rule].severity >= level and not is_injected(rule, message)


class ExitStatus:
    """Turns the exit status 0 into 70. Any other status is the program's own, and stays.

    A finding fails the run if it is reported, which a disabled or suppressed one is not, and is at
    least as severe as --fail-on. The note about an injected fault never does. It takes effect:

    - at once, so that no way of ending the process can lose it;
    - when the machine's run ends, if `allows_claims` is set, unless a test has claimed it;
    - after the interpreter has gone, for a Python program's leaks. Finalisers may yet release them,
      so the shim is given the answer of `fails`, and drops it if another call comes.

    The shim changes this process's status. Under `aclnn-emu run` a marker file tells the launcher
    too, since the process may be one of the program's children, or leave by _exit.

    One finding bypasses this: host code that dereferences device memory cannot go on, so the shim
    ends the process there with 70.
    """

    def __init__(self, level: Severity | None, marker: str | None) -> None:
        self._level = level
        self._marker = marker
        self._claimed: Counter[str] = Counter()
        self.allows_claims = False

    def claim(self, rule: str, count: int) -> None:
        if self.allows_claims:
            self._claimed[rule] = count

    def unclaimed(self, records: Iterable[Record]) -> Counter[str]:
        return tally(records) - self._claimed

    def fails(self, records: Iterable[Record]) -> bool:
        severe = (one for one in records if is_failing(one["rule"], one["message"], self._level))
        return bool(self.unclaimed(severe))

    def on_reported(self, record: Record) -> None:
        self._tell(not self.allows_claims and self.fails([record]))

    def on_machine_ended(self, records: Iterable[Record]) -> None:
        if self.allows_claims and self.fails(records):
            self._tell(True)

    def _tell(self, fails: bool) -> None:
        shim.note_finding(fails)  # in any case, since a debugger may want to stop there
        if fails and self._marker:
            with contextlib.suppress(OSError):  # the launcher may have ended
                os.close(os.open(self._marker, os.O_WRONLY | os.O_CREAT, 0o600))

    @staticmethod
    def of_launcher(program_status: int, has_failed: bool) -> int:
        """A negative status is a signal, which becomes what a shell would show."""
        if program_status < 0:
            return 128 - program_status
        return program_status or FAILED_BY_FINDINGS * has_failed
