"""Runs a project's kernel on an operator's arguments, and tells the checkers what it touched."""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aclnn_emu._ascendc._engine import ffi
from aclnn_emu._ascendc.arguments import Member
from aclnn_emu._ascendc.cores import ARCHITECTURES
from aclnn_emu._ascendc.definitions import Port
from aclnn_emu._ascendc.kernel_runs import KernelRun
from aclnn_emu._ascendc.regions import BLOCK, Region, Runs
from aclnn_emu._ascendc.tiling import Tiling
from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Array
from aclnn_emu._base.products import Product
from aclnn_emu._nn.launch import Launch
from aclnn_emu._runtime.blocks import OWED, READ, SCRATCH, WRITE, Access, round_up
from aclnn_emu._runtime.pages import own_pages

_NO_SIZES = 0xFFFFFFFF  # stands in a list's descriptor for the sizes of a scalar


class PlannedKernel(NamedTuple):
    """All that phase 1 has settled."""

    product: Product
    entry: int
    has_raw_pointers: bool
    tiling: Tiling
    ports: list[tuple[Port, list[Member]]]
    copied: frozenset[str]  # the tensors that are made contiguous for the kernel

    def run(self, launch: Launch, arrays: Sequence[Array]) -> None:
        with KernelRun(launch.machine, launch.origin, self.product, self.tiling.blocks) as run:
            bound = _BoundKernel(self, launch, run)
            run.execute(self.entry, bound.arguments)
            launch.set_touched([*bound.accesses(), *run.indirect_accesses()])
        for array, copy in bound.copied_outputs:
            array[...] = copy


class _BoundKernel:
    """The addresses that the kernel gets, and afterwards what became of the bytes behind them."""

    def __init__(self, planned: PlannedKernel, launch: Launch, run: KernelRun) -> None:
        self._planned, self._run = planned, run
        self._declared = launch.accesses
        self._tensors = {each.name: each for each in launch.accesses if each.mode != SCRATCH}
        self._arrays = {operand.name: array for operand, array in launch.tensors()}
        self._addresses: dict[str, int] = {}
        self._before: dict[str, Array] = {}  # of the outputs, to notice writes by raw pointers
        self._filled: set[str] = set()
        self.copied_outputs: list[tuple[Array, Array]] = []
        addresses = [self._address_of(port, members) for port, members in planned.ports]
        addresses += [
            self._workspace(),
            run.private("the tiling data", planned.tiling.data).address,
        ]
        self.arguments = ffi.new("uintptr_t[]", addresses)

    def _address_of(self, port: Port, members: list[Member]) -> int:
        for each in members:
            if port.initial is not None and each.name in self._tensors:
                self._arrays[each.name][...] = port.initial
                self._filled.add(each.name)
            if each.data is not None or each.name not in self._addresses:
                self._addresses[each.name] = self._bind(each)
        addresses = [self._addresses[each.name] for each in members]
        if not port.is_list:
            return addresses[0] if addresses else 0
        # include/aclnn_emu_ascendc/kernel/tensor_lists.h describes this.
        words = [
            word
            for index, each in enumerate(members)
            for word in (len(each.shape) | index << 32, *(each.shape or [_NO_SIZES]))
        ]
        words = [8 * (1 + len(words)), *words, *addresses]
        return self._run.private(port.name, struct.pack(f"{len(words)}Q", *words)).address

    def _bind(self, member: Member) -> int:
        name, access = member.name, self._tensors.get(member.name)
        if member.data is not None or access is None:
            return self._run.private(name, member.data or b"").address
        if name in self._planned.copied:
            copy = self._arrays[name].copy()
            self.copied_outputs += [(self._arrays[name], copy)] * (access.mode != READ)
            return self._run.private(name, copy.reshape(-1).view(np.uint8)).address
        region = self._run.region_of(access.block, name)
        if access.mode != READ:
            self._before[name] = region.bytes[access.start : access.end].copy()
        return region.address + access.start

    def _workspace(self) -> int:
        """The system's part comes first, if tiling has asked for enough to hold it."""
        size = self._planned.tiling.workspace
        system = ARCHITECTURES[self._planned.product.chip.arch].system_workspace
        access = next((each for each in self._declared if each.mode == SCRATCH), None)
        if access and not access.block.freed_by:
            start = self._run.region_of(access.block, "the workspace").address + access.start
        else:
            start = self._run.private("the workspace", own_pages(size) if size else b"").address
        user = start + (system if size >= system else 0)
        self._run.set_workspaces(start, user)
        return user

    def accesses(self) -> Iterator[Access]:
        direct = [each for each in self._declared if each.name not in self._planned.copied]
        yield from (each for each in self._declared if each not in direct or each.mode == SCRATCH)
        for block in dict.fromkeys(each.block for each in direct if not each.block.freed_by):
            region, sharing = self._run.region_of(block), [e for e in direct if e.block is block]
            marks = {kind: region.marked(kind) for kind in ("read", "accumulated", "written")}
            strays = marks["written"]
            for tensor in sharing:
                # A kernel moves whole blocks, so the rest of a tensor's last one does not count.
                padded_end = tensor.start + round_up(tensor.pattern.extent, BLOCK)
                strays = strays.without(tensor.start, padded_end)
                if tensor.mode != SCRATCH:
                    yield from self._accesses_of(tensor, region, marks)
                    self._check_padding(
                        tensor, marks["written"].within(tensor.end, padded_end), sharing
                    )
            yield from strays.accesses(block, WRITE, sharing[0].name)
        yield from (each for each in direct if each.block.freed_by and each.mode != SCRATCH)

    def _accesses_of(
        self, tensor: Access, region: Region, marks: dict[str, Runs]
    ) -> Iterator[Access]:
        block, name, extent = tensor.block, tensor.name, (tensor.start, tensor.end)
        if name in self._filled:
            yield Access(block, tensor.start, tensor.pattern, WRITE, name)
            return
        # What a kernel reads of an output, it mostly writes back as it was.
        yield from marks["read"].within(*extent).accesses(block, READ, name, tensor.mode != WRITE)
        yield from marks["accumulated"].within(*extent).accesses(block, READ, name)
        gaps = marks["written"].gaps(*extent)
        if tensor.mode != READ and gaps and self._may_have_raw_writes(tensor, region, gaps):
            yield Access(block, tensor.start, tensor.pattern, WRITE, name, False)
            return
        yield from marks["written"].within(*extent).accesses(block, WRITE, name)
        if tensor.mode == WRITE:
            yield from gaps.accesses(block, OWED, name)
        elif not region.native.is_located:
            yield Access(block, tensor.start, tensor.pattern, READ, name, False)

    def _may_have_raw_writes(self, tensor: Access, region: Region, gaps: Runs) -> bool:
        native = region.native
        if native.is_exposed or (self._planned.has_raw_pointers and not native.is_located):
            return True
        has_changed = region.bytes[tensor.start : tensor.end] != self._before[tensor.name]
        return bool(gaps.holding(has_changed, tensor.start))

    def _check_padding(self, output: Access, padding: Runs, sharing: list[Access]) -> None:
        for other in sharing if output.mode != READ and padding else ():
            is_rewritten = any(e.mode != READ and e.start == other.start for e in sharing)
            if not is_rewritten and padding.within(other.start, other.end):
                text = f"the kernel fills up the last 32 bytes of {output.name}, into {other.name}"
                self._run.report(rules.OVERLAP, text, other.block)
