"""The list of checkers."""

from aclnn_emu._base import rules
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.host_faults import PageFaultChecker
from aclnn_emu._checks.lifetimes import CallOrderChecker
from aclnn_emu._checks.operands import OverlapChecker, PeerAccessChecker
from aclnn_emu._checks.ordering import OrderingChecker
from aclnn_emu._checks.pinned import PinnedChecker
from aclnn_emu._checks.pinned_ends import PinnedEndChecker
from aclnn_emu._checks.uninitialized import UninitializedChecker
from aclnn_emu._runtime.machine import Machine

CHECKERS: tuple[type[Checker], ...] = (
    OrderingChecker,
    PinnedChecker,
    PinnedEndChecker,
    UninitializedChecker,
    OverlapChecker,
    PeerAccessChecker,
    CallOrderChecker,
    PageFaultChecker,
)


def attach_checkers(machine: Machine) -> None:
    for kind in CHECKERS:
        if any(rule.id in machine.settings.checks for rule in kind.rules):
            machine.part(kind).attach()
    if machine.settings.watch_numerics and rules.NON_FINITE.id in machine.settings.checks:
        from aclnn_emu._checks.numerics import NumericsChecker  # most runs start without it

        machine.part(NumericsChecker).attach()
