"""Judges the page faults that the shim catches: host code on device or watched memory."""

import enum
import sys

from aclnn_emu._base import rules, shim
from aclnn_emu._base.findings import Finding, Origin, Party, internal_failure
from aclnn_emu._base.status import Status
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.locations import with_python_frames
from aclnn_emu._checks.ordering import HOST_CODE
from aclnn_emu._checks.pinned import PinnedChecker
from aclnn_emu._checks.pinned_ends import PinnedEndChecker
from aclnn_emu._checks.reporter import Reporter
from aclnn_emu._runtime.blocks import Block
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.pages import READ_WRITE

# free() and delete[] read a header just before the pointer that they are given.
_HEADER_BYTES = 32


class Verdict(enum.IntEnum):
    NOT_OURS = 0
    RETRY = 1
    END_PROCESS = 2
    WAIT = 3  # ours, and the verdict follows, however long that takes


class PageFaultChecker(Checker):
    rules = (rules.HOST_ACCESS, rules.MISSING_SYNC, rules.USE_AFTER_FREE, rules.OUT_OF_BOUNDS)
    # Signal handlers belong to the process, so one thread serves whichever machine allocated last.
    _current: "PageFaultChecker | None" = None

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._pinned: PinnedChecker | None = machine.parts.get(PinnedChecker)
        self._ends: PinnedEndChecker | None = machine.parts.get(PinnedEndChecker)
        self._reporter: Reporter = machine.parts[Reporter]
        self._retried: dict[int, object] = {}  # by thread, its last fault that no guard explained

    def on_allocated(self, block: Block) -> None:
        if PageFaultChecker._current is None:
            shim.start_thread(PageFaultChecker._serve)
        PageFaultChecker._current = self
        shim.claim_faults()

    @staticmethod
    def _serve() -> None:
        while True:
            address, stack, thread = shim.next_fault()
            shim.pause_collector(True)  # the thread that waits for the verdict may hold any lock
            origin = Origin(HOST_CODE, with_python_frames(stack, sys._current_frames().get(thread)))
            judge, verdict = PageFaultChecker._current, Verdict.NOT_OURS
            assert judge
            try:
                verdict = judge._judge(origin, address, thread)
            except Exception as error:
                failure = internal_failure(error, Status.RT_INTERNAL_ERROR)
                judge.machine.report_failure(origin, failure)
            finally:
                shim.answer_fault(verdict)
                shim.pause_collector(False)

    def _judge(self, origin: Origin, address: int, thread: int) -> Verdict:
        machine, memory = self.machine, self.machine.memory
        if self._is_in_block(address):
            shim.answer_fault(Verdict.WAIT)  # another thread's operator may hold the lock for long
        with machine.lock:
            ahead = memory.addresses.find(address + _HEADER_BYTES)
            if ahead and ahead.address > address:
                return self._on_device(origin, ahead, address)
            block = memory.find(address)
            if address in memory.addresses:
                return self._on_device(origin, block, address)
            return self._on_host(origin, block, address, thread) if block else Verdict.NOT_OURS

    def _is_in_block(self, address: int) -> bool:
        """Asked without the lock, so another thread may be changing the tables."""
        try:
            return self.machine.memory.find(address) is not None
        except LookupError:
            return False

    def _on_device(self, origin: Origin, block: Block | None, address: int) -> Verdict:
        place = f"byte {address - block.address} of {block}" if block else "a device address"
        message = f"host code dereferences {place}, which only the device can reach"
        history = [Party("touched", origin), *(block.history() if block else ())]
        is_header = block and address < block.address
        fix = "release device memory with aclrtFree, not with free or delete" if is_header else ""
        detail = "the program cannot go on, and ends here"
        finding = Finding(rules.HOST_ACCESS, message, history, detail, fix)
        if not self._reporter.wants(finding):
            return Verdict.NOT_OURS  # then it is the crash that hardware gives
        self.machine.report(finding)
        self._reporter.summarize()
        return Verdict.END_PROCESS

    def _on_host(self, origin: Origin, block: Block, address: int, thread: int) -> Verdict:
        offset, pinned = address - block.address, self._pinned
        if block.freed_by:
            message = f"host code touches byte {offset} of {block} after {block.freed_by.api}"
            history = [Party("touched", origin), *block.history()]
            self.machine.report(Finding(rules.USE_AFTER_FREE, message, history))
            shim.protect_pages(block.address, block.padded_size, READ_WRITE)
        elif any(
            each and each.explains_fault(origin, block, address) for each in (pinned, self._ends)
        ):
            return Verdict.RETRY
        # Our protection may have gone since the fault. If the same one comes again, it is not ours.
        fault = (block, offset, pinned and pinned.protections)
        if self._retried.pop(thread, None) == fault:
            return Verdict.NOT_OURS
        self._retried[thread] = fault
        return Verdict.RETRY
