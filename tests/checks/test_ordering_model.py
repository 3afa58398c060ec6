"""Random call sequences through the C ABI, judged by the brute-force model."""

import ctypes
import functools
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ordering_model as model
from support.library import D2H, Acl
from support.ordering_model import BUFFERS, HOST

SCHEDULES = ("eager", "late", "random:{seed}")
DEFAULT, SYNC, EQUAL = 4, 1, 1
HOST_FUNCTION = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
BYTES = model.SIDE * model.SIDE * 4


def poll(is_done):
    """A callback's thread may need a turn first, so no number of polls is enough."""
    give_up = time.monotonic() + 60
    while not is_done():
        assert time.monotonic() < give_up


class Runner:
    def __init__(self, schedule, **settings):
        self.acl = acl = Acl(devices=model.DEVICES, schedule=schedule, **settings)
        self.reads, self.streams, self.workspaces, self.buffers = {}, [], [], []
        self.callbacks = []
        self.one = acl.scalar(np.int32(1))
        self.link = functools.cache(self._make_link)
        for stream in range(model.STREAMS):
            device = model.device_of(stream)
            acl.ok("aclrtSetDevice", device)
            acl.ok("aclrtDeviceEnablePeerAccess", 1 - device, 0)
            self.streams.append(acl.make("aclrtCreateStream") if stream else None)
            self.workspaces.append(acl.malloc(512))
        for number, contents in enumerate(model.initial_contents()):
            acl.ok("aclrtSetDevice", number % model.DEVICES)
            if number < BUFFERS:
                self.buffers.append(acl.upload(contents))
            else:
                self.buffers.append(acl.make("aclrtMallocHost", BYTES))
                ctypes.memmove(self.buffers[-1], contents.ctypes.data, BYTES)

    def _make_link(self, link):
        acl = self.acl
        return {
            "plain": lambda: acl.make("aclrtCreateEvent"),
            "ex": lambda: acl.make("aclrtCreateEventExWithFlag", SYNC),
            "latched": lambda: acl.make("aclrtCreateEventWithFlag", SYNC),
            "notify": lambda: acl.make("aclrtCreateNotify", 0),
            "value": lambda: acl.upload(np.zeros(1, np.uint64)),
        }[link[0]]()

    def run(self, steps):
        with ThreadPoolExecutor(2) as threads:
            running = []
            for self.number, step in enumerate(steps):
                for other, result in running:
                    if model.clash(step, other):
                        result.result()
                if not step.means:
                    getattr(self, step.action)(step)
                    continue
                work = functools.partial(self.system_call, self.number, step)
                if "thread" in step.means:
                    running.append((step, threads.submit(work)))
                elif "callback" in step.means:
                    self.callbacks.append(HOST_FUNCTION(lambda _, work=work: work()))
                    self.acl.ok("aclrtLaunchHostFunc", self.on(step.actor), self.callbacks[-1], 0)
                else:
                    work()
            assert all(result.exception() is None for _, result in running)
        for device in range(model.DEVICES):
            self.sync_device(model.Step("sync_device", HOST, detail=device))
        return self

    def on(self, stream):
        self.acl.ok("aclrtSetDevice", model.device_of(stream))
        return self.streams[stream]

    def range_of(self, view):
        return self.buffers[view.buffer] + 4 * view.offset, 4 * view.shape[0]

    def add(self, step):
        acl, stream = self.acl, self.on(step.actor)
        left, right, out = (
            acl.describe(self.buffers[buffer], shape, "INT32", strides, offset, [BYTES // 4])
            for buffer, shape, strides, offset in step.reads + step.writes
        )
        _, size, executor = acl.prepare("aclnnAdd", left, right, self.one, out)
        acl.ok("aclnnAdd", self.workspaces[step.actor], size, executor, stream)

    def copy(self, step):
        ends = (*self.range_of(*step.writes), *self.range_of(*step.reads))
        self.acl.ok("aclrtMemcpyAsync", *ends, DEFAULT, self.on(step.actor))

    def fill(self, step):
        address, size = self.range_of(*step.writes)
        if step.actor != HOST:
            self.acl.ok("aclrtMemsetAsync", address, size, step.detail, size, self.on(step.actor))
        elif step.writes[0].buffer < BUFFERS:
            self.acl.ok("aclrtMemset", address, size, step.detail, size)
        else:
            ctypes.memset(address, step.detail, size)

    def read(self, step):
        address, size = self.range_of(*step.reads)
        if step.reads[0].buffer < BUFFERS:
            copy = ctypes.create_string_buffer(size)
            self.acl.ok("aclrtMemcpy", copy, size, address, size, D2H)
            self.reads[self.number] = copy.raw
        else:
            self.reads[self.number] = ctypes.string_at(address, size)

    def system_call(self, number, step):
        address, size = self.range_of(*step.reads, *step.writes)
        pinned, (source, sink) = (ctypes.c_char * size).from_address(address), os.pipe()
        try:
            if step.reads:
                self.reads[number] = os.read(source, os.write(sink, pinned))
            else:
                os.write(sink, bytes([step.detail]) * size)
                os.readv(source, [pinned])
        finally:
            os.close(source)
            os.close(sink)

    def record(self, step):
        kind, link, stream = step.detail[0], self.link(step.detail), self.on(step.actor)
        if kind == "value":
            self.acl.ok("aclrtValueWrite", link, 1, 0, stream)
        else:
            self.acl.ok(
                "aclrtRecordNotify" if kind == "notify" else "aclrtRecordEvent", link, stream
            )

    def wait(self, step):
        kind, link, stream = step.detail[0], self.link(step.detail), self.on(step.actor)
        if kind == "value":
            self.acl.ok("aclrtValueWait", link, 1, EQUAL, stream)
        elif kind == "notify":
            self.acl.ok("aclrtWaitAndResetNotify", link, stream, 0)
        else:
            self.acl.ok("aclrtStreamWaitEvent", stream, link)

    def sync_stream(self, step):
        self.acl.ok("aclrtSynchronizeStream", self.on(step.detail))

    def poll_stream(self, step):
        stream = self.on(step.detail)
        poll(lambda: self.acl.ask("aclrtStreamQuery", stream) == 0)

    def sync_event(self, step):
        self.acl.ok("aclrtSynchronizeEvent", self.link(step.detail))

    def poll_event(self, step):
        event = self.link(step.detail)
        poll(lambda: self.acl.ask("aclrtQueryEventStatus", event) == 1)

    def sync_device(self, step):
        self.acl.ok("aclrtSetDevice", step.detail)
        self.acl.ok("aclrtSynchronizeDevice")


@pytest.mark.parametrize("seed", range(25))
def test_valid_sequences_give_the_same_bytes_and_no_finding(seed):
    steps = model.Generator(seed).sequence(50)
    assert not model.unordered_pairs(steps)
    for schedule in SCHEDULES:
        runner = Runner(schedule.format(seed=seed)).run(steps)
        assert runner.acl.findings == [], schedule
        assert runner.reads == model.expected_reads(steps), schedule


@pytest.mark.parametrize("seed", range(200, 220))
def test_valid_pipelines_give_the_same_bytes_with_all_checks_as_with_none(seed):
    steps = model.PipelineGenerator(seed).sequence(40)
    for schedule, checks in itertools.product(SCHEDULES, ("all", "none")):
        runner = Runner(schedule.format(seed=seed), checks=checks).run(steps)
        assert runner.acl.findings == [], (schedule, checks)
        assert runner.reads == model.expected_reads(steps), (schedule, checks)


@pytest.mark.parametrize("seed", range(100, 112))
def test_a_dropped_wait_is_reported_exactly_when_it_was_necessary(seed):
    steps = model.Generator(seed).sequence(20)
    necessary = 0
    for dropped in (number for number, step in enumerate(steps) if step.action in model.WAITS):
        remaining = steps[:dropped] + steps[dropped + 1 :]
        expected = {
            "stream.missing-sync" if HOST in (first.actor, second.actor) else "stream.race"
            for first, second in model.unordered_pairs(remaining)
        }
        necessary += bool(expected)
        for schedule in SCHEDULES:
            runner = Runner(schedule.format(seed=seed)).run(remaining)
            assert set(runner.acl.rules) == expected, (dropped, steps[dropped], schedule)
    assert necessary
