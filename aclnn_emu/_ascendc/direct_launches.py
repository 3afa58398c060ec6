"""A kernel that the program launches itself, with no operator around it."""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from aclnn_emu._ascendc._engine import ffi
from aclnn_emu._ascendc.kernel_runs import KernelFault, KernelRun
from aclnn_emu._ascendc.regions import Region, Runs
from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.findings import Origin
from aclnn_emu._base.footprint import dense
from aclnn_emu._runtime.blocks import READ, SIGNAL, UPDATE, WRITE, Access, Block
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.queues import TaskQueue
from aclnn_emu._runtime.tasks import Work

_WATCHED = 16 << 20  # bytes from each pointer on, in which a raw write is noticed
_INVALID = 4096  # what the kernel gets for a pointer that a card could not follow


class DirectLaunch(Work):
    """Nothing says which arguments are inputs, or how long: each may reach its block's end.

    `pointers` are the offsets in `arguments` of those that are pointers. One that points to no live
    device memory is no mistake until the kernel follows it. `host_data` replaces some of them.
    """

    __slots__ = (
        "_machine",
        "_entry",
        "_blocks",
        "_arguments",
        "_pointers",
        "_invalid",
        "_host_data",
        "_kept",
    )

    def __init__(
        self,
        machine: Machine,
        origin: Origin,
        entry: int,
        blocks: int,
        arguments: bytes,
        pointers: Sequence[int],
        host_data: dict[int, bytes],
    ) -> None:
        self._machine, self._entry, self._blocks = machine, entry, blocks
        self._arguments, self._host_data = arguments, host_data
        self._pointers: dict[int, Access] = {}
        self._invalid: dict[int, tuple[str, Block | None]] = {}
        for number, offset in enumerate(pointers, 1):
            (address,) = struct.unpack_from("Q", arguments, offset)
            block, name = machine.memory.find(address), f"pointer {number}"
            if block and not (block.is_host or block.freed_by):
                start = address - block.address
                size = max(0, block.size - start)
                self._pointers[offset] = Access(block, start, dense(size), UPDATE, name, False)
            elif address and offset not in host_data:
                self._invalid[offset] = (name, block)
        self._kept = [each.block.backing for each in self._pointers.values()]
        super().__init__(origin, [each for each in self._pointers.values() if each.pattern.extent])

    def perform(self, queue: TaskQueue) -> Sequence[Access]:
        machine = self._machine
        with KernelRun(machine, self.origin, machine.product, self._blocks) as run:
            addresses = dict.fromkeys(self._invalid, _INVALID)
            for offset, data in self._host_data.items():
                addresses[offset] = run.private("host data", data).address
            for offset, each in self._pointers.items():
                addresses[offset] = run.region_of(each.block).address + each.start
            arguments = bytearray(self._arguments)
            for offset, address in addresses.items():
                struct.pack_into("Q", arguments, offset, address)
            # The lowest pointer into a block speaks for all of them.
            lowest = {
                each.block: each for each in sorted(self.accesses, key=lambda each: -each.start)
            }
            watched = [(each, run.region_of(each.block)) for each in lowest.values()]
            before = [_watched_bytes(*each).copy() for each in watched]
            run.set_workspaces(run.private("the system's workspace", b"").address, 0)
            self._execute(run, arguments)
            touched = [
                a for each, old in zip(watched, before, strict=True) for a in _touched(*each, old)
            ]
            return [*touched, *run.indirect_accesses()]

    def _execute(self, run: KernelRun, arguments: bytearray) -> None:
        try:
            run.execute(self._entry, ffi.from_buffer(arguments))
        except KernelFault as fault:
            if fault.rule == rules.KERNEL_CRASH and self._invalid:
                name, block = next(iter(self._invalid.values()))
                where = f"{block}, which is freed" if block and block.freed_by else "host memory"
                fault.detail = f"{name} of the launch points into {where}"
                fault.history = [*fault.history, *(block.history() if block else ())]
            raise


def _watched_bytes(pointer: Access, region: Region) -> Bytes:
    end, mapped = min(pointer.end, pointer.start + _WATCHED), pointer.block.mapped
    gap = mapped.first_gap(pointer.start, end) if mapped is not None else None
    return region.bytes[pointer.start : gap[0] if gap else end]


def _touched(pointer: Access, region: Region, before: Bytes) -> Iterator[Access]:
    block, name, start = pointer.block, pointer.name, pointer.start
    read, written = region.marked("read"), region.marked("written")
    yield from read.without_padding().accesses(block, READ, name)
    yield from region.marked("accumulated").without_padding().accesses(block, READ, name)
    yield from written.accesses(block, WRITE, name)
    raw = Runs(np.empty((0, 2), np.int64))
    gaps = written.gaps(start, start + before.size)
    after = region.bytes[start : start + before.size]
    if gaps and not np.array_equal(before, after):
        raw = gaps.holding(before != after, start)
    if raw or region.native.is_exposed or not region.native.is_located:
        # A raw write of the value that was there leaves no trace, so all may have been written.
        yield Access(block, start, pointer.pattern, SIGNAL, name, False)
        yield from raw.accesses(block, WRITE, name)
    if not (read or written or raw):
        yield Access(block, start, pointer.pattern, READ, name, False)
