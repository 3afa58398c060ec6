"""The life of the emulator in this process: its current machine, and how the run ends."""

from collections.abc import Mapping

from aclnn_emu._base.settings import CALL_LOG_VARIABLE
from aclnn_emu._capi.faults import FaultInjector
from aclnn_emu._capi.verdict import DeferredVerdict
from aclnn_emu._checks.checkers import Checkers
from aclnn_emu._checks.reporter import Epilogue
from aclnn_emu._runtime.machine import Machine


class Supervision(Checkers):
    """The checkers, and what else has a word to say when a machine's run ends."""

    def __init__(self, machine: Machine, variables: Mapping[str, str]) -> None:
        super().__init__(machine, variables)
        self.faults = FaultInjector(machine)
        self.verdict: DeferredVerdict | None = None  # once the C test interface is in use
        if path := variables.get(CALL_LOG_VARIABLE):
            from aclnn_emu._capi.call_log import CallLog

            machine.observers.returned.append(CallLog(path).on_returned)
        self._chronicle = None
        if machine.settings.trace or machine.settings.verbose:
            from aclnn_emu._trace.attaching import attach

            self._chronicle = attach(machine, self.reporter)

    def report_leaks(self) -> None:
        self.settle()
        if self._chronicle:
            self._chronicle.finish()
        super().report_leaks()
        self._conclude()

    def finish_later(self) -> Epilogue:
        if self.verdict:  # it must see the leaks, so they cannot wait
            self.finish()
            return self.reporter.epilogue(())
        self.settle()
        if self._chronicle:
            self._chronicle.finish()
        self._conclude()
        return super().finish_later()

    def report_unfired(self) -> None:
        for finding in self.faults.take_unfired():
            self.reporter.report(finding)

    def _conclude(self) -> None:
        self.report_unfired()
        if self.verdict:
            self.verdict.pronounce(self.reporter.records)


class Process:
    machine: Machine
    checkers: Supervision

    def __init__(self) -> None:
        self.root = ""  # of the toolkit whose library was loaded
        self.is_hosted = False  # the interpreter is the program's
        self.is_started = False

    def new_machine(self, variables: Mapping[str, str]) -> Machine:
        """Replaces the machine, unless the settings are bad. No other thread may be in a call."""
        machine = Machine(variables)
        checkers = Supervision(machine, variables)
        if self.is_started:
            with self.machine.lock:
                self.machine.close()
        self.machine, self.checkers, self.is_started = machine, checkers, True
        return machine


process = Process()
