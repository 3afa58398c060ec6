"""One run of a kernel on a machine: its regions, its findings, and the failure that may end it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from aclnn_emu._ascendc._engine import ffi
from aclnn_emu._ascendc.engine import Found, Run
from aclnn_emu._ascendc.regions import Region
from aclnn_emu._base import rules
from aclnn_emu._base.arrays import Bytes
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.products import Product
from aclnn_emu._runtime.blocks import READ, WRITE, Access, Block, borrowed
from aclnn_emu._runtime.machine import Machine


class KernelFault(Failure):
    """Its history begins in the kernel, and has the launch already."""

    def finding(self, origin: Origin) -> Finding | None:
        found = super().finding(origin)
        return found and found._replace(history=self.history)


class KernelRun:
    """Use it in a `with`: the kernel's writes reach device memory only at the end."""

    def __init__(self, machine: Machine, origin: Origin, product: Product, blocks: int) -> None:
        self._machine = machine
        self._origin = origin
        self._status = product.chip.core_exception
        self._pads = product.chip.pads_allocations
        self._run = Run(product, blocks, machine.settings.kernel_seconds)
        self._regions: list[Region] = []
        self._by_block: dict[Block, Region] = {}
        self._indirect: list[Region] = []  # reached by an address that was kept in memory

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for region in self._regions:
            region.close()

    def _add(self, region: Region) -> Region:
        region.native.next, self._run.launch.regions = self._run.launch.regions, region.native
        self._regions.append(region)
        return region

    def region_of(self, block: Block, name: str = "") -> Region:
        """The caller keeps the block's bytes alive, since a queued kernel may outlive the block."""
        if block not in self._by_block:
            label = f"{block}, which holds {name}" if name else str(block)
            home = borrowed(block.location, block.padded_size + (block.spare if self._pads else 0))
            self._by_block[block] = self._add(Region(label, home, block.size, block))
        return self._by_block[block]

    def private(self, name: str, data: Bytes | bytes) -> Region:
        """Memory that the program never sees, such as the tiling data."""
        home = np.frombuffer(bytearray(data), np.uint8) if isinstance(data, bytes) else data
        return self._add(Region(f"{name} ({home.size} bytes)", home, home.size))

    def set_workspaces(self, system: int, user: int) -> None:
        launch = self._run.launch
        launch.system_workspace, launch.user_workspace = (
            ffi.cast("uint8_t *", at) for at in (system, user)
        )

    def _provide(self, address: int) -> None:
        block = self._machine.memory.find(address)
        if block and not (block.freed_by or block.is_host or block in self._by_block):
            self._indirect.append(self.region_of(block))

    def execute(self, entry: int, arguments: Any) -> None:
        found = self._run.run(entry, arguments, self._provide)
        for region in self._regions:
            if overrun := region.raw_overrun():
                start, end = overrun.rows[0, 0], overrun.rows[-1, 1]
                where = region.block or "an argument"
                self.report(
                    rules.KERNEL_GM_OVERRUN,
                    f"a raw pointer writes bytes {start}..{end} of {where}",
                    region.block,
                )
        for each in found:
            text, history = self._told(each)
            if each.is_fatal:
                raise KernelFault(self._status, text, each.rule, history)
            message = f"{self._origin.api}: {text}"
            self._machine.report(Finding(each.rule, message, history, repeats=each.repeats))

    def _told(self, found: Found) -> tuple[str, list[Party]]:
        blocks = [
            each.block for each in self._regions if each.native == found.region and each.block
        ]
        ran = Party(
            "ran", found.place, f"block {found.block_index} of {self._run.launch.block_count}"
        )
        text = f"{found.call or 'the kernel'} in block {found.block_index} {found.text}"
        allocated = [party for block in blocks for party in block.history()]
        return text, [ran, Party("launched", self._origin), *allocated]

    def report(self, rule: rules.Rule, text: str, block: Block | None) -> None:
        history = [Party("launched", self._origin), *(block.history() if block else ())]
        self._machine.report(Finding(rule, f"{self._origin.api}: {text}", history))

    def indirect_accesses(self) -> Iterator[Access]:
        for region in self._indirect:
            assert region.block
            yield from region.marked("read").accesses(region.block, READ, "by a pointer", False)
            yield from region.marked("written").accesses(region.block, WRITE, "by a pointer")
