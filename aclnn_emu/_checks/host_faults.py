"""Judges the page faults that the shim catches: host code on device or watched memory."""

import enum
import sys

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._checks.locations import python_frames
from aclnn_emu._checks.ordering import HOST_CODE
from aclnn_emu._checks.pinned import PinnedWatch
from aclnn_emu._runtime.blocks import READ_WRITE, Block
from aclnn_emu._runtime.machine import Machine


class Verdict(enum.IntEnum):
    NOT_OURS = 0
    RETRY = 1
    END_PROCESS = 2


class FaultJudge:
    _current: "FaultJudge | None" = None  # one thread serves whichever machine allocated last

    def __init__(self, machine: Machine, pinned: PinnedWatch | None) -> None:
        self._machine = machine
        self._pinned = pinned
        machine.observers.allocated.append(self.on_allocated)

    def on_allocated(self, block: Block) -> None:
        if FaultJudge._current is None:
            shim.start_thread(FaultJudge._serve)
        FaultJudge._current = self
        shim.claim_faults()

    @staticmethod
    def _serve() -> None:
        while True:
            address, stack, thread = shim.next_fault()
            origin = Origin(HOST_CODE, stack + python_frames(sys._current_frames().get(thread)))
            judge, verdict = FaultJudge._current, Verdict.NOT_OURS
            try:
                assert judge
                with judge._machine.lock:
                    verdict = judge._judge(origin, address)
            finally:
                shim.answer_fault(verdict)

    def _judge(self, origin: Origin, address: int) -> Verdict:
        machine = self._machine
        block = machine.memory.find(address)
        history = [Party("touched", origin), *(block.history() if block else ())]
        place = f"byte {address - block.address} of {block}" if block else "a device address"
        if address in machine.memory.addresses:
            if rules.HOST_ACCESS.id not in machine.settings.checks:
                return Verdict.NOT_OURS
            message = f"host code dereferences {place}, which only the device can reach"
            detail = "the program cannot go on, and ends here"
            machine.report(Finding(rules.HOST_ACCESS, message, history, detail))
            return Verdict.END_PROCESS
        if block and block.freed_by:
            message = f"host code touches {place} after {block.freed_by.api}"
            machine.report(Finding(rules.USE_AFTER_FREE, message, history))
            shim.protect_pages(block.address, block.padded_size, READ_WRITE)
        elif block and self._pinned:
            self._pinned.on_fault(origin, block, address - block.address)
        else:
            return Verdict.NOT_OURS
        return Verdict.RETRY
