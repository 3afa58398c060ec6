"""Finds operands that are in the wrong place: on top of each other, or on another device."""

from collections.abc import Sequence

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Finding, Origin, Party
from aclnn_emu._base.footprint import common_bytes
from aclnn_emu._checks.checker import Checker
from aclnn_emu._runtime.blocks import Access
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.timeline import Timeline


class OverlapChecker(Checker):
    rules = (rules.OVERLAP,)

    def on_overlapping(self, origin: Origin, other: Access, written: Access) -> None:
        if shared := common_bytes(other.start, other.pattern, written.start, written.pattern):
            message = f"{origin.api}: {written.name} overlaps {other.name}, and may overwrite it"
            detail = f"both use bytes {shared[0]}..{shared[1]} of {written.block}"
            history = [Party("called", origin), *written.block.history()]
            self.machine.report(Finding(rules.OVERLAP, message, history, detail))


class PeerAccessChecker(Checker):
    rules = (rules.PEER_ACCESS,)

    def attach(self) -> None:
        if len(self.machine.devices) > 1:
            super().attach()

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        """A stream works from its own device, and a synchronous copy from that of its source."""
        origin, user = task.origin, timeline.device if isinstance(timeline, TaskQueue) else None
        for access in accesses:
            owner = access.block.device
            user = user or owner
            if owner and user and not user.reaches(owner):
                message = f"{origin.api} works on {user}, but {access.name} is on {owner}"
                history = [Party("called", origin), *access.block.history()]
                self.machine.report(Finding(rules.PEER_ACCESS, message, history, str(access)))
                return
