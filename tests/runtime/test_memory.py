"""What copies, fills and mappings do to the bytes."""

import ctypes
import struct

import numpy as np
import pytest
from support.library import D2H, H2D, Acl

BYTES = np.arange(64, dtype=np.uint8)


def words(*values):
    return (ctypes.c_uint64 * len(values))(*values)


def contents(s):
    return s.download(s.block, 64, np.uint8).tolist()


def test_a_queued_copy_reads_pinned_memory_when_it_runs(s):
    s.ok("aclrtMemcpyAsync", s.block, 64, s.pinned, 64, H2D, s.blocked)
    s.ok("aclrtMemset", s.pinned, 64, 7, 64)
    s.ok("aclrtRecordNotify", s.notify, None)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert (contents(s), s.rules) == ([7] * 64, [])


def test_a_copy_with_pageable_memory_is_done_on_return(s):
    result = np.zeros(64, np.uint8)
    s.ok("aclrtMemsetAsync", s.block, 64, 9, 64, s.stream)
    s.ok("aclrtMemcpyAsync", result.ctypes.data, 64, s.block, 64, D2H, s.stream)
    assert (result.tolist(), s.rules) == ([9] * 64, [])


def test_registered_memory_counts_as_pinned(s):
    s.ok("aclrtHostRegisterV2", s.page, 4096, 0x10000000)
    s.ok("aclrtMemcpyAsync", s.block, 64, s.page, 64, H2D, s.blocked)  # pageable would deadlock
    s.ok("aclrtRecordNotify", s.notify, None)
    s.ok("aclrtSynchronizeStream", s.stream)
    s.ok("aclrtHostUnregister", s.page)
    assert s.rules == []


def test_a_2d_copy_leaves_the_gaps(s):
    s.ok("aclrtMemcpy2d", s.block, 8, BYTES.ctypes.data, 16, 3, 4, H2D)
    expected = np.zeros((8, 8), np.uint8)
    expected[:4, :3] = BYTES.reshape(4, 16)[:, :3]
    assert contents(s) == expected.ravel().tolist()


@pytest.mark.parametrize("name", ["host", "pinned"])
def test_a_queued_fill_of_host_memory_is_done_on_return(s, name):
    address = getattr(s, name)
    s.ok("aclrtMemsetAsync", address, 8, 7, 4, s.blocked)
    assert (ctypes.string_at(address, 4), s.rules) == (b"\7" * 4, [])


@pytest.mark.parametrize(
    ("soc", "attribute", "value"), [("950", 202, 32), ("950", 209, 2048), ("A2", 204, 0)]
)
def test_thread_limits(soc, attribute, value):
    assert Acl(soc=soc).ask("aclrtGetDeviceInfo", 0, attribute, kind=ctypes.c_int64) == value


def test_word_fill_and_reduction(s):
    s.ok("aclrtMemsetD32Async", s.block, 64, 0x01020304, 16, s.stream)
    s.ok("aclrtReduceAsync", s.block, s.block + 32, 8, 10, 3, s.stream, None)
    s.ok("aclrtSynchronizeStream", s.stream)
    assert s.download(s.block, 3, np.int32).tolist() == [0x02040608, 0x02040608, 0x01020304]


@pytest.mark.parametrize("queued", [False, True])
def test_a_batch_is_its_copies(s, queued):
    sources = words(BYTES.ctypes.data + 1, BYTES.ctypes.data + 40)
    to_device = struct.pack("IIII16x", 0, 1, 0, 0)
    batch = words(s.block, s.block + 2), words(2, 8), sources, words(2, 1), 2
    name, stream = ("aclrtMemcpyBatchAsyncV2", [s.stream]) if queued else ("aclrtMemcpyBatchV2", [])
    s.ok(name, *batch, to_device, words(0), 1, *stream)
    assert contents(s)[:4] == [1, 2, 40, 0]


def upload_two(s, name, targets, sizes, *stream):
    """The status of the batch, and its failIndex."""
    sources = words(*[BYTES.ctypes.data + 1] * 2)
    batch = words(*targets), words(128, 128), sources, words(*sizes), 2
    to_device = struct.pack("IIII16x", 0, 1, 0, 0)
    return getattr(s, name)(*batch, to_device, words(0), 1, s.out, *stream), s.out[0]


def test_a_queued_batch_refuses_an_empty_copy_among_others(s):
    targets = s.block, s.block + 8
    assert upload_two(s, "aclrtMemcpyBatchAsync", targets, (8, 0), s.stream) == (107000, 1)


def test_a_batch_checks_every_direction_before_it_copies(s):
    assert upload_two(s, "aclrtMemcpyBatch", (s.block, s.pinned), (8, 8)) == (107000, 1)
    assert contents(s) == [0] * 64


def test_a_copy_that_fails_in_a_batch_has_no_index(s):
    targets = s.block, s.block + 8
    assert upload_two(s, "aclrtMemcpyBatch", targets, (8, 128)) == (107000, 2**64 - 1)


def test_pageable_memory_that_is_named_a_device_is_copied_all_the_same(s):
    s.ok("aclrtMemcpyAsync", s.pinned, 64, BYTES.ctypes.data, 64, D2H, s.stream)
    assert (ctypes.string_at(s.pinned, 64), s.rules) == (BYTES.tobytes(), ["memory.copy-kind"])


def test_the_950_reduces_uint32():
    acl = Acl(soc="950")
    block = acl.upload(np.uint32([1, 2**31, 2**31 + 1, 7]))
    acl.ok("aclrtReduceAsync", block, block + 8, 8, 11, 8, None, None)
    acl.ok("aclrtSynchronizeStream", None)
    assert acl.download(block, 2, np.uint32).tolist() == [2**31 + 1, 2**31]


def test_the_range_of_a_mapped_address_is_its_mapping(s):
    start = s.reserved + s.GRANULE
    s.ok("aclrtMapMem", start, s.GRANULE, 0, s.physical, 0)
    s.ok("aclrtMemGetAddressRange", start + 5, s.out, ctypes.byref(size := ctypes.c_size_t()))
    assert (s.out[0], size.value) == (start, s.GRANULE)


def test_pointer_attributes(s):
    def location(address):
        s.ok("aclrtPointerGetAttributes", address, s.out)
        return struct.unpack_from("II", s.out)

    s.ok("aclrtSetDevice", 1)
    assert [location(each) for each in (s.block + 5, s.pinned, s.host)] == [(1, 1), (0, 0), (0, 2)]
    assert s.block % 64 == s.pinned % 64 == 0


@pytest.mark.parametrize(("soc", "total", "charged"), [("Ascend910B4", 32, 96), ("950", 128, 64)])
def test_free_memory_follows_the_product_and_its_padding(soc, total, charged):
    acl, free, whole = Acl(soc=soc), ctypes.c_size_t(), ctypes.c_size_t()
    acl.malloc(33)
    acl.ok("aclrtGetMemInfo", 1, ctypes.byref(free), ctypes.byref(whole))
    assert (whole.value, whole.value - free.value) == (total << 30, charged)


def test_a_tensor_spans_mapped_chunks_that_keep_their_data(s):
    second = s.make("aclrtMallocPhysical", s.GRANULE, s.properties(), 0)
    seam = s.reserved + s.GRANULE
    s.ok("aclrtMapMem", s.reserved, s.GRANULE, 0, s.physical, 0)
    s.ok("aclrtMapMem", seam, s.GRANULE, 0, second, 0)
    s.ok("aclrtMemcpy", seam - 8, 16, np.float32([1, 2, 3, 4]).tobytes(), 16, H2D)
    tensor = s.describe(seam - 8, [4], "FLOAT")
    assert s.run("aclnnMul", tensor, tensor, tensor) == 0

    for address in (s.reserved, seam):
        s.ok("aclrtUnmapMem", address)
    s.ok("aclrtMapMem", s.reserved, s.GRANULE, 0, second, 0)
    assert (s.download(s.reserved, 2, np.float32).tolist(), s.rules) == ([9, 16], [])
    assert s.aclrtMemset(seam - 8, 16, 0, 16) != 0
    assert s.rules == ["memory.out-of-bounds"]


def test_half_precision_helpers_saturate(acl):
    values = [1, 1 + 2**-11, 1 + 3 * 2**-11, 1e6, -np.inf, np.nan, 2**-24]
    codes = [0x3C00, 0x3C00, 0x3C02, 0x7BFF, 0xFBFF, 0x7BFF, 1]
    assert list(map(acl.aclFloatToFloat16, values)) == codes
    assert list(map(acl.aclFloat16ToFloat, (0x7C00, 0x7E00, 0x7FFF))) == [65536, 98304, 131008]


def test_addresses_come_round_again_so_that_the_address_space_lasts(acl):
    addresses = set()
    for _ in range(200):
        address = acl.malloc(8 << 30)
        addresses.add(address)
        acl.ok("aclrtFree", address)
    assert 4 < len(addresses) <= 32
