"""Finds calls outside aclInit and aclFinalize, and what is still alive at the end."""

from collections import defaultdict
from collections.abc import Iterator

from aclnn_emu._base import pytorch, rules
from aclnn_emu._base.findings import Finding, Party
from aclnn_emu._base.handles import Handled
from aclnn_emu._checks.checker import Checker
from aclnn_emu._runtime.blocks import Block, BlockKind
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine


class CallOrderChecker(Checker):
    rules = (rules.RESOURCE_ORDER,)
    _has_warned = False

    def on_needing_init(self, call: Call) -> None:
        machine = self.machine
        if machine.init_count:
            return
        history = [Party("called", call)]
        if machine.finalized_by:
            history.append(Party("finalised", machine.finalized_by))
            message = f"{call.api} is called after {machine.finalized_by.api}"
            detail = ""
            if subject := self._subject(call):
                detail = f"it is given {subject}"
                history += subject.history()[-1:]
            machine.report(Finding(rules.RESOURCE_ORDER, message, history, detail))
        elif not (self._has_warned or machine.has_aclnn_init):
            self._has_warned = True
            message, fix = f"{call.api} is called before aclInit", "call aclInit first"
            machine.report(Finding(rules.RESOURCE_ORDER, message, history, fix=fix))

    def _subject(self, call: Call) -> Block | Handled | None:
        """What the first argument names, as a function that releases something takes it there."""
        machine, memory = self.machine, self.machine.memory
        first = next((each for each in call.arguments[:1] if isinstance(each, int)), 0)
        block = memory.live.get(first) or memory.orphans.get(first)
        return block or machine.handles.live.get(first) or machine.orphans.get(first)


def leaks(machine: Machine) -> Iterator[Finding]:
    """One finding for each place that made something. A device reset excuses nothing.

    torch_npu keeps its pools, streams and events to the end, and its user cannot release them.
    """
    memory = machine.memory
    blocks: defaultdict[object, list[Block]] = defaultdict(list)
    for block in (*memory.orphans.values(), *memory.live.values()):
        if block.kind is not BlockKind.MAPPED_HOST and not pytorch.is_caller(block.allocated_by):
            blocks[block.allocated_by.api, block.allocated_by.stack].append(block)
    for first, *others in blocks.values():
        total = first.size + sum(block.size for block in others)
        more = f", nor {len(others)} more from the same place ({total} bytes in all)"
        message = f"{first} is never freed{more if others else ''}"
        history = [Party("allocated", first.allocated_by)]
        yield Finding(rules.MEMORY_LEAK, message, history, repeats=1 + len(others))
    handles: defaultdict[object, list[Handled]] = defaultdict(list)
    for item in (*machine.orphans.values(), *machine.handles.live.values()):
        if item.must_be_destroyed and not pytorch.is_caller(item.created_by):
            handles[item.kind, item.created_by.stack].append(item)
    for item, *rest in handles.values():
        more = f", nor {len(rest)} more from the same place" if rest else ""
        message = f"{item} (an {item.c_type}) is never destroyed{more}"
        history = [Party("created", item.created_by)]
        yield Finding(rules.HANDLE_LEAK, message, history, repeats=1 + len(rest))
