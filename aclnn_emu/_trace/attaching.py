"""Gives a new machine the listeners that its settings ask for."""

from aclnn_emu._checks.reporter import Reporter
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._trace.narration import Narrator
from aclnn_emu._trace.recorder import TraceRecorder
from aclnn_emu._trace.story import Listener
from aclnn_emu._trace.tracer import Tracer


def attach(machine: Machine, reporter: Reporter) -> None:
    settings = machine.settings
    listeners: list[Listener] = [Tracer(settings.trace, settings)] if settings.trace else []
    if settings.verbose:
        listeners.append(Narrator())
    TraceRecorder(machine, reporter, listeners).attach()
