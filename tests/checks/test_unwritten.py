"""Bytes that nothing wrote may be copied and masked out. Only computing with them is a finding."""

import ctypes
import mmap
import os
import random

import numpy as np
import pytest
from support.library import D2D, D2H, H2D, Acl

from aclnn_emu._base.dtypes import DType

UNWRITTEN = ["memory.uninitialized"]


def half_written(acl, size=64):
    block = acl.malloc(size)
    acl.ok("aclrtMemset", block, size, 0, size // 2)
    return block


def is_written(acl, address, size):
    """Computes with the bytes. A finding marks them as written, so ask once."""
    known = sum(record["count"] for record in acl.findings)
    x, out = (acl.describe(at, [size], "UINT8") for at in (address, acl.malloc(size)))
    assert acl.run("aclnnCast", x, DType.UINT8, out) == 0
    return sum(record["count"] for record in acl.findings) == known


def floats(acl, address, *shape):
    return acl.describe(address, shape, "FLOAT")


@pytest.mark.parametrize("copy", ["aclrtMemcpy", "aclrtMemcpyAsync"])
def test_a_copy_carries_the_state_of_its_bytes(copy, schedule):
    acl = Acl(schedule=schedule)
    target = acl.upload(np.ones(128, np.uint8))
    acl.ok(copy, target + 16, 64, half_written(acl), 64, D2D, *[None] * copy.endswith("Async"))
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == []
    assert [
        is_written(acl, target + at, size) for at, size in ((0, 48), (80, 48), (48, 1), (79, 1))
    ] == [True, True, False, False]


def test_a_2d_copy_carries_it_row_by_row(acl):
    target = acl.malloc(64)
    acl.ok("aclrtMemcpy2dAsync", target, 16, half_written(acl, 32), 8, 8, 4, D2D, None)
    assert acl.rules == []
    assert [is_written(acl, target + 16 * row, 8) for row in range(4)] == [True, True, False, False]


@pytest.mark.parametrize(("start", "expected"), [(0, []), (32, UNWRITTEN)])
def test_a_download_is_a_finding_only_if_none_of_it_was_written(acl, start, expected):
    acl.download(half_written(acl) + start, 32 + 32 * (not start), np.uint8)
    assert acl.rules == expected


@pytest.mark.parametrize("size", [100, 3 * mmap.PAGESIZE])
@pytest.mark.parametrize("filler", ["nothing", "a read", "zeros", "a system call", "a download"])
def test_an_upload_carries_the_state_of_pinned_pages(size, filler, schedule):
    acl = Acl(schedule=schedule)
    pinned, block = acl.make("aclrtMallocHost", size), acl.malloc(size)
    if filler == "a read":
        ctypes.string_at(pinned, size)
    elif filler == "zeros":
        ctypes.memset(pinned, 0, size)
    elif filler == "a download":
        acl.ok("aclrtMemcpy", pinned, size, acl.upload(np.zeros(size, np.uint8)), size, D2H)
    elif filler == "a system call":
        with open("/dev/zero", "rb", buffering=0) as zeros:
            zeros.readinto((ctypes.c_char * size).from_address(pinned))
    acl.ok("aclrtMemcpyAsync", block, size, pinned, size, H2D, None)
    acl.ok("aclrtSynchronizeDevice")
    assert acl.rules == []
    assert is_written(acl, block, size) == (filler not in ("nothing", "a read"))


@pytest.mark.parametrize("rows", [4, 300, 40_000])
def test_half_of_each_row_is_told_from_the_other_half(acl, rows):
    block = acl.malloc(rows * 16)
    halves = [acl.describe(block, [rows, 2], "FLOAT", [4, 1], at, [4 * rows]) for at in (0, 2)]
    out = floats(acl, acl.malloc(rows * 8), rows, 2)
    acl.run("aclnnInplaceZero", halves[0])
    acl.run("aclnnAbs", halves[0], out)
    assert not is_written(acl, block + 16 * (rows - 1), 16)
    assert f"bytes {16 * rows - 8}..{16 * rows} " in acl.findings[0]["message"]
    acl.run("aclnnInplaceZero", halves[1])
    assert is_written(acl, block, rows * 16)


@pytest.mark.parametrize("seed", range(6))
def test_random_fills_copies_and_workspaces_agree_with_a_byte_map(acl, seed):
    generator, size = random.Random(seed), 8192
    block, model = acl.malloc(size), np.zeros(size, bool)
    x = acl.tensor(np.ones(1, np.float32))[0]
    for _ in range(40):
        action, start = generator.choice("rrfcwq"), generator.randrange(size // 2)
        length, other = generator.randint(1, 600), generator.randrange(size // 2)
        if action == "r":
            step = generator.randint(2, 6)
            acl.run(
                "aclnnInplaceZero", acl.describe(block, [length], "UINT8", [step], start, [size])
            )
            model[start : start + length * step : step] = True
        elif action == "f":
            acl.ok("aclrtMemset", block + start, length, 0, length)
            model[start : start + length] = True
        elif action == "c":
            acl.ok("aclrtMemcpy", block + start, length, block + other, length, D2D)
            model[start : start + length] = model[other : other + length].copy()
        elif action == "w":
            _, needed, executor = acl.prepare("aclnnAbs", x, x)
            acl.ok("aclnnAbs", block + start, needed, executor, None)
            acl.ok("aclrtSynchronizeDevice")
            model[start : start + needed] = False
        else:
            assert (
                is_written(acl, block + start, length % 9 + 1)
                == model[start:][: length % 9 + 1].all()
            )
            model[start:][: length % 9 + 1] = True
    for start in range(0, size, 97):
        assert is_written(acl, block + start, 2) == model[start : start + 2].all(), start


def test_data_that_was_kept_in_a_workspace_is_explained(acl):
    block, x = acl.upload(np.ones(512, np.uint8)), acl.tensor(np.ones(1, np.float32))[0]
    _, size, executor = acl.prepare("aclnnAbs", x, x)
    acl.ok("aclnnAbs", block, size, executor, None)
    assert not is_written(acl, block, 8)
    (finding,) = acl.findings
    assert "served as the workspace of aclnnAbs" in finding["message"]
    assert [step["api"] for step in finding["history"]] == ["aclnnCast", "aclnnAbs", "aclrtMalloc"]


@pytest.mark.parametrize("cause", ["injected", "bad address", "dropped"])
def test_the_result_of_a_task_that_failed_is_not_blamed_on_the_next(cause, schedule):
    acl = Acl(schedule=schedule, fault="device@1" if cause == "injected" else "")
    stream, middle = acl.make("aclrtCreateStream"), acl.malloc(8)
    source = floats(acl, 0 if cause == "bad address" else acl.upload(np.ones(2, "f4")), 2)
    if cause == "dropped":
        acl.ok("aclrtWaitAndResetNotify", acl.make("aclrtCreateNotify", 0), stream, 0)
    acl.launch("aclnnAbs", source, floats(acl, middle, 2), stream=stream)
    if cause == "dropped":
        acl.ok("aclrtStreamAbort", stream)
    else:
        assert acl.aclrtSynchronizeStream(stream) != 0
    assert is_written(acl, middle, 8)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_neither_blames_filled_pinned_pages_nor_excuses_device_memory(acl):
    size = 2 * mmap.PAGESIZE
    pinned, filled, fresh = acl.make("aclrtMallocHost", size), acl.malloc(size), acl.malloc(size)
    ctypes.memset(pinned, 1, size)
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    acl.ok("aclrtMemcpy", filled, size, pinned, size, H2D)
    assert is_written(acl, filled, size)
    assert not is_written(acl, fresh, size)


def test_a_write_in_too_many_pieces_to_list_counts_whole(acl):
    count = (1 << 22) + 1
    block = acl.malloc(2 * count)
    acl.run("aclnnInplaceZero", acl.describe(block, [count], "UINT8", [2], 0, [2 * count]))
    assert is_written(acl, block, 64)
