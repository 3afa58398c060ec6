"""Finds the operator that first makes an infinity or a NaN. It runs only with --watch-numerics."""

import itertools
from collections.abc import Sequence

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.findings import Finding, Party
from aclnn_emu._checks.checker import Checker
from aclnn_emu._nn.finite import has_finite_inputs, numbers
from aclnn_emu._nn.launch import Launch
from aclnn_emu._nn.plans import Operand
from aclnn_emu._runtime.blocks import READ, WRITE, Access
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import Task
from aclnn_emu._runtime.timeline import Timeline

_SHOWN_INPUTS = 8


def _range_of(operand: Operand, values: Array) -> str:
    is_complex = values.dtype.kind == "c"
    sizes = np.abs(values) if is_complex else values
    span = f"{'magnitudes ' * is_complex}from {sizes.min():.6g} to {sizes.max():.6g}"
    return f"{operand.name} is {operand.layout}, {span}"


class NumericsChecker(Checker):
    """An operator with an input that is not finite only hands it on, so it is never reported."""

    rules = (rules.NON_FINITE,)

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        # Of each running launch whose inputs are all finite: their ranges, and by output the
        # elements that were not finite before.
        self._running: dict[Task, tuple[list[str], dict[str, Array]]] = {}

    def on_accessing(self, task: Task, accesses: Sequence[Access]) -> None:
        with np.errstate(all="ignore"):
            if isinstance(task, Launch) and has_finite_inputs(task):
                shown = itertools.islice(numbers(task, READ), _SHOWN_INPUTS)
                stale = {each.name: ~np.isfinite(old) for each, old in numbers(task, WRITE)}
                self._running[task] = [_range_of(*each) for each in shown], stale

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        if task not in self._running or not isinstance(task, Launch):
            return
        inputs, stale = self._running.pop(task)
        # A launch that failed, or wrote only a part, leaves what the output held before.
        whole = {each.name for each in accesses if each in task.accesses and task.has_finished}
        with np.errstate(all="ignore"):
            for operand, values in numbers(task, WRITE):
                is_new = ~np.isfinite(values)
                if operand.name not in whole or operand.name in task.shapes:
                    is_new &= ~stale[operand.name]
                if is_new.any():
                    self._report(task, operand, values, is_new, inputs)
                    break

    def _report(
        self, launch: Launch, operand: Operand, values: Array, is_new: Array, inputs: list[str]
    ) -> None:
        first = [int(at) for at in np.unravel_index(is_new.argmax(), values.shape)]
        element = f"{operand.name}{first or ''} is {values[tuple(first)]}"
        count = f"{np.count_nonzero(is_new)} of the elements of {operand.layout} are not finite"
        message = (
            f"{launch.origin.api} makes a number that is not finite from finite inputs: {element}"
        )
        history = [Party("called", launch.origin)]
        self.machine.report(
            Finding(rules.NON_FINITE, message, history, "; ".join([count, *inputs]))
        )
