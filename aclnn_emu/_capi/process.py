"""The life of the emulator in this process: its current machine, and how the run ends."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

from aclnn_emu._base.findings import Finding, Origin
from aclnn_emu._base.settings import (
    CALL_LOG_VARIABLE,
    SUPPRESSION_LOG_VARIABLE,
    VERDICT_VARIABLE,
    Settings,
)
from aclnn_emu._capi.chunk_switch import ChunkSwitch
from aclnn_emu._capi.faults import FaultInjector
from aclnn_emu._checks.checkers import attach_checkers
from aclnn_emu._checks.consequences import Consequences
from aclnn_emu._checks.exit_status import ExitStatus
from aclnn_emu._checks.lifetimes import leaks
from aclnn_emu._checks.rendering import write_to_stderr
from aclnn_emu._checks.reporter import Reporter
from aclnn_emu._runtime.machine import Machine

if TYPE_CHECKING:
    from aclnn_emu._checks.suppression_use import SuppressionUse


class CheckedRun:
    """One machine's run: what is attached to the machine, and the steps that end the run."""

    def __init__(
        self, machine: Machine, variables: Mapping[str, str], use: "SuppressionUse | None"
    ) -> None:
        self._machine = machine
        self._suppression_use = use
        self._inherited: set[Origin] = set()  # the calls that made what a parent process owns
        self.call_counts: Counter[str] | None = None  # once the C test interface is in use
        self.exit_status = ExitStatus(machine.settings.fail_on, variables.get(VERDICT_VARIABLE))
        self.reporter = Reporter(machine.settings, self.exit_status.on_reported, use)
        machine.parts[Reporter], machine.observers.show = self.reporter, self.reporter.report
        machine.observers.joined.append(self.reporter.note_rank)
        consequences = Consequences(machine)
        consequences.attach()
        self.reporter.is_consequence = consequences.includes
        attach_checkers(machine)
        ChunkSwitch(machine).attach()
        self.faults = FaultInjector(machine)
        if path := variables.get(CALL_LOG_VARIABLE):
            from aclnn_emu._capi.call_log import CallLog

            CallLog(machine, path).attach()
        if machine.settings.trace or machine.settings.verbose:
            from aclnn_emu._trace.attaching import attach

            attach(machine, self.reporter)

    def settle(self) -> None:
        self._machine.settle()

    def pass_to_child(self) -> None:
        """After a fork: the parent answers for its own findings and descriptors."""
        self.reporter.records.clear()
        self._inherited = {item.created_by for item in self._machine.handles.live.values()}

    def report_unfired(self) -> None:
        for finding in self.faults.take_unfired():
            self.reporter.report(finding)

    def report_leaks(self) -> None:
        for finding in self.reporter.located(self._leaks()):
            self.reporter.report(finding)
        self.report_unfired()
        self.exit_status.on_machine_ended(self.reporter.records)

    def close(self) -> None:
        """Ends the run, though not the process."""
        self.report_leaks()
        self.reporter.summarize()

    def finish(self) -> None:
        """Ends the process's last run."""
        self.report_leaks()
        self._show_suppression_use()
        self.reporter.summarize()

    def finish_later(self) -> tuple[bytes, bytes, bytes, bool]:
        """Like `finish`, but hands the leak reports over, as the arguments of `shim.close`."""
        if self.exit_status.allows_claims:  # the claims are weighed now, so nothing can wait
            self.finish()
            return b"", b"", b"", False
        found = self._leaks()
        self.report_unfired()
        held = self.reporter.hold_back(found)
        self._show_suppression_use()
        if not held.text:  # else that ends with the summary
            self.reporter.summarize()
        return held.text, held.report_path, held.report_lines, self.exit_status.fails(held.records)

    def _show_suppression_use(self) -> None:
        if self._suppression_use:
            self._suppression_use.finish()

    def _leaks(self) -> list[Finding]:
        self.settle()
        found = [
            one for one in leaks(self._machine) if one.history[0].origin not in self._inherited
        ]
        for finding in found:
            self._machine.observers.announce_finding(finding)
        return found


class Process:
    """What outlives a machine: the loaded root, and whose interpreter this is.

    It has one machine and that machine's run at a time. All emulated state is on the machine.
    """

    machine: Machine
    run: CheckedRun

    def __init__(self) -> None:
        self.root = ""  # of the toolkit whose library was loaded
        self.is_hosted = False  # the interpreter is the program's
        self.is_started = False
        self.reset_text = ""  # the findings that the last aclnn_emu_reset counted
        self.lent_text: object = None  # what the C test interface last pointed to
        self._suppression_use: SuppressionUse | None = None  # of the process's own file
        self._has_noted_product = False

    def new_machine(self, variables: Mapping[str, str]) -> Machine:
        """Replaces the machine, unless the settings are bad. No other thread may be in a call."""
        machine = Machine(variables)
        path = Settings.suppress.parse(os.environ.get(Settings.suppress.variable, ""), "")
        if path and path == machine.settings.suppress and not self._suppression_use:
            from aclnn_emu._checks.suppression_use import SuppressionUse

            self._suppression_use = SuppressionUse(path, os.environ.get(SUPPRESSION_LOG_VARIABLE))
        run = CheckedRun(machine, variables, self._suppression_use)
        if machine.product.note and not self._has_noted_product:
            self._has_noted_product = True
            write_to_stderr(machine.product.note)
        if self.is_started:
            with self.machine.lock:
                self.machine.close()
        self.machine, self.run, self.is_started = machine, run, True
        return machine


process = Process()
