"""Words for the things that a program points to. No address appears, so runs compare cleanly."""

import numpy as np

from aclnn_emu._base.handles import Handled
from aclnn_emu._nn.descriptors import DescriptorList, Scalar, Tensor, ValueArray
from aclnn_emu._runtime.blocks import Block, BlockKind
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._trace.values import SHOWN, first_values, listed, number_text


def block_label(block: Block) -> str:
    return f"{'block' if block.kind is BlockKind.DEVICE else block.kind.value} #{block.number}"


def place_label(machine: Machine, address: int) -> str:
    if not address:
        return "NULL"
    block = machine.memory.find(address)
    if block is None:
        return "a stray device address" if address in machine.memory.addresses else "host memory"
    offset = address - block.address
    return f"{'freed ' if block.freed_by else ''}{block_label(block)}" + (
        f" at byte {offset}" if offset else ""
    )


def handle_label(machine: Machine, handle: int) -> str:
    """A descriptor is known by what it says, and anything else by its number."""
    item = machine.handles.find(handle) if handle else None
    if item is None:
        return "an unknown handle" if handle else "NULL"
    if item.destroyed_by:
        return f"{item} (already {item.destroyed_by.role})"
    return contents(machine, item) or str(item)


def contents(machine: Machine, item: Handled) -> str:
    if isinstance(item, Tensor):
        return _tensor(machine, item)
    if isinstance(item, Scalar):
        dtype, data = item.value
        return f"{dtype} {first_values(np.frombuffer(data, dtype.storage), dtype)[1:-1]}"
    if isinstance(item, DescriptorList):
        members = [_member(machine, item, handle) for handle in item.values[:SHOWN]]
        return listed(members, len(item.values))
    if isinstance(item, ValueArray):
        first = (np.float32(each) if type(each) is float else each for each in item.values[:SHOWN])
        return listed(map(number_text, first), len(item.values))
    return ""


def _member(machine: Machine, owner: DescriptorList, handle: int) -> str:
    item = machine.handles.live.get(handle)
    is_foreign = item and not isinstance(item, owner.member)  # perhaps the list itself
    return str(item) if is_foreign else handle_label(machine, handle)


def _tensor(machine: Machine, tensor: Tensor) -> str:
    layout = tensor.layout
    words = [str(layout)]
    if layout.format_name != "ND":
        words.append(layout.format_name)
    if not layout.is_contiguous:
        words.append(f"strides [{','.join(map(str, layout.strides))}]")
    if layout.offset:
        words.append(f"offset {layout.offset}")
    words.append(f"in {place_label(machine, tensor.address)}" if tensor.address else "with no data")
    return " ".join(words)
