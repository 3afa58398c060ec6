"""Each check at the last byte that is right, and at the first that is wrong."""

import ctypes
import random

import numpy as np
import pytest
from runtime.scene import Scene
from support.library import D2D, D2H, H2D, Acl

BOUNDS, OVERLAP, UNWRITTEN = "memory.out-of-bounds", "memory.overlap", "memory.uninitialized"
FREED = "memory.use-after-free"
either_side = pytest.mark.parametrize("over", [0, 1], ids=["within", "over"])


def octets(acl, address, count):
    return acl.describe(address, [count], "UINT8")


def ones(acl, count):
    return acl.upload(np.ones(count, np.uint8))


def square(acl, source, target, count, **options):
    x = octets(acl, source, count)
    return acl.run("aclnnMul", x, x, octets(acl, target, count), **options)


USES = {
    "fill": lambda acl, at, n: acl.aclrtMemset(at, n, 0, n),
    "queued fill": lambda acl, at, n: acl.aclrtMemsetAsync(at, n, 0, n, None),
    "upload": lambda acl, at, n: acl.aclrtMemcpy(at, n, bytes(n), n, H2D),
    "download": lambda acl, at, n: acl.aclrtMemcpy(ctypes.create_string_buffer(n), n, at, n, D2H),
    "copy": lambda acl, at, n: acl.aclrtMemcpyAsync(acl.malloc(n), n, at, n, D2D, None),
    "input": lambda acl, at, n: square(acl, at, acl.malloc(n), n),
    "output": lambda acl, at, n: square(acl, ones(acl, n), at, n),
}


@either_side
@pytest.mark.parametrize("start", [0, 39])
@pytest.mark.parametrize("use", USES)
def test_one_byte_into_the_padding_succeeds_and_is_reported(acl, use, start, over):
    assert USES[use](acl, ones(acl, 40) + start, 40 - start + over) == 0
    assert set(acl.rules) == ({BOUNDS} if over else set())


@either_side
@pytest.mark.parametrize(("soc", "padded"), [("950", 64), ("A2", 96)])
def test_one_byte_past_the_padding_fails(soc, padded, over):
    acl = Acl(soc=soc)
    assert acl.aclrtMemset(acl.malloc(40), 999, 0, padded + over) == (107000 if over else 0)
    assert acl.rules == [BOUNDS]


@either_side
def test_the_end_of_a_pinned_block(acl, over):
    pinned = acl.make("aclrtMallocHost", 40)
    acl.ok("aclrtMemcpy", pinned, 64, ones(acl, 64), 40 + over, D2H)
    assert acl.rules == [BOUNDS] * over


@either_side
def test_a_pointer_to_the_end_of_a_pinned_block(acl, over):
    pinned = acl.make("aclrtMallocHost", 40)
    acl.ok("aclrtMemcpy", pinned + 39 + over, 1, ones(acl, 1), 1, D2H)
    assert acl.rules == [BOUNDS] * over


@either_side
def test_the_end_of_a_mapping(acl, over):
    s = Scene(acl)
    s.ok("aclrtMapMem", s.reserved, s.GRANULE, 0, s.physical, 0)
    assert bool(s.aclrtMemset(s.reserved + s.GRANULE - 8, 16, 0, 8 + over)) == over
    assert s.rules == [BOUNDS] * over


@either_side
@pytest.mark.parametrize(
    ("shape", "strides", "offset", "needed"),
    [([3], [2], 0, 5), ([3], [2], 4, 9), ([2, 3], [1, 2], 0, 6), ([2, 2], [5, 2], 1, 9)],
)
@pytest.mark.parametrize("position", [0, 2], ids=["input", "output"])
def test_a_view_ends_within_its_storage(acl, position, shape, strides, offset, needed, over):
    tensors = [acl.describe(None, shape, "FLOAT") for _ in range(3)]
    tensors[position] = acl.describe(None, shape, "FLOAT", strides, offset, [needed - over])
    assert acl.prepare("aclnnMul", *tensors)[0] == (561103 if over else 0)
    assert acl.rules == [BOUNDS] * over


@pytest.mark.parametrize(
    ("shape", "strides", "offset", "status"),
    [
        ([1] * 8, None, 0, 0),
        ([1] * 9, None, 0, 161002),
        ([-1], None, 0, 161002),
        ([2], [1], -1, 161002),
        ([2], [-1], 1, 161002),
        ([1], [-1], 0, 0),  # a stride along one element is never used
        ([2**60], None, 0, 0),
        ([2**60 + 1], None, 0, 161002),
    ],
)
def test_the_views_that_an_output_may_be(acl, shape, strides, offset, status):
    x = acl.describe(None, shape, "FLOAT")
    out = acl.describe(None, shape, "FLOAT", strides, offset, strides and [64])
    assert acl.prepare("aclnnMul", x, x, out)[0] == status


@pytest.mark.parametrize(
    ("shape", "strides", "overlaps"),
    [([2], [0], True), ([2, 2], [1, 1], True), ([2, 3], [3, 2], False), ([3, 4], [3, 2], True)],
)
def test_an_output_whose_elements_share_memory(acl, shape, strides, overlaps):
    x, block = acl.tensor(np.full(shape, -2, np.float32))[0], acl.upload(np.zeros(64, np.float32))
    out = acl.describe(block, shape, "FLOAT", strides, 0, [64])
    assert (acl.run("aclnnSilu", x, out), acl.rules) == (0, [OVERLAP] * overlaps)
    assert acl.download(block, 1, np.float32) == pytest.approx(-2 / (1 + np.exp(2)))
    assert acl.prepare("aclnnInplaceMul", out, x)[0] == (161002 if overlaps else 0)


@either_side
@pytest.mark.parametrize("short", ["size", "block"])
def test_the_end_of_a_workspace(acl, short, over):
    x = octets(acl, ones(acl, 8), 8)
    _, size, executor = acl.prepare("aclnnMul", x, x, x)
    workspace = acl.malloc(size - over * (short == "block"))
    status = acl.aclnnMul(workspace, size - over * (short == "size"), executor, None)
    assert (status, acl.rules) == (161002 * over, ["workspace.too-small"] * over)


@either_side
@pytest.mark.parametrize("side", [-1, 1], ids=["before", "after"])
def test_an_output_beside_an_input(acl, side, over):
    middle = ones(acl, 64) + 16
    assert square(acl, middle, middle + side * (8 - over), 8) == 0
    assert set(acl.rules) == ({OVERLAP} if over else set())


@pytest.mark.parametrize(
    ("distance", "overlaps"), [(-32, False), (-24, True), (0, True), (8, True), (16, False)]
)
def test_two_outputs_side_by_side(acl, distance, overlaps):
    middle = acl.malloc(128) + 64
    values, indices = (
        acl.describe(middle, [4], "FLOAT"),
        acl.describe(middle + distance, [4], "INT64"),
    )
    x = acl.tensor(np.float32([3, 1, 2, 0]))[0]
    assert acl.run("aclnnSort", x, False, 0, False, values, indices) == 0
    assert acl.rules == [OVERLAP] * overlaps


@either_side
@pytest.mark.parametrize("operand", ["input", "output"])
@pytest.mark.parametrize("side", ["before", "after"])
def test_a_workspace_beside_an_operand(acl, side, operand, over):
    middle = ones(acl, 4096) + 2048
    near, far, other = (octets(acl, at, 8) for at in (middle, ones(acl, 8), ones(acl, 8)))
    tensors = (near, other, far) if operand == "input" else (far, other, near)
    _, size, executor = acl.prepare("aclnnMul", *tensors)
    workspace = middle - size + over if side == "before" else middle + 8 - over
    acl.ok("aclnnMul", workspace, size, executor, None)
    assert acl.rules.count(OVERLAP) == over


@either_side
@pytest.mark.parametrize("edge", ["first", "last"])
def test_a_read_at_the_edge_of_what_was_written(acl, edge, over):
    block = acl.malloc(64)
    acl.ok("aclrtMemset", block + 8, 16, 1, 16)
    x = acl.describe(block + 8 - over * (edge == "first"), [16 + over], "UINT8")
    acl.run("aclnnMul", x, x, acl.describe(acl.malloc(64), [16 + over], "UINT8"))
    assert acl.rules == [UNWRITTEN] * over


@either_side
@pytest.mark.parametrize("edge", ["first", "last"])
def test_what_a_workspace_held_is_gone_after_the_launch(acl, edge, over):
    pool, x = ones(acl, 4096), octets(acl, ones(acl, 8), 8)
    _, size, executor = acl.prepare("aclnnMul", x, x, x)
    acl.ok("aclnnMul", pool + 512, size, executor, None)
    acl.ok("aclrtSynchronizeStream", None)
    acl.download(pool + 512 + (over - 1 if edge == "first" else size - over), 1, np.uint8)
    assert acl.rules == [UNWRITTEN] * over


def fill(acl, block, span, stream):
    acl.ok("aclrtMemsetAsync", block + span.start, len(span), 1, len(span), stream)


@pytest.mark.parametrize("seed", range(6))
def test_a_write_races_with_exactly_those_that_share_a_byte(seed):
    """Among many earlier writes of mixed sizes, so that finding the rival takes a search."""
    chance, earlier, end = random.Random(seed), [], 1
    for _ in range(40):
        start = end + chance.randint(1, 40)
        end = start + chance.choice([7, 12, 15, 100])
        earlier.append(range(start, end))
    for rival in chance.sample(earlier, 5):
        for byte in (rival.start - 1, rival.start, rival.stop - 1, rival.stop):
            s = Scene(Acl())
            block = s.malloc(end + 1)
            for span in earlier:
                fill(s, block, span, s.side)
            fill(s, block, range(byte, byte + 1), s.stream)
            s.ok("aclrtSynchronizeDevice")
            assert s.rules == ["stream.race"] * (byte in rival), (rival, byte)


@pytest.mark.parametrize("freed", [None, "input", "output", "workspace"])
def test_a_launch_that_repeats_after_a_free(acl, freed):
    """The first launch finds every address valid, which must not vouch for the second."""
    blocks = {"input": ones(acl, 8), "output": acl.malloc(8), "workspace": acl.malloc(4096)}
    x, out = octets(acl, blocks["input"], 8), octets(acl, blocks["output"], 8)

    def launch():
        _, size, executor = acl.prepare("aclnnMul", x, x, out)
        status = acl.aclnnMul(blocks["workspace"], size, executor, None)
        return status or acl.aclrtSynchronizeStream(None)

    assert launch() == 0
    if freed:
        acl.ok("aclrtFree", blocks[freed])
    assert launch() == {None: 0, "workspace": 161002}.get(freed, 507035)
    assert acl.rules[:1] == ([FREED] if freed else [])


def test_a_launch_that_repeats_after_an_unmapping(acl):
    s = Scene(acl)
    s.ok("aclrtMapMem", s.reserved, s.GRANULE, 0, s.physical, 0)
    source = ones(acl, 8)
    assert square(acl, source, s.reserved, 8) == 0
    s.ok("aclrtUnmapMem", s.reserved)
    assert square(acl, source, s.reserved, 8) == 507035
    assert s.rules[:1] == [BOUNDS]


@either_side
@pytest.mark.parametrize("how", ["queued", "captured"])
def test_a_task_whose_memory_is_unmapped_before_it_runs(how, over, schedule):
    s = Scene(Acl(schedule=schedule))
    seam = s.reserved + s.GRANULE
    s.ok("aclrtMapMem", s.reserved, s.GRANULE, 0, s.physical, 0)
    s.ok(
        "aclrtMapMem",
        seam,
        s.GRANULE,
        0,
        s.make("aclrtMallocPhysical", s.GRANULE, s.properties(), 0),
        0,
    )
    s.ok(
        "aclrtMemsetAsync", seam - 8, 16, 1, 8 + over, s.blocked if how == "queued" else s.capturing
    )
    if how == "queued":
        s.ok("aclrtUnmapMem", seam)
        s.ok("aclrtRecordNotify", s.notify, s.side)
    else:
        model = s.ask("aclmdlRICaptureEnd", s.stream, kind=ctypes.c_void_p)
        s.ok("aclrtUnmapMem", seam)
        s.ok("aclmdlRIExecuteAsync", model, s.stream)
    s.aclrtSynchronizeDevice()
    assert s.rules == [FREED] * over
