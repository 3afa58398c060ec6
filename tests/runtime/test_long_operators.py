"""What other threads can do while one computes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.scene import Scene
from support.library import H2D, Acl

from aclnn_emu._capi.process import process

SIDE = 1024


class Product:
    """A matrix of ones times itself, on a thread of its own."""

    def __init__(self, waits=False, **settings):
        self.waits = waits
        self.s = s = Scene(Acl(**settings))
        self.factor, self.input = s.acl.tensor(np.ones((SIDE, SIDE), np.float32))
        self.product, self.output = s.acl.tensor(np.zeros((SIDE, SIDE), np.float32))
        self.stream, self.other = s.stream, s.side

    def _compute(self):
        self.s.ok("aclrtSetDevice", 0)
        self.s.launch("aclnnMatmul", self.factor, self.factor, self.product, 0, stream=self.stream)
        if self.waits:
            self.s.ok("aclrtSynchronizeStream", self.stream)

    @contextlib.contextmanager
    def underway(self):
        """Holds the machine's lock, so that the product cannot end before a call waits for it."""
        machine = process.machine
        with ThreadPoolExecutor(1) as thread:
            for _ in range(50):
                done = thread.submit(self._compute)
                while not done.done():
                    with machine.lock:
                        if machine.scheduler.computing:
                            yield
                            return
        pytest.fail("no call got in while the operator ran")

    @property
    def result(self):
        return set(np.unique(self.s.download(self.output, SIDE * SIDE, np.float32)))


def test_another_stream_goes_on_and_this_one_is_not_done(schedule):
    p = Product(waits=True, schedule=schedule)
    with p.underway():
        p.s.ok("aclrtMemsetAsync", p.s.block, 64, 7, 64, p.other)
        p.s.ok("aclrtSynchronizeStream", p.other)
        assert p.s.download(p.s.block, 64, np.uint8).tolist() == [7] * 64
        assert p.s.ask("aclrtStreamQuery", p.stream) == 1
        p.s.ok("aclrtSynchronizeStreamWithTimeout", p.stream, 1)  # a card would have been in time
    assert (p.result, p.s.rules) == ({SIDE}, [])


def test_a_racing_copy_is_reported_and_waits_for_the_operator():
    p = Product()
    zeros = np.zeros(SIDE * SIDE, np.float32)
    with p.underway():
        p.s.ok("aclrtMemcpy", p.input, zeros.nbytes, zeros.ctypes.data, zeros.nbytes, H2D)
    p.s.ok("aclrtSynchronizeDevice")
    assert (p.result, p.s.rules) == ({SIDE}, ["stream.missing-sync"])


def test_a_racing_task_is_reported_and_waits_for_the_operator():
    p = Product()
    with p.underway():
        p.s.ok("aclrtMemsetAsync", p.output, 4 * SIDE**2, 0, 4 * SIDE**2, p.other)
    p.s.ok("aclrtSynchronizeDevice")
    assert (p.result, p.s.rules) == ({0}, ["stream.race"])


def test_an_abort_lets_the_operator_end_and_is_traced(tmp_path):
    p = Product(trace=tmp_path / "trace.json", watch_numerics=1)
    with p.underway():
        p.s.ok("aclrtMemsetAsync", p.s.block, 64, 7, 64, p.other)
        p.s.ok("aclrtStreamAbort", p.stream)
        assert p.s.ask("aclrtStreamQuery", p.stream) == 0
    assert (p.result, p.s.rules) == ({SIDE}, [])
