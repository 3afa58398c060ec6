"""Says what has become of a handle, a block or a task."""

from aclnn_emu._base.handles import Handled
from aclnn_emu._nn.executor import Executor
from aclnn_emu._runtime.blocks import Block
from aclnn_emu._runtime.capture import capture_of
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.streams import Stream
from aclnn_emu._trace.labels import block_label, contents
from aclnn_emu._trace.story import Change, TaskStory


def _kind(item: Handled) -> str:
    return "stream" if isinstance(item, Stream) else item.kind


def made(machine: Machine, item: Handled) -> Change:
    if isinstance(item, Executor):
        name, size = item.operator.name, item.workspace
        needs = f"a workspace of {size} bytes" if size else "no workspace"
        work = "has nothing to compute" if item.plan.run is None else "nothing is computed yet"
        text = f"{item} made for {name}: it needs {needs}, and {work}"
        return Change(item.kind, str(item), "made", text, name, size)
    note = contents(machine, item)
    text, device = (
        f"{item} made{note and ': '}{note}",
        item.device if isinstance(item, Stream) else "",
    )
    return Change(_kind(item), str(item), "made", text, note, device=str(device))


def destroyed(item: Handled) -> Change:
    assert item.destroyed_by
    role, _, note = item.destroyed_by
    return Change(_kind(item), str(item), role, f"{item} {role} {note}".rstrip())


def repeatable(executor: Executor) -> Change:
    text = f"{executor} is repeatable: phase 2 no longer consumes it"
    return Change(executor.kind, str(executor), "repeatable", text)


def allocated(block: Block) -> Change:
    label = block_label(block)
    text = f"{label} allocated: {block.size} bytes"
    device = str(block.device) if block.device and not block.is_host else ""
    return Change("block", label, "allocated", text, block.kind.value, block.size, device=device)


def freed(block: Block) -> Change:
    return Change("block", block_label(block), "freed", f"{block_label(block)} freed")


def mapping(block: Block, start: int, end: int, state: str) -> Change:
    label = block_label(block)
    return Change("mapping", label, state, f"bytes {start}..{end} of {label} {state}")


def recorded(stream: Stream) -> Change:
    capture = capture_of(stream)
    where = f"captured into {capture.model}" if capture else "stored for a model"
    return Change("capture", str(stream), "recorded", f"{where}, not queued on {stream}")


def queued(task: TaskStory) -> Change:
    text = f"{task} queued on {task.stream}"
    text += f", to wait for {task.awaits}" if task.awaits else ""
    return Change("task", f"task {task.number}", "queued", text, task=task)


def dropped(task: TaskStory) -> Change:
    text = f"{task} dropped from {task.stream}: it will never run"
    return Change("task", f"task {task.number}", "dropped", text, task=task)
