"""Finds mistakes inside a program's own pool, which mstx annotations describe."""

import itertools
from collections import deque
from collections.abc import Sequence
from weakref import WeakValueDictionary

from aclnn_emu._base import rules
from aclnn_emu._base.findings import Failure, Finding, Origin, Party
from aclnn_emu._base.intervals import Intervals
from aclnn_emu._checks.checker import Checker
from aclnn_emu._checks.chunks import Chunk, Domain, Heap, Leftovers, Pool
from aclnn_emu._runtime.blocks import SCRATCH, SIGNAL, WRITE, Access, Block
from aclnn_emu._runtime.calls import Call
from aclnn_emu._runtime.machine import Machine
from aclnn_emu._runtime.models import GroupRecorder, Lane
from aclnn_emu._runtime.queues import Task, TaskQueue
from aclnn_emu._runtime.streams import Command, Stream
from aclnn_emu._runtime.timeline import Timeline
from aclnn_emu._runtime.transfers import Transfer

_FIRST_HANDLE, _HANDLE_STEP = 0x0AD1 << 32, 16
_REMEMBERED_RELEASES = 1024

# Each operand that lies in a chunk, with the stale bytes of that chunk and of those around it.
Placement = list[tuple[Access, Chunk, list[Intervals]]]


def _covers_pool(access: Access, pool: Pool) -> bool:
    start, end, mapped = access.start, access.end, access.block.mapped
    heap = pool.heaps.get(start)
    return (
        (start, end) == (pool.start, pool.end)
        or (heap is not None and heap.end == end)
        or (mapped is not None and mapped.within(start - 1, end + 1) == [(start, end)])
    )


def _spans_chunks(access: Access, first: Chunk) -> bool:
    """It takes several chunks whole, or steps from one to the next, which looks deliberate."""
    last = first.pool.at(access.end - 1)
    if last is None or access.mode == SCRATCH:
        return False
    size, pattern = first.end - first.start, access.pattern
    steps_over = pattern.run <= size and any(stride >= size for _, stride in pattern.axes)
    return steps_over or (access.start, access.end) == (first.start, last.end)


class PoolChecker(Checker):
    """Judges work by the chunks as they are when it is submitted, or captured.

    Annotations are in the order of their own thread only: another may launch what was decided long
    before. So work is judged only against chunks that its own thread took.

    A reused chunk's bytes become unwritten when its own work first reaches them, since work on
    the earlier chunk may still be queued when it is taken.

    It attaches itself at the first annotation, so that a run without any pays nothing.
    """

    rules = (
        rules.OUT_OF_BOUNDS,
        rules.USE_AFTER_FREE,
        rules.WORKSPACE_TOO_SMALL,
        rules.UNINITIALIZED,
        rules.RACE,
        rules.MISSING_SYNC,
    )

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._is_attached = False
        self._pools: dict[Block, Pool] = {}
        self._numbers = itertools.count(1)
        self._last_handle = _FIRST_HANDLE
        self._by_handle: WeakValueDictionary[int, Chunk | Heap] = WeakValueDictionary()
        self._released: deque[Chunk] = deque(maxlen=_REMEMBERED_RELEASES)
        self._tasks = 0
        self._queued: dict[Task, Placement] = {}
        self._running: Placement = []

    def attach(self) -> None:
        self._is_attached = True
        if any(rule.id in self.machine.settings.checks for rule in self.rules):
            super().attach()
            listeners = self.machine.observers.accessed
            listeners.insert(0, listeners.pop())  # the other checkers rely on what it finds

    def has_issued(self, handle: int) -> bool:
        return _FIRST_HANDLE < handle <= self._last_handle

    def new_handle(self) -> int:
        self._last_handle += _HANDLE_STEP
        return self._last_handle

    def _find(self, address: int, size: int) -> tuple[Pool, int] | None:
        """The pool and the offset, if the range is all in one live block of device memory."""
        block = self.machine.memory.find(address)
        if not block or block.is_host or block.freed_by:
            return None
        if address + size > block.address + block.padded_size:
            return None
        if block not in self._pools:
            self._pools[block] = Pool(0, block.size, Leftovers())
            block.chunk_of = self._chunk_of
            if not self._is_attached:
                self.attach()
        return self._pools[block], address - block.address

    def add_heap(self, domain: Domain, address: int, size: int) -> int:
        if not size or not (found := self._find(address, size)):
            return self.new_handle()
        root, start = found
        pool = root.innermost(None, start, start + size)
        heap = pool.heaps.get(start)
        if heap is None or heap.domain is not domain:
            heap = pool.heaps[start] = Heap(self.new_handle(), domain, pool, start, start + size)
            self._by_handle[heap.handle] = heap
        heap.end = start + size
        return heap.handle

    def remove_heap(self, handle: int) -> None:
        heap = self._by_handle.get(handle)
        if isinstance(heap, Heap) and heap.pool.heaps.get(heap.start) is heap:
            del heap.pool.heaps[heap.start]
            heap.pool.clear(heap.start, heap.end)

    def end_domain(self, domain: Domain) -> None:
        for pool in self._pools.values():
            pool.clear_domain(domain)

    def take(self, call: Call, domain: Domain, address: int, size: int) -> int:
        handle = self.new_handle()
        if found := self._find(address, size):
            root, start = found
            pool = root.innermost(domain, start, start + size)
            if size:
                chunk = Chunk(next(self._numbers), domain, pool, start, start + size, call)
                if not domain.is_torch:  # which releases by address
                    self._by_handle[handle] = chunk
                pool.add(chunk)
            else:  # its pointer may also be another chunk's, so a release could mean either
                pool.doubtful.add(start, start + 1)
        return handle

    def release(self, call: Call, handle: int) -> None:
        if isinstance(chunk := self._by_handle.get(handle), Chunk):
            self._release(call, chunk)

    def release_at(self, call: Call, domain: Domain, address: int) -> None:
        block = self.machine.memory.find(address)
        if block and (pool := self._pools.get(block)):
            start = address - block.address
            named = None  # the innermost that is live, or else the released one
            for chunk in pool.path(start):
                if chunk.start == start and chunk.domain is domain:
                    named = (named or chunk) if chunk.released_by else chunk
            if named:
                self._release(call, named)

    def _release(self, call: Call, chunk: Chunk) -> None:
        if chunk.released_by:
            message = f"{call.api} releases {chunk}, which is already released"
            history = [Party("called", call), *chunk.history()]
            fix = "give each chunk back to its pool once"
            self.machine.report(Finding(rules.INVALID_FREE, message, history, fix=fix))
        else:
            chunk.pool.release(chunk, call)
            chunk.released_after = self._tasks
            if not chunk.domain.is_torch:
                self._released.append(chunk)  # so that its handle still finds it

    def on_freeing(self, origin: Origin, block: Block, start: int, end: int) -> None:
        if pool := self._pools.get(block):
            pool.overwrite(start, end, [], is_solid=True)
            if block.mapped is None or not block.mapped.edges:  # else it is only unmapped
                del self._pools[block]

    def on_recorded(self, stream: Stream, step: Task | Command) -> None:
        if isinstance(stream.recorder, GroupRecorder) and stream.recorder.updates:
            return  # it uses the graph's temporaries, which are released by now
        if isinstance(step, Task):
            for access in step.accesses:
                if pool := self._pools.get(access.block):
                    self._judge(step, access, pool)
            self._tasks += 1

    def on_submitted(self, queue: TaskQueue, task: Task) -> None:
        if placement := self._place(task, task.accesses, is_replay=isinstance(queue, Lane)):
            self._queued[task] = placement

    def on_accessed(self, timeline: Timeline, task: Task, accesses: Sequence[Access]) -> None:
        is_host = timeline is self.machine.host
        self._running = self._place(task, accesses) if is_host else self._queued.pop(task, [])
        for access, _, stale_sets in self._running:
            for stale in stale_sets:
                for start, end in stale.take(access.start, access.end):
                    for observer in self.machine.observers.outdated:
                        observer(access.block, start, end)

    def on_failed(self, queue: TaskQueue, task: Task, failure: Failure) -> None:
        self._queued.pop(task, None)

    def on_dropped(self, queue: TaskQueue, task: Task) -> None:
        self._queued.pop(task, None)

    def on_ran(self, queue: TaskQueue, task: Task) -> None:
        self._queued.pop(task, None)

    def _chunk_of(self, access: Access) -> Chunk | None:
        """For the work that has just run, whose body may have narrowed the access."""
        for whole, chunk, _ in self._running:
            if whole.name == access.name and whole.block is access.block:
                return chunk
        return None

    def _place(self, task: Task, accesses: Sequence[Access], is_replay: bool = False) -> Placement:
        placement = []
        for access in accesses:
            if (pool := self._pools.get(access.block)) is None:
                continue
            chunk = None if is_replay else pool.at(access.start)
            if chunk and self._is_plain_use(task, access, chunk):
                placement.append((access, chunk, [chunk.stale] if chunk.stale.edges else []))
                continue
            path = [] if is_replay else self._judge(task, access, pool)
            own = path[-1] if path else None
            if own:
                placement.append((access, own, [each.stale for each in path if each.stale.edges]))
            is_own = own and not (own.inner or own.released_by) and access.end <= own.end
            if access.mode & (WRITE | SIGNAL) and not is_own:
                is_solid = isinstance(task, Transfer) and access.pattern.run_count == 1
                pool.overwrite(access.start, access.end, path, is_solid)
        self._tasks += bool(accesses)
        return placement

    @staticmethod
    def _is_plain_use(task: Task, access: Access, chunk: Chunk) -> bool:
        """Nearly all are: within a live chunk of the same thread, so there is nothing to judge."""
        is_unusual = chunk.inner or chunk.released_by or chunk.pool.doubtful.edges
        is_own = isinstance(task.origin, Call) and task.origin.thread is chunk.taken_by.thread
        return not is_unusual and is_own and access.is_exact and access.end <= chunk.end

    def _judge(self, task: Task, access: Access, pool: Pool) -> list[Chunk]:
        """Reports an access that breaks its chunk's bounds. Returns the chunks that it is in."""
        call = task.origin
        if not (isinstance(call, Call) and access.is_exact):
            return []
        path = pool.path(access.start)
        for depth, chunk in enumerate(path):
            released_by, leaves = chunk.released_by, access.end > chunk.end
            if chunk.taken_by.thread is not call.thread:
                if leaves or released_by or chunk is path[-1]:
                    return []
                continue
            if not (leaves or released_by):
                continue
            if (leaves or isinstance(task, Transfer)) and _covers_pool(access, chunk.pool):
                return path[:depth]
            if leaves and _spans_chunks(access, chunk):
                return path[:depth]
            if released_by is None:
                self._report_overrun(call, access, chunk)
            elif released_by.thread is not call.thread or self._is_released_early(chunk):
                return []
            else:
                self._report_released(call, access, chunk)
            return path[: depth + 1]
        return path

    def _is_released_early(self, chunk: Chunk) -> bool:
        """Operators of torch_npu drop their temporaries just before the launch, which is safe."""
        return chunk.domain.is_torch and chunk.released_after == self._tasks

    def _report_overrun(self, call: Call, access: Access, chunk: Chunk) -> None:
        if access.end > access.block.size:
            return  # reported already, as an overrun of the block
        history = [Party("called", call), *chunk.history()]
        neighbour = chunk.pool.at(chunk.end) or chunk.pool.at(access.end - 1)
        beyond = "the pool's free space"
        if neighbour and not neighbour.released_by:
            beyond = str(neighbour)
            history += neighbour.history()
        start, end = access.start - chunk.start, access.end - chunk.start
        message = (
            f"{call.api}: {access.name} covers bytes {start}..{end} of {chunk}: "
            f"{access.end - chunk.end} bytes too far, into {beyond}"
        )
        rule = rules.WORKSPACE_TOO_SMALL if access.mode == SCRATCH else rules.OUT_OF_BOUNDS
        self.machine.report(Finding(rule, message, history + access.block.history(), str(access)))

    def _report_released(self, call: Call, access: Access, chunk: Chunk) -> None:
        message = f"{call.api}: {access.name} points into {chunk}, which is back in its pool"
        history = [Party("called", call), *chunk.history(), *access.block.history()]
        fix = "release a chunk only after submitting the last work that uses it"
        self.machine.report(Finding(rules.USE_AFTER_FREE, message, history, str(access), fix))
