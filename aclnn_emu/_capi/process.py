"""The life of the emulator in this process: its current machine, and how the run ends."""

from collections.abc import Mapping

from aclnn_emu._checks.checkers import Checkers
from aclnn_emu._runtime.machine import Machine


class Process:
    machine: Machine
    checkers: Checkers

    def __init__(self) -> None:
        self.root = ""  # of the toolkit whose library was loaded
        self.is_hosted = False  # the interpreter is the program's
        self.is_started = False

    def new_machine(self, variables: Mapping[str, str]) -> Machine:
        """Replaces the machine, unless the settings are bad. No other thread may be in a call."""
        machine = Machine(variables)
        checkers = Checkers(machine, variables)
        if self.is_started:
            with self.machine.lock:
                self.machine.close()
        self.machine, self.checkers, self.is_started = machine, checkers, True
        return machine


process = Process()
