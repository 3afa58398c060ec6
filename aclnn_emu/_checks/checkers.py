"""Attaches the enabled checkers to a machine."""

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.rules import Rule
from aclnn_emu._checks.host_faults import FaultJudge
from aclnn_emu._checks.lifetimes import CallOrderChecker
from aclnn_emu._checks.operands import OperandChecker
from aclnn_emu._checks.ordering import OrderingChecker
from aclnn_emu._checks.pinned import PinnedWatch
from aclnn_emu._checks.reporter import Reporter
from aclnn_emu._checks.uninitialized import UninitializedChecker
from aclnn_emu._runtime.machine import Machine


class Checkers:
    def __init__(self, machine: Machine, reporter: Reporter) -> None:
        def wanted(*candidates: Rule) -> bool:
            return any(rule.id in machine.settings.checks for rule in candidates)

        self._machine = machine
        self._pinned = None
        if wanted(rules.MISSING_SYNC, rules.RACE, rules.USE_AFTER_FREE):
            ordering = OrderingChecker(machine)
            if wanted(rules.MISSING_SYNC):
                self._pinned = PinnedWatch(machine, ordering)
        if wanted(rules.UNINITIALIZED):
            UninitializedChecker(machine)
        if wanted(rules.OVERLAP, rules.PEER_ACCESS):
            OperandChecker(machine)
        if wanted(rules.RESOURCE_ORDER):
            CallOrderChecker(machine)
        if wanted(rules.HOST_ACCESS, rules.MISSING_SYNC, rules.USE_AFTER_FREE):
            FaultJudge(machine, self._pinned, reporter)

    def settle(self) -> None:
        """Runs what is still queued, so that its mistakes show under every schedule."""
        self._machine.scheduler.settle()
        if self._pinned:
            self._pinned.finish(Origin("exit", ()))
