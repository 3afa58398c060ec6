"""Mistakes inside an annotated pool are found under every schedule, and correct use is silent."""

import ctypes
import gc
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.library import D2D, Acl
from support.pools import BY_HANDLE, Pool, compute, copy, fill, ranges, record

from aclnn_emu._capi.process import process
from aclnn_emu._checks.chunks import Chunk
from aclnn_emu._checks.pools import PoolChecker
from aclnn_emu._toolkit.root import toolkit_root

OVERRUN, RELEASED, TWICE = "memory.out-of-bounds", "memory.use-after-free", "memory.invalid-free"
STALE, RACE = "memory.uninitialized", "stream.race"


@pytest.fixture
def acl(schedule):
    return Acl(schedule=schedule)


@pytest.fixture
def pool(acl):
    return Pool(acl)


def found(acl):
    acl.ok("aclrtSynchronizeDevice")
    return acl.rules


def roles(finding):
    return [(step["role"], step["note"]) for step in finding["history"] if "chunk" in step["note"]]


def used_and_released(pool, at=0, size=256, stream=None):
    chunk = pool.take(at, size)
    fill(pool.acl, chunk, size, stream)
    compute(pool.acl, chunk, size, stream)
    pool.release(chunk)
    return chunk


def written(acl, size):
    return acl.upload(np.ones(size, np.uint8))


USES = {
    "fill": fill,
    "synchronous fill": lambda acl, at, size: acl.ok("aclrtMemset", at, size, 0, size),
    "copy to": lambda acl, at, size: copy(acl, at, written(acl, size), size),
    "copy from": lambda acl, at, size: copy(acl, acl.malloc(size), at, size),
    "input": compute,
    "output": lambda acl, at, size: compute(acl, written(acl, size), size, out=at),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("beyond", ["chunk #2 of pool (512 bytes)", "the pool's free space"])
def test_an_overrun_names_the_chunk_and_what_follows_it(acl, pool, use, beyond):
    chunk = pool.take(256, 256)
    if "#2" in beyond:
        pool.take(512, 512)
    acl.ok("aclrtMemset", chunk, 256, 0, 256)
    USES[use](acl, chunk + 16, 240)
    assert found(acl) == []
    USES[use](acl, chunk + 16, 241)
    assert found(acl) == [OVERRUN]
    expected = f"bytes 16..257 of chunk #1 of pool (256 bytes): 1 bytes too far, into {beyond}"
    assert acl.findings[0]["message"].endswith(expected)
    assert roles(acl.findings[0])[0] == ("taken", "chunk #1")


@pytest.mark.parametrize(("short", "expected"), [(0, []), (1, ["workspace.too-small"])])
def test_a_workspace_must_fit_its_chunk(acl, short, expected):
    x, out = (acl.tensor(np.ones(8, np.float32))[0] for _ in range(2))
    _, size, executor = acl.prepare("aclnnMul", x, x, out)
    pool = Pool(acl, 2 * size)
    pool.take(size - short, 1)
    acl.ok("aclnnMul", pool.take(0, size - short), size, executor, None)
    assert found(acl) == expected


@pytest.mark.parametrize("use", USES)
def test_use_after_release_names_both_calls(acl, pool, use):
    chunk = used_and_released(pool)
    assert found(acl) == []
    USES[use](acl, chunk + 8, 8)
    assert found(acl) == [RELEASED]
    assert roles(acl.findings[0]) == [("released", "chunk #1"), ("taken", "chunk #1")]


def test_the_rest_of_a_released_chunk_stays_released(acl, pool):
    chunk = used_and_released(pool)
    fill(acl, pool.take(64, 64), 64)
    assert found(acl) == []
    fill(acl, chunk, 8)
    fill(acl, chunk + 128, 8)
    assert found(acl) == [RELEASED] * 2


def test_a_second_release_by_pointer(acl, pool):
    pool.release(used_and_released(pool))
    assert found(acl) == [TWICE]


def test_a_second_release_by_handle_spares_the_next_owner(acl, pool):
    handles = pool.take_all((0, 64), (64, 64))
    pool.release(*handles, by=BY_HANDLE)
    chunk = pool.take(64, 64)
    assert found(acl) == []
    pool.release(handles[1], by=BY_HANDLE)
    fill(acl, chunk, 64)
    assert found(acl) == [TWICE]
    assert "chunk #2" in acl.findings[0]["message"]


@pytest.mark.parametrize("waits", [False, True])
def test_reuse_from_another_stream_needs_an_order(acl, pool, waits):
    first, second = (acl.make("aclrtCreateStream") for _ in range(2))
    chunk = pool.take(0, 256)
    fill(acl, chunk, 256, first)
    pool.release(chunk)
    if waits:
        event = acl.make("aclrtCreateEvent")
        acl.ok("aclrtRecordEvent", event, first)
        acl.ok("aclrtStreamWaitEvent", second, event)
    fill(acl, pool.take(128, 512), 512, second)
    assert found(acl) == [RACE] * (not waits)
    for finding in acl.findings:
        assert "as chunk #2 of pool (512 bytes) and before that as chunk #1" in finding["detail"]
        assert [role for role, _ in roles(finding)] == ["taken", "released", "taken"]


@pytest.mark.parametrize("name", [b"pool", b"ptaCaching", None])
@pytest.mark.parametrize("filled", [0, 100, 128])
def test_a_reused_chunk_starts_unwritten(acl, name, filled):
    pool = Pool(acl, name=name)
    used_and_released(pool)
    chunk = pool.take(64, 128)
    if filled:
        fill(acl, chunk, filled)
    compute(acl, chunk, 128)
    pool.release(chunk)
    used_and_released(pool)
    assert found(acl) == [STALE] * (filled < 128)
    for finding in acl.findings:
        assert f"bytes {filled}..128 of chunk #2" in finding["message"]
        assert roles(finding) == [("taken", "chunk #2")]


@pytest.mark.parametrize("is_retaken", [False, True])
def test_an_earlier_chunks_workspace_is_not_blamed_for_stale_contents(acl, is_retaken):
    x, out = (acl.tensor(np.ones(8, np.float32))[0] for _ in range(2))
    _, size, executor = acl.prepare("aclnnMul", x, x, out)
    pool = Pool(acl, size)
    chunk = pool.take(0, size)
    fill(acl, chunk, 64)
    acl.ok("aclnnMul", chunk, size, executor, None)
    if is_retaken:
        pool.release(chunk)
        pool.take(0, 64)
    compute(acl, chunk, 64)
    assert found(acl) == [STALE]
    assert ("workspace" in acl.findings[0]["message"]) != is_retaken


def test_two_streams_may_fill_alternate_bytes_of_a_reused_chunk(acl, pool):
    used_and_released(pool)
    acl.ok("aclrtSynchronizeDevice")
    chunk, source = pool.take(0, 256), written(acl, 128)
    streams = [acl.make("aclrtCreateStream") for _ in range(2)]
    for column, stream in enumerate(streams):
        acl.ok("aclrtMemcpy2dAsync", chunk + 8 * column, 16, source, 8, 8, 16, D2D, stream)
    for stream in reversed(streams):
        acl.ok("aclrtSynchronizeStream", stream)
    compute(acl, chunk, 256)
    assert found(acl) == []


@pytest.mark.parametrize("is_taken_first", [False, True])
@pytest.mark.parametrize("margin", [0, 512])
def test_a_fill_or_copy_of_the_whole_pool_writes_its_chunks(acl, is_taken_first, margin):
    pool = Pool(acl, address=acl.malloc(4096 + 2 * margin) + margin)
    used_and_released(pool)
    chunk = is_taken_first and pool.take(0, 256)
    fill(acl, pool.address, pool.size)
    compute(acl, chunk or pool.take(0, 256), 256)
    copy(acl, acl.malloc(pool.size), pool.address, pool.size)
    compute(acl, pool.address, pool.size)
    assert found(acl) == []


def test_a_later_fill_of_the_pool_excuses_no_stale_read(acl, pool):
    used_and_released(pool)
    chunk = pool.take(0, 256)
    compute(acl, chunk, 100)
    fill(acl, pool.address, pool.size)
    compute(acl, chunk, 256)
    assert found(acl) == [STALE]
    assert acl.findings[0]["count"] == 1


def test_views_over_several_chunks_or_none_are_not_judged(acl, pool):
    pool.take_all((0, 256), (256, 256), (512, 256))
    fill(acl, pool.address, 768)
    acl.ok("aclrtMemcpy2dAsync", acl.malloc(48), 16, pool.address + 32, 256, 16, 3, D2D, None)
    fill(acl, pool.address + 1024, 1024)
    assert found(acl) == []


def test_chunks_that_overlap_or_are_empty_are_not_judged(acl, pool):
    for at, sizes in ((0, (256, 64)), (1024, (0, 256))):
        chunk, _ = (pool.take(at, size) for size in sizes)
        pool.release(chunk)
        fill(acl, chunk, 256)
        pool.release(chunk)
    assert found(acl) == []


@pytest.mark.parametrize("over", [0, 1])
def test_a_chunk_that_leaves_its_block_is_not_judged(acl, pool, over):
    chunk = pool.take(pool.size - 64, 64 + over)
    pool.release(chunk)
    fill(acl, chunk, 64)
    assert bool(found(acl)) != over


@pytest.mark.parametrize("ends", ["heap", "domain"])
def test_memory_is_plain_again_after_its_pool_has_ended(acl, pool, ends):
    chunk = used_and_released(pool)
    pool.take(512, 64)
    if ends == "heap":
        acl.mstxMemHeapUnregister(pool.domain, pool.heap)
    else:
        acl.mstxDomainDestroy(pool.domain)
    compute(acl, chunk, 256)
    fill(acl, chunk + 512, 100)
    assert found(acl) == []


def captured(acl, stream, work):
    acl.ok("aclmdlRICaptureBegin", stream, 2)
    work()
    return acl.ask("aclmdlRICaptureEnd", stream, kind=ctypes.c_void_p)


def test_a_graph_is_replayed_after_its_temporaries_were_released(acl, pool):
    stream, outputs = acl.make("aclrtCreateStream"), []

    def work():
        used_and_released(pool, stream=stream)
        outputs.append(pool.take(0, 64))
        fill(acl, outputs[0], 64, stream)

    model = captured(acl, stream, work)
    for _ in range(2):
        acl.ok("aclmdlRIExecuteAsync", model, stream)
        compute(acl, outputs[0], 64, stream)
    assert found(acl) == []


def test_a_graph_is_updated_after_its_temporaries_were_released(acl, pool):
    stream, chunk = acl.make("aclrtCreateStream"), pool.take(0, 64)
    source = acl.upload(np.zeros(64, np.uint8))
    acl.ok("aclmdlRICaptureBegin", stream, 2)
    acl.ok("aclmdlRICaptureTaskGrpBegin", stream)
    compute(acl, source, 64, stream, out=chunk)
    group = acl.ask("aclmdlRICaptureTaskGrpEnd", stream, kind=ctypes.c_void_p)
    model = acl.ask("aclmdlRICaptureEnd", stream, kind=ctypes.c_void_p)
    pool.release(chunk)
    acl.ok("aclmdlRICaptureTaskUpdateBegin", stream, group)
    compute(acl, source, 64, stream, out=chunk)
    acl.ok("aclmdlRICaptureTaskUpdateEnd", stream)
    acl.ok("aclmdlRIExecuteAsync", model, stream)
    assert found(acl) == []


def test_a_graph_is_judged_when_it_is_captured(acl, pool):
    stream = acl.make("aclrtCreateStream")
    captured(acl, stream, lambda: fill(acl, pool.take(0, 64), 65, stream))
    assert found(acl) == [OVERRUN]


def test_annotations_may_run_ahead_of_another_threads_launches(acl, pool):
    used_and_released(pool, size=512)
    first = pool.take(0, 256)
    pool.release(first)
    second = pool.take(0, 64)

    def launch():
        acl.ok("aclrtSetDevice", 0)
        fill(acl, first, 256)
        compute(acl, first + 64, 192)
        fill(acl, second, 64)

    with ThreadPoolExecutor(1) as queue:
        queue.submit(launch).result()
    compute(acl, second, 64)
    assert found(acl) == []


def test_torch_may_release_a_temporary_just_before_its_launch(acl):
    chunk = used_and_released(Pool(acl, name=b"ptaCaching"))
    compute(acl, chunk, 256)
    assert found(acl) == []
    compute(acl, chunk, 256)
    assert found(acl) == [RELEASED]


@pytest.mark.parametrize("name", [b"inner", b"pool"])
def test_a_chunk_can_be_a_pool(acl, pool, name):
    outer = pool.take(1024, 1024)
    fill(acl, outer, 1024)
    inner = Pool(acl, 1024, name, outer)
    first, second = inner.take(0, 128), inner.take(128, 128)
    compute(acl, second, 128)
    compute(acl, outer, 1024)
    inner.release(first)
    assert found(acl) == []
    fill(acl, second, 129)
    fill(acl, first, 8)
    compute(acl, inner.take(0, 64), 64)
    assert found(acl) == [OVERRUN, RELEASED, STALE]
    inner.release(first)
    pool.release(outer)
    fill(acl, second, 8)
    assert "chunk #1 of pool (1024 bytes), which is back" in acl.findings[-1]["message"]


def test_a_pool_in_a_reserved_range(acl):
    granule = 2 << 20
    address = acl.make("aclrtReserveMemAddress", 4 * granule, 0, None, 1)
    properties = record("iiiIiQ", 0, 0, 4, 0, 1, 0)
    acl.ok(
        "aclrtMapMem",
        address,
        granule,
        0,
        acl.make("aclrtMallocPhysical", granule, properties, 0),
        0,
    )
    pool = Pool(acl, 4 * granule, address=address)
    used_and_released(pool)
    fill(acl, address, granule)
    used_and_released(pool)
    assert found(acl) == []
    compute(acl, pool.take(0, 64), 64)
    fill(acl, address, 65)
    assert sorted(found(acl)) == [OVERRUN, STALE]


@pytest.mark.parametrize("name", [b"ptaCaching", b"other"])
def test_fields_may_be_unset_as_torch_leaves_them(acl, name):
    block, bystander = acl.malloc(4096), ctypes.c_size_t(7)
    total, chunk = ranges((block, 1 << 30)), ranges((block, 512))
    domain = acl.mstxDomainCreateA(name)
    assert acl.mstxDomainCreateA(name) == domain
    heap = acl.mstxMemHeapRegister(domain, record("iiP", -5, 77, ctypes.addressof(total)))
    left_on_stack = heap if name == b"ptaCaching" else 0xDEAD
    batch = record("PiNPP", left_on_stack, 0, 1, *map(ctypes.addressof, (chunk, bystander)))
    acl.mstxMemRegionsRegister(domain, batch)
    acl.mstxMemHeapUnregister(domain, block)
    fill(acl, block, 513)
    assert (found(acl), bystander.value) == ([OVERRUN], 7)


def test_annotations_need_no_init_and_leak_nothing():
    acl = Acl(start=False)
    host = ctypes.create_string_buffer(64)
    pool = Pool(acl, 64, address=ctypes.addressof(host))
    assert all(pool.take_all((0, 8), (8, 8)))
    acl.mstxDomainMarkA(pool.domain, b"mark", None)
    assert 0 < acl.mstxRangeStartA(b"a", None) < acl.mstxDomainRangeStartA(pool.domain, b"b", None)
    acl.ok("aclInit", None)
    acl.ok("aclrtSetDevice", 0)
    pool = Pool(acl)
    chunk = pool.take(0, 64)
    pool.take(64, 64)
    acl.ok("aclrtFree", pool.address)
    acl.ok("aclrtResetDevice", 0)
    acl.ok("aclFinalize")
    pool.release(chunk)
    assert acl.finish() == []


def test_the_library_is_where_torch_looks_and_answers_as_the_sanitizer():
    Acl()
    tool = ctypes.c_uint64()
    ctypes.CDLL(toolkit_root() / "lib64/libms_tools_ext.so").mstxGetToolId(ctypes.byref(tool))
    assert tool.value == 0x1002


def test_no_task_is_looked_at_before_the_first_annotation():
    acl, listeners = Acl(), process.machine.observers.submitted
    before = len(listeners)
    acl.mstxMarkA(b"mark", None)
    assert not any(isinstance(each.__self__, PoolChecker) for each in listeners)
    Pool(acl)
    assert len(listeners) == before + 1


def test_a_bad_batch_is_explained():
    acl = Acl()
    acl.mstxMemRegionsRegister(None, None)
    acl.mstxMemRegionsRegister(None, record("PiNPP", 0, 0, 1 << 60, 8, 0))
    Pool(acl).release(0, by=2)
    assert [finding["message"].split(": ")[1] for finding in acl.findings] == [
        "desc is null",
        f"regionDescArray has {1 << 60} elements; at most {1 << 24}",
        "refType is 2; allowed",
    ]


def test_released_chunks_are_not_all_kept():
    acl = Acl()
    pool, chance = Pool(acl), random.Random(0)
    for _ in range(3000):
        pool.release(pool.take(chance.randrange(3000), chance.randrange(1, 1000)))
    gc.collect()
    assert sum(type(each) is Chunk for each in gc.get_objects()) < 1200


class RandomProgram:
    """A stream-ordered pool. `held` has what each live chunk must contain, from its start on."""

    def __init__(self, acl, seed):
        self.acl, self.chance, self.pool = acl, random.Random(seed), Pool(acl, 2048)
        self.streams = [acl.make("aclrtCreateStream") for _ in range(3)]
        self.stream = self.streams[0]
        self.sizes, self.held = {}, {}

    def take(self):
        at, size = self.chance.randrange(0, 1536, 32), self.chance.randrange(1, 512)
        start = self.pool.address + at
        if all(start + size <= other or other + n <= start for other, n in self.sizes.items()):
            self.sizes[self.pool.take(at, size)], self.held[start] = size, b""

    def release(self, chunk):
        self.pool.release(chunk)
        del self.sizes[chunk], self.held[chunk]

    def write(self, chunk):
        size, value = self.chance.randint(1, self.sizes[chunk]), self.chance.randrange(256)
        fill(self.acl, chunk, size, self.stream, value)
        self.held[chunk] = bytes([value]) * size + self.held[chunk][size:]

    def move(self, chunk):
        source = self.chance.choice(list(self.held))
        size = min(len(self.held[source]), self.sizes[chunk])
        if size and source != chunk:
            if self.chance.random() < 0.5:
                compute(self.acl, source, size, self.stream, out=chunk)
            else:
                copy(self.acl, chunk, source, size, self.stream)
            self.held[chunk] = self.held[source][:size] + self.held[chunk][size:]

    def change_stream(self):
        event = self.acl.make("aclrtCreateEvent")
        self.acl.ok("aclrtRecordEvent", event, self.stream)
        self.stream = self.chance.choice(self.streams)
        self.acl.ok("aclrtStreamWaitEvent", self.stream, event)

    def clear(self):
        fill(self.acl, self.pool.address, self.pool.size, self.stream, 0)
        self.held = {chunk: bytes(size) for chunk, size in self.sizes.items()}

    def run(self, steps):
        for _ in range(steps):
            self.chance.choices([self.take, self.change_stream, self.clear], [30, 5, 1])[0]()
            for step in self.chance.choices([self.write, self.move, self.release], [3, 4, 1], k=2):
                if self.sizes:
                    step(self.chance.choice(list(self.sizes)))


@pytest.mark.parametrize("seed", range(4))
def test_a_random_valid_program_is_silent_until_it_slips(acl, seed):
    program = RandomProgram(acl, seed)
    program.run(200)
    assert found(acl) == []
    for chunk, held in program.held.items():
        assert not held or acl.download(chunk, len(held), np.uint8).tobytes() == held
    program.clear()
    for chunk in list(program.sizes):
        program.release(chunk)
    used_and_released(program.pool, stream=program.stream)
    compute(acl, program.pool.take(0, 32), 32, program.stream)
    assert found(acl) == [STALE]


def test_a_failed_annotation_names_its_line_though_a_sound_one_takes_no_stack():
    acl = Acl()
    acl.mstxMemHeapRegister(acl.mstxDomainCreateA(b"pool"), None)
    (finding,) = acl.findings
    assert __file__ in [frame.get("file") for frame in finding["history"][0]["frames"]]
