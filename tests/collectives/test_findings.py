"""Ranks that wait in vain are found, and slow ones are not."""

import os
import threading
import time

import numpy as np
import pytest
from support.ranks import FP32, SUM, WAIT_FAILS, die, run_ranks, words

KINDS = pytest.mark.parametrize("kind", ["threads", "processes"])
SLOW_SECONDS = 1.5  # well past the time in which a deadlock is reported


def lines_by_rank(finding):
    return {party["role"]: party["frames"][0]["line"] for party in finding["history"]}


def functions_by_rank(finding):
    return sorted((party["role"], party["api"]) for party in finding["history"])


@KINDS
def test_a_mismatch_names_each_ranks_line_and_the_odd_one_first(kind):
    def body(rank):
        arguments = rank.floats(), 4, FP32
        if rank.number == 1:
            rank.HcclBroadcast(*arguments, 1, rank.comm, rank.stream)
        else:
            rank.HcclBroadcast(*arguments, 0, rank.comm, rank.stream)
        first = rank.wait()
        rank.hccl("Barrier")
        return first, rank.wait(), rank.ask("HcclGetCommAsyncError", rank.comm)

    job, line = run_ranks(body, 2, kind), body.__code__.co_firstlineno
    (finding,) = job.findings
    assert list(lines_by_rank(finding).items()) == [("rank 1", line + 3), ("rank 0", line + 5)]
    assert job.results == [(WAIT_FAILS, WAIT_FAILS, 1)] * 2


def test_a_mismatch_does_not_wait_for_a_rank_that_is_elsewhere():
    def body(rank):
        if rank.number:
            rank.all_reduce(rank.floats(), rank.number)
            return rank.wait()
        while not rank.ask("HcclGetCommAsyncError", rank.comm):
            time.sleep(0.02)
        return "told"

    job = run_ranks(body, 3)
    assert (job.rules, job.results) == (["collective.mismatch"], ["told", WAIT_FAILS, WAIT_FAILS])


def test_uneven_counts_are_compared_pair_by_pair():
    def body(rank):
        sent, expected = words([1, 1]), words([1 + rank.number, 1])
        sides = rank.floats(), sent, words([0, 1]), FP32, rank.floats(), expected, words([0, 2])
        rank.hccl("AlltoAllV", *sides, FP32)
        return rank.wait()

    job = run_ranks(body, 2)
    assert "rank 0 sends 1 of FP32 to rank 1, which expects 2 of FP32" in job.findings[0]["message"]
    assert job.results == [WAIT_FAILS] * 2


def test_a_send_and_its_receive_must_agree():
    def body(rank):
        function = ("Send", "Recv")[rank.number]
        rank.hccl(function, rank.floats(), 3 + rank.number, FP32, 1 - rank.number)
        return rank.wait()

    job = run_ranks(body, 2)
    assert (job.rules, job.results) == (["collective.mismatch"], [WAIT_FAILS] * 2)


@KINDS
def test_ranks_that_join_with_different_sizes_are_refused(kind):
    def body(rank):
        return rank.HcclCommInitRootInfo(2 + rank.number, rank.root_info, rank.number, words([0]))

    job = run_ranks(body, 2, kind, joins=False)
    assert (job.rules, job.results) == (["collective.mismatch"], [1, 1])


@KINDS
@pytest.mark.parametrize("polls", [False, True])
def test_a_ring_that_sends_first_is_a_deadlock(kind, polls):
    def body(rank):
        rank.hccl("Send", rank.floats(), 4, FP32, (rank.number + 1) % 3)
        rank.hccl("Recv", rank.floats(), 4, FP32, (rank.number - 1) % 3)
        while polls and rank.ask("aclrtStreamQuery", rank.stream):
            time.sleep(0.01)
        return rank.wait()

    job = run_ranks(body, 3, kind)
    assert (job.rules, job.results) == (["stream.deadlock"], [WAIT_FAILS] * 3)
    assert functions_by_rank(job.findings[0]) == [(f"rank {n}", "HcclSend") for n in range(3)]


@KINDS
def test_hosts_that_wait_on_different_communicators_are_a_deadlock(kind):
    def body(rank):
        comms = rank.comm, rank.split([0, 1])
        side, event = rank.make("aclrtCreateStream"), rank.make("aclrtCreateEvent")
        rank.all_reduce(rank.floats(), comm=comms[rank.number])
        rank.ok("aclrtSetOpWaitTimeout", 1868)  # as torch_npu does
        rank.ok("aclrtRecordEvent", event, rank.stream)
        rank.ok("aclrtStreamWaitEvent", side, event)
        rank.ok("aclrtSynchronizeStream", side)
        return rank.wait()

    job = run_ranks(body, 2, kind)
    assert (job.rules, job.results) == (["stream.deadlock"], [WAIT_FAILS] * 2)


def test_a_thread_that_ends_without_its_call_is_a_deadlock():
    def body(rank):
        if rank.number:
            rank.all_reduce(rank.floats())
        return rank.wait()

    job = run_ranks(body, 2)
    assert (job.rules, job.results) == (["stream.deadlock"], [0, WAIT_FAILS])


@KINDS
def test_a_slow_rank_and_a_slow_second_thread_are_no_finding(kind):
    def send_late(rank, block):
        time.sleep(SLOW_SECONDS)
        rank.ok("aclrtSetDevice", rank.number)
        stream = rank.make("aclrtCreateStream")
        rank.hccl("Send", block, 4, FP32, 1 - rank.number, stream=stream)
        rank.ok("aclrtSynchronizeStream", stream)

    def body(rank):
        block = rank.floats()
        if rank.number < 2:
            (sender := threading.Thread(target=send_late, args=(rank, rank.floats()))).start()
            rank.hccl("Recv", block, 4, FP32, 1 - rank.number)
            assert rank.wait() == 0
            sender.join()
        rank.all_reduce(block)
        return rank.wait(), rank.read(block)

    assert run_ranks(body, 3, kind) == ([(0, [6] * 4)] * 3, [])


def test_a_killed_rank_is_lost_though_its_child_lives_on():
    def body(rank):
        if rank.number == 0:
            rank.all_reduce(rank.floats())
            status = rank.wait()
            (rank.folder / "found").touch()
            return status, rank.ask("HcclGetCommAsyncError", rank.comm)
        if os.fork() == 0:
            while rank.folder.exists() and not (rank.folder / "found").exists():
                time.sleep(0.02)
        return die()

    job = run_ranks(body, 2, "processes")
    assert (job.rules, job.results) == (["collective.rank-lost"], [(WAIT_FAILS, 21), None])
    named = [("rank 0", "HcclAllReduce"), ("rank 1", "HcclCommInitRootInfo")]
    assert functions_by_rank(job.findings[0]) == named


def test_a_rank_killed_among_its_rounds_is_lost():
    def body(rank):
        count = 4 << 20
        block = rank.floats(count)
        for _ in range(200):
            rank.all_reduce(block, count)
        if rank.number == 1:
            time.sleep(0.05)
            die()
        return rank.wait()

    job = run_ranks(body, 3, "processes")
    assert set(job.rules) == {"collective.rank-lost"}
    assert job.results == [WAIT_FAILS, None, WAIT_FAILS]


def test_an_aborted_stream_takes_its_rank_out():
    has_aborted = threading.Barrier(2)

    def body(rank):
        if rank.number:
            rank.hccl("Recv", rank.floats(), 4, FP32, 0)
            rank.ok("aclrtStreamAbort", rank.stream)
        has_aborted.wait()
        rank.hccl("Barrier")
        return rank.wait()

    job = run_ranks(body, 2)
    assert (job.rules, job.results) == (["collective.rank-lost"], [WAIT_FAILS] * 2)


@pytest.mark.parametrize(
    ("mistake", "rule"),
    [("read", "stream.missing-sync"), ("fill", "stream.race"), ("free", "memory.use-after-free")],
)
def test_a_collectives_buffers_are_watched(mistake, rule, schedule):
    def body(rank):
        block, side = rank.floats(), rank.make("aclrtCreateStream")
        rank.all_reduce(block)
        if rank.number:
            {
                "read": lambda: rank.read(block),
                "fill": lambda: rank.ok("aclrtMemsetAsync", block, 16, 0, 16, side),
                "free": lambda: rank.ok("aclrtFree", block),
            }[mistake]()
        return rank.aclrtSynchronizeDevice()

    job = run_ranks(body, 2, "processes", schedule=schedule)
    assert (job.rules, job.findings[0]["ranks"], job.results) == ([rule], [1], [0, 0])
    assert "HcclAllReduce" in [party["api"] for party in job.findings[0]["history"]]


@pytest.mark.parametrize("meets", [True, False])
def test_a_barrier_orders_the_streams_of_one_process(meets):
    blocks, has_queued = {}, threading.Barrier(2)

    def body(rank):
        rank.ok("aclrtDeviceEnablePeerAccess", 1 - rank.number, 0)
        if rank.number == 0:
            blocks[0] = rank.floats()
            rank.ok("aclrtMemsetAsync", blocks[0], 16, 0, 16, rank.stream)
        has_queued.wait()
        if meets:
            rank.hccl("Barrier")
        if rank.number == 1:
            rank.ok("aclrtMemsetAsync", blocks[0], 16, 1, 16, rank.stream)
        has_queued.wait()
        return rank.wait()

    assert run_ranks(body, 2).rules == ([] if meets else ["stream.race"])


def test_unwritten_bytes_may_be_moved_but_not_reduced():
    def body(rank):
        blank, target = rank.malloc(16), rank.malloc(32)
        rank.hccl("AllGather", blank, target, 4, FP32)
        rank.hccl("AllReduce", blank if rank.number else rank.floats(), target, 4, FP32, SUM)
        return rank.wait()

    (finding,) = run_ranks(body, 2).findings
    assert finding["message"].startswith("HcclAllReduce reads bytes 0..16")


@pytest.mark.parametrize("rule", ["memory.out-of-bounds", "memory.not-device"])
def test_a_bad_buffer_is_reported_once_and_fails_every_wait(rule):
    host = np.zeros(1000, np.float32)

    def body(rank):
        bad = rank.floats() if rule == "memory.out-of-bounds" else host.ctypes.data
        rank.all_reduce(bad if rank.number else rank.floats(1000), 1000)
        return rank.wait()

    job = run_ranks(body, 2)
    assert (job.rules, job.results) == ([rule], [WAIT_FAILS] * 2)


@pytest.mark.parametrize("fault", ["HcclAllReduce@2", "device@2"])
def test_an_injected_fault_reaches_the_other_rank_and_blames_nobody(fault):
    def body(rank):
        block = rank.floats()
        status = rank.HcclAllReduce(block, block, 4, FP32, SUM, rank.comm, rank.stream)
        status = status or rank.wait()
        rank.ok("HcclCommDestroy", rank.comm)
        return status

    job = run_ranks(body, 2, fault=fault)
    own = 507035 if "device" in fault else 4
    assert (job.rules, sorted(job.results)) == (["call.failed"], [own, WAIT_FAILS])
