"""Long runs cost no more per launch than short ones, and their races are still found."""

import ctypes
import itertools
import mmap
import re
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.library import D2D, H2D, Acl
from support.programs import run_program

from aclnn_emu._base import collector
from aclnn_emu._capi.process import process
from aclnn_emu._checks import ordering, pinned_ends

SMAPS = Path("/proc/self/smaps")


def function_calls(work):
    """A measure of time that no other process disturbs."""
    calls = itertools.count()
    sys.setprofile(lambda *_: next(calls))
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(calls)


def unsynchronised_windows(acl):
    block, streams = acl.malloc(1 << 20), [acl.make("aclrtCreateStream") for _ in range(2)]
    return lambda step: acl.ok("aclrtMemsetAsync", block + 8 * step, 8, 0, 8, streams[step % 2])


def short_lived_streams(acl):
    """One stream stays blocked all the while."""
    block = acl.malloc(8)
    acl.ok("aclrtWaitAndResetNotify", acl.make("aclrtCreateNotify", 0), None, 0)

    def work(step):
        stream = acl.make("aclrtCreateStream")
        acl.ok("aclrtMemsetAsync", block, 8, 0, 8, stream)
        acl.ok("aclrtSynchronizeStream", stream)
        acl.ok("aclrtDestroyStream", stream)

    return work


@pytest.mark.parametrize("pattern", [unsynchronised_windows, short_lived_streams])
def test_a_late_step_costs_what_an_early_one_does(pattern, acl):
    work = pattern(acl)

    def run(start, end):
        for step in range(start, end):
            work(step)

    run(0, 100)
    early = function_calls(lambda: run(100, 200))
    run(200, 2000)
    assert function_calls(lambda: run(2000, 2100)) < 1.2 * early
    assert acl.rules == []


def test_logs_shed_what_was_waited_for_and_keep_what_may_race(schedule, monkeypatch):
    monkeypatch.setattr(ordering, "_SHARED_ROOM", 0)
    acl = Acl(schedule=schedule)
    block, stream = acl.malloc(1 << 16), acl.make("aclrtCreateStream")
    for step in range(3200):
        acl.ok("aclrtMemsetAsync", block + 8 * step, 8, 0, 8, stream)
        if step < 3000:
            acl.ok("aclrtSynchronizeStream", stream)
    acl.download(block + 8 * 3000, 8, np.uint8)
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == ["stream.missing-sync"]
    log = process.machine.memory.find(block).notes[process.machine.part(ordering.OrderingChecker)]
    assert 200 <= log.weight + len(log.unfiled) < 520


@pytest.mark.parametrize(("read", "rules"), [(199, []), (200, ["stream.race"])])
def test_a_race_is_found_however_many_accesses_follow_the_last_wait(schedule, read, rules):
    acl = Acl(schedule=schedule)
    block, target = acl.malloc(1 << 16), acl.malloc(8)
    writer, reader = (acl.make("aclrtCreateStream") for _ in range(2))
    for step in range(900):
        acl.ok("aclrtMemsetAsync", block + 8 * step, 8, 0, 8, writer)
        if step == 199:
            acl.ok("aclrtSynchronizeStream", writer)
    acl.ok("aclrtMemcpyAsync", target, 8, block + 8 * read, 8, D2D, reader)
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == rules


def many_readers(acl, count):
    shared, targets = acl.upload(np.zeros(64, np.uint8)), acl.malloc(64 * count)
    streams = [acl.make("aclrtCreateStream") for _ in range(count)]
    for _ in range(2):
        for at, stream in enumerate(streams):
            acl.ok("aclrtMemcpyAsync", targets + 64 * at, 64, shared, 64, D2D, stream)
        acl.ok("aclrtSynchronizeDevice")


def alternate_columns(acl, count):
    matrix, column = acl.upload(np.zeros((8, count), np.float32)), acl.tensor(np.ones(8, "f4"))[0]
    streams = [acl.make("aclrtCreateStream") for _ in range(2)]
    for at in range(count):
        view = acl.describe(matrix, [8], "FLOAT", [count], at, [8 * count])
        acl.launch("aclnnInplaceCopy", view, column, stream=streams[at % 2])
    acl.ok("aclrtSynchronizeDevice")


@pytest.mark.parametrize("shape", [many_readers, alternate_columns])
def test_four_times_the_streams_or_columns_take_four_times_the_steps(shape):
    def steps(count):
        acl = Acl()
        calls = function_calls(lambda: shape(acl, count))
        assert acl.rules == []
        return calls

    steps(4)
    assert steps(200) < 4.4 * steps(50)


def test_a_race_that_recurs_is_counted_until_a_wait_ends_it_and_a_new_rival_is_found(acl):
    (x, at), (out, _) = (acl.tensor(np.ones(8, np.float32)) for _ in range(2))
    reader, *writers = (acl.make("aclrtCreateStream") for _ in range(3))

    def races_after_reads():
        for _ in range(6):
            acl.launch("aclnnNeg", x, out, stream=reader)
        by_reads = (each for each in acl.findings if each["history"][0]["api"] == "aclnnNeg")
        return sum(each["count"] for each in by_reads)

    acl.ok("aclrtMemsetAsync", at, 16, 0, 16, writers[0])
    assert races_after_reads() == 6
    acl.ok("aclrtMemsetAsync", at + 16, 16, 0, 16, writers[1])
    assert races_after_reads() == 6 + 12
    acl.ok("aclrtSynchronizeStream", writers[0])
    assert races_after_reads() == 18 + 6
    acl.ok("aclrtSynchronizeStream", writers[1])
    assert races_after_reads() == 24


def test_a_forgotten_stream_needs_no_collection(acl):
    first = acl.make("aclrtCreateStream")
    remains = weakref.ref(process.machine.handles.live[first])
    acl.ok("aclrtDestroyStream", first)
    with collector.paused():
        for _ in range(5000):
            acl.ok("aclrtDestroyStream", acl.make("aclrtCreateStream"))
        assert remains() is None


def test_only_a_range_that_is_filled_asks_for_huge_pages(acl):
    def advised_bytes():
        areas = re.findall(r"^Size: +(\d+) kB.*?^VmFlags:(.*?)$", SMAPS.read_text(), re.M | re.S)
        return sum(int(size) << 10 for size, flags in areas if "hg" in flags.split())

    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("the system has no transparent huge pages")
    block, before = acl.malloc(1 << 30), advised_bytes()
    acl.ok("aclrtMemset", block + (100 << 20), 16 << 20, 0, 16 << 20)
    assert 14 << 20 <= advised_bytes() - before <= 16 << 20


@pytest.mark.parametrize("allocate", ["aclrtMalloc", "aclrtMallocHost"])
def test_blocks_do_not_take_a_mapping_each(acl, allocate, monkeypatch):
    monkeypatch.setattr(pinned_ends, "_MAX_WATCHED", 16)
    before = len(Path("/proc/self/maps").read_bytes().splitlines())
    is_pinned = allocate.endswith("Host")
    blocks = [acl.make(allocate, 1 << 16, *[0] * (not is_pinned)) for _ in range(2000)]
    for block in blocks[::2]:
        acl.ok("aclrtFreeHost" if is_pinned else "aclrtFree", block)
    assert len(Path("/proc/self/maps").read_bytes().splitlines()) < before + 300


def test_a_freed_pinned_block_gives_its_pages_back_while_other_work_is_queued():
    def resident_pages():
        return int(Path("/proc/self/statm").read_text().split()[1])

    acl, size = Acl(schedule="late"), 4 << 20
    acl.ok("aclrtMemsetAsync", acl.malloc(64), 64, 0, 64, None)
    before = resident_pages()
    for _ in range(16):
        pinned = acl.make("aclrtMallocHost", size)
        ctypes.memset(pinned, 1, size)
        acl.ok("aclrtFreeHost", pinned)
    assert (resident_pages() - before) * mmap.PAGESIZE < 4 * size


def test_a_queued_upload_keeps_the_bytes_of_a_block_that_is_freed_early():
    acl = Acl(schedule="late")
    pinned, block = acl.make("aclrtMallocHost", 64), acl.malloc(64)
    ctypes.memset(pinned, 7, 64)
    acl.ok("aclrtMemcpyAsync", block, 64, pinned, 64, H2D, None)
    acl.ok("aclrtFreeHost", pinned)
    acl.ok("aclrtSynchronizeDevice")
    assert (set(acl.download(block, 64, np.uint8)), acl.rules) == ({7}, ["memory.use-after-free"])


def test_memory_levels_off(source, tmp_path):
    outcome = run_program(source("endurance.c").built(), tmp_path, "60000")
    assert (outcome.status, outcome.stderr) == (0, "")
    *_, earlier, _, last = (int(line.split()[2]) for line in outcome.stdout.splitlines())
    assert (last - earlier) * 1024 / 24000 < 100  # bytes a launch, less than its record takes
