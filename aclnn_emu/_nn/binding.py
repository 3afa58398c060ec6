"""Ties operands to device memory. Programs repeat their launches, so a valid tie is kept."""

import numpy as np

from aclnn_emu._base import rules, shim
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.dtypes import Category
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.footprint import dense
from aclnn_emu._base.status import Status
from aclnn_emu._nn.descriptors import Tensor
from aclnn_emu._nn.layout import Layout
from aclnn_emu._nn.plans import Operand
from aclnn_emu._runtime.blocks import SCRATCH, Access, Block
from aclnn_emu._runtime.machine import Machine

_CAPACITY = 1 << 14

Binding = tuple[Access | None, Array]  # an empty tensor touches no memory
shim.describe_bindings(Tensor, Operand, Layout, Block, Access, np.ndarray)


class Bindings:
    """Each entry lasts until some of its block is freed or unmapped."""

    def __init__(self, machine: Machine) -> None:
        self._memory = machine.memory
        self._operands: dict[tuple[Operand, int], Binding] = {}  # with the data's address
        self.workspaces: dict[tuple[int, int], Access] = {}  # by size and address
        self._keys: dict[Block, list[tuple[Operand | int, int]]] = {}
        machine.memory.caches.append(self._forget)
        self.tools = self._operands, machine.memory.live, machine.memory.find, self._bind_operand

    def _bind_operand(self, origin: Origin, operand: Operand, address: int) -> Binding:
        layout = operand.layout
        if not layout.size:
            return None, np.empty(layout.shape, layout.numpy_dtype)
        offset, name = layout.byte_offset, operand.name
        access = self._memory.access(origin, address, offset, layout.pattern, operand.mode, name)
        if not access or access.block.is_host:
            raise _not_on_device(name, address, access)
        if address % layout.dtype.itemsize:
            self._check_alignment(origin, operand, address, access)
        backing, strides = access.block.backing, layout.array_strides
        array: Array = np.ndarray(
            layout.array_shape, layout.numpy_dtype, backing, access.start, strides
        )
        if operand.was_bound and self._keep(access, (operand, address)):
            self._operands[operand, address] = (access, array)
        operand.was_bound = True  # the plan of a call with new lengths seldom runs again
        return access, array

    def bind_workspace(self, origin: Origin, size: int, address: int) -> Access:
        access = self._memory.access(origin, address, 0, dense(size), SCRATCH, "workspace")
        if not access or access.block.is_host:
            raise _not_on_device("workspace", address, access)
        if self._keep(access, (size, address)):
            self.workspaces[size, address] = access
        return access

    def _check_alignment(
        self, origin: Origin, operand: Operand, address: int, access: Access
    ) -> None:
        dtype = operand.layout.dtype
        size = dtype.itemsize // (2 if dtype.category is Category.COMPLEX else 1)
        if address % size:
            message = (
                f"{origin.api}: the data of {operand.name} starts at byte {access.start} of "
                f"{access.block}, which is no multiple of the {size} bytes of a {dtype} number"
            )
            history = [Party("called", origin), *access.block.history()]
            self._memory.observers.report(Finding(rules.MISALIGNED, message, history))

    def _keep(self, access: Access, key: tuple[Operand | int, int]) -> bool:
        if access.end > access.block.size:
            return False  # an overrun into the padding is reported each time
        if len(self._operands) + len(self.workspaces) >= _CAPACITY:
            for table in (self._operands, self.workspaces, self._keys):
                table.clear()
        self._keys.setdefault(access.block, []).append(key)
        return True

    def _forget(self, block: Block) -> None:
        for what, address in self._keys.pop(block, ()):
            if isinstance(what, Operand):
                del self._operands[what, address]
            else:
                del self.workspaces[what, address]


def _not_on_device(name: str, address: int, access: Access | None) -> Failure:
    where = "is null" if not address else f"is in {access.block if access else 'host memory'}"
    message = f"the data of {name} {where}; an operator needs device memory"
    history = access.block.history() if access else ()
    return Failure(Status.PARAM_INVALID, message, rules.NOT_DEVICE, history)
