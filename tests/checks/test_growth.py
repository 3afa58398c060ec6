"""Long runs cost no more per launch than short ones, and their races are still found."""

import itertools
import sys

import numpy as np
import pytest
from support.library import Acl
from support.programs import run_program

from aclnn_emu._capi.process import process
from aclnn_emu._checks import ordering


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
    logs = [
        log
        for each in process.machine.memory.find(block).notes.values()
        if isinstance(each, dict)
        for log in each.values()
    ]
    assert 200 <= sum(log.weight for log in logs) < 300


def test_memory_levels_off(source, tmp_path):
    outcome = run_program(source("endurance.c").built(), tmp_path, "60000")
    assert (outcome.status, outcome.stderr) == (0, "")
    *_, earlier, _, last = (int(line.split()[2]) for line in outcome.stdout.splitlines())
    assert (last - earlier) * 1024 / 24000 < 100  # bytes a launch, less than its record takes
