"""Seeded sequences of operations against NumPy, and the same with one rank going wrong."""

import functools
from pathlib import Path

import numpy as np
import pytest
from support import collective_steps as steps
from support.ranks import WAIT_FAILS, run_ranks

SCHEDULES = ("eager", "late", "random:7")


def assert_right(sequence, kind, **settings):
    def body(rank):
        parts = [step[rank.number] for step in sequence if step[rank.number]]
        blocks = [steps.queue(rank, part) for part in parts]
        assert rank.wait() == 0
        rank.ok("HcclCommDestroy", rank.comm)
        for part, block in zip(parts, blocks, strict=True):
            found = rank.download(block, part.after.size, part.after.dtype)
            assert found.tobytes() == part.after.tobytes(), part
        return "right"

    size = len(sequence[0])
    assert run_ranks(body, size, kind, **settings) == (["right"] * size, [])


@pytest.mark.parametrize("kind", ["threads", "processes"])
@pytest.mark.parametrize("size", range(2, 9))
def test_a_valid_sequence_gives_numpys_bytes_and_no_finding(size, kind):
    rng = np.random.default_rng([size, len(kind)])
    sequence = [steps.draw_step(rng, size, each) for each in rng.permutation(steps.KINDS * 2)]
    assert_right(sequence, kind, schedule=SCHEDULES[(size + len(kind)) % 3])


def test_buffers_of_several_rounds_among_threads_and_processes_together():
    rng = np.random.default_rng(0)
    kinds = [steps.all_reduce] * 2 + [steps.reduce, steps.all_to_all_v, steps.batch]
    assert_right([steps.draw_step(rng, 3, each, 1_100_000) for each in kinds], "pairs")


@pytest.mark.parametrize(("size", "kind"), [(2, "threads"), (5, "pairs")])
def test_a_large_sum_goes_in_the_order_of_the_ranks_and_leaves_no_memory(size, kind):
    """There are more pieces than slots, and the last piece is short."""
    count = (9 << 20) // 4 + 1
    values = np.random.default_rng(size).random((size, count), np.float32)
    total = functools.reduce(np.add, values)

    def body(rank):
        rank.all_reduce(block := rank.upload(values[rank.number]), count)
        assert rank.wait() == 0
        rank.hccl("Barrier")
        assert rank.wait() == 0
        is_right = np.array_equal(rank.download(block, count, np.float32), total)
        return is_right, Path("/proc/self/maps").read_text().count("memfd:aclnn-emu") - before

    before = Path("/proc/self/maps").read_text().count("memfd:aclnn-emu")
    assert run_ranks(body, size, kind) == ([(True, 0)] * size, [])


def test_a_single_rank_copies():
    rng = np.random.default_rng(1)
    kinds = [each for each in steps.KINDS if each is not steps.send_and_receive]
    assert_right([steps.draw_step(rng, 1, each) for each in kinds], "threads")


@pytest.mark.parametrize("kind", ["threads", "processes"])
@pytest.mark.parametrize("seed", range(len(steps.MISTAKES)))
def test_one_ranks_mistake_is_found_once_and_fails_every_wait(seed, kind):
    trial = steps.Trial(seed, kind)
    job = run_ranks(trial.run, trial.size, kind, schedule=SCHEDULES[seed % 3])
    (finding,) = job.findings
    assert finding["rule"] in trial.rules
    assert f"rank {trial.culprit}" in [party["role"] for party in finding["history"]]
    assert trial.word in finding["message"]
    others = [result for rank, result in enumerate(job.results) if rank != trial.culprit]
    assert [status for status, _ in others] == [WAIT_FAILS] * len(others)
