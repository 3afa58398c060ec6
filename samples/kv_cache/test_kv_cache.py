"""Tests the cache with pytest: as a program in a fresh process, and in this one through ctypes."""

import ctypes
from ctypes import c_int64, c_void_p

import numpy as np
import pytest

LIBRARY = ("kv_cache.c", "workspace_pool.c")
OUT_OF_MEMORY = 207001
BATCH, CAPACITY, CHANNELS = 2, 8, 32
SCALES = np.linspace(0.01, 0.1, CHANNELS, dtype=np.float32)


@pytest.mark.aclnn(soc=["A2", "950"], schedule="late")
def test_the_demo_prints_its_codes(aclnn):
    run = aclnn.build("demo.c", *LIBRARY).run()

    assert (run.exit_code, run.stdout) == (0, "4 -10 127 0\n")


def test_the_demo_cleans_up_when_an_allocation_fails(aclnn):
    oom = aclnn.fault("aclrtMalloc", nth=3, status=OUT_OF_MEMORY)

    run = aclnn.build("demo.c", *LIBRARY).run(faults=[oom])

    assert run.exit_code == 1
    assert run.calls("aclnn*") == []


def test_the_planted_leak_is_reported(aclnn):
    program = aclnn.build("demo.c", *LIBRARY, flags="-DPLANT_LEAK")

    with aclnn.expect("handle.leak") as found:
        program.run(faults="aclrtMalloc@5")

    assert found.one().history["created"].api == "aclnnInplaceQuantScatterGetWorkspaceSize"


@pytest.mark.aclnn(schedule=["eager", "late"])
def test_the_planted_pool_mistake_is_reported(aclnn):
    program = aclnn.build("demo.c", *LIBRARY, flags="-DPLANT_EARLY_PUT")

    with aclnn.expect("memory.use-after-free") as found:
        program.run()

    assert found[0].history["released"].api == "mstxMemRegionsUnregister"


class Cache:
    def __init__(self, library):
        self.library, self.handle = library, c_void_p()
        sizes = map(c_int64, (BATCH, CAPACITY, CHANNELS))
        scales = c_void_p(SCALES.ctypes.data)
        assert library.kv_cache_create(*sizes, scales, ctypes.byref(self.handle)) == 0

    def append(self, tensor):
        values, tokens = c_void_p(tensor.address), c_int64(tensor.shape[1])
        return self.library.kv_cache_append(self.handle, values, tokens)

    def read(self):
        codes = np.empty((BATCH, CAPACITY, CHANNELS), np.int8)
        assert self.library.kv_cache_read(self.handle, c_void_p(codes.ctypes.data)) == 0
        return codes


@pytest.fixture
def cache(aclnn, aclnn_machine):
    aclnn_machine.synchronize()  # like any use of the device, it initialises and sets device 0
    cache = Cache(ctypes.CDLL(aclnn.build(*LIBRARY, shared=True).path))
    yield cache
    cache.library.kv_cache_destroy(cache.handle)


@pytest.mark.aclnn(schedule=["eager", "late", "random:1"])
def test_a_prompt_and_two_steps_match_numpy(cache, aclnn_machine):
    values = np.random.default_rng(0).normal(size=(BATCH, 7, CHANNELS)).astype(np.float16)
    parts = [aclnn_machine.tensor(part) for part in np.split(values, [5, 6], axis=1)]

    assert [cache.append(part) for part in parts] == [0, 0, 0]

    codes = cache.read()
    np.testing.assert_array_equal(codes[:, :7], np.clip(np.rint(values / SCALES), -128, 127))
    assert not codes[:, 7:].any()


def test_the_workspace_is_allocated_once(cache, aclnn_machine):
    token = aclnn_machine.tensor(np.ones((BATCH, 1, CHANNELS), np.float16))
    before = len(aclnn_machine.calls("aclrtMalloc"))

    assert [cache.append(token) for _ in range(4)] == [0] * 4

    assert len(aclnn_machine.calls("aclrtMalloc")) == before + 1


def test_an_append_that_failed_can_be_repeated(cache, aclnn_machine):
    token = aclnn_machine.tensor(np.ones((BATCH, 1, CHANNELS), np.float16))
    aclnn_machine.inject_fault("aclrtMalloc")

    assert [cache.append(token), cache.append(token)] == [OUT_OF_MEMORY, 0]

    assert cache.read()[0, :2, 0].tolist() == [100, 0]
