"""The ways to make a communicator, and operations in groups and captures."""

import ctypes
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.programs import REPOSITORY, compile_program, execute
from support.ranks import FP32, WAIT_FAILS, config, die, run_ranks, words

KINDS = pytest.mark.parametrize("kind", ["threads", "processes"])
TABLES = {
    "servers": {"server_list": [{"device": [{"rank_id": "1"}, {"rank_id": "0"}]}]},
    "ranks": {"version": "2.0", "rank_list": [{"rank_id": 0}, {"rank_id": 1}]},
}


def name_of(rank, comm):
    text = ctypes.create_string_buffer(128)
    rank.ok("HcclGetCommName", comm, text)
    return text.value.decode()


def total(rank, comm=None):
    rank.all_reduce(block := rank.floats(), comm=comm)
    assert rank.wait() == 0
    return rank.read(block)[0]


@pytest.mark.parametrize(("kind", "form"), [("threads", "servers"), ("processes", "ranks")])
def test_a_rank_table_serves_again_and_again(kind, form, tmp_path):
    table = tmp_path / "rank table.json"
    table.write_text(json.dumps(TABLES[form], indent=1), "utf-8-sig", newline="\r\n")

    def body(rank):
        first = rank.handle("HcclCommInitClusterInfo", bytes(table), rank.number)
        found = [name_of(rank, first), total(rank, first)]
        rank.ok("HcclCommDestroy", first)
        second = rank.handle(
            "HcclCommInitClusterInfoConfig", bytes(table), rank.number, config("é")
        )
        assert rank.handle("HcclCommGetHandleWithName", "é".encode()) == second
        return [*found, total(rank, second)]

    assert run_ranks(body, 2, kind, joins=False) == ([["hccl_world_group", 3, 3]] * 2, [])


def test_two_jobs_with_one_table_do_not_meet(tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(TABLES["ranks"]))
    program = compile_program(REPOSITORY / "tests/collectives/two_jobs.c")

    def job(late_rank, value):
        return execute([program, late_rank, value], env={"ACLNN_EMU_DEVICES": "2"}, cwd=tmp_path)

    with ThreadPoolExecutor() as threads:
        outcomes = list(threads.map(job, (0, 1), (1, 100)))
    assert [each[:3] for each in outcomes] == [(0, "2 2 ", ""), (0, "200 200 ", "")]


@KINDS
def test_a_part_has_its_own_ranks_and_outlives_the_whole(kind):
    def body(rank):
        part = rank.split([2, 0] if rank.number != 1 else [1], number=7)
        assert name_of(rank, part) == name_of(rank, rank.comm) + "_sub_7"
        rank.ok("HcclCommDestroy", rank.comm)
        place = rank.ask("HcclGetRankId", part), rank.ask("HcclGetRankSize", part)
        return *place, total(rank, part)

    assert run_ranks(body, 3, kind) == ([(1, 2, 4), (0, 1, 2), (0, 2, 4)], [])


def test_in_a_group_one_thread_joins_twice_and_both_ranks_send_first():
    def body(rank):
        comms, streams, blocks = [], [], []
        rank.ok("HcclGroupStart")
        for number in range(2):
            rank.ok("aclrtSetDevice", number)
            comms.append(rank.handle("HcclCommInitRootInfo", 2, rank.root_info, number))
            streams.append(rank.make("aclrtCreateStream"))
            rank.number = number
            blocks.append((rank.floats(), rank.floats()))
        rank.ok("HcclGroupEnd")
        rank.ok("HcclGroupStart")
        for number in range(2):
            for name, block in zip(("Send", "Recv"), blocks[number], strict=True):
                rank.ok("HcclGroupStart")
                rank.ok(f"Hccl{name}", block, 4, FP32, 1 - number, comms[number], streams[number])
                rank.ok("HcclGroupEnd")
        rank.ok("HcclGroupEnd")
        assert list(map(rank.aclrtSynchronizeStream, streams)) == [0, 0]
        return [rank.read(received)[0] for _, received in blocks]

    assert run_ranks(body, 1, joins=False, devices=2) == ([[2, 1]], [])


def captured(rank, block):
    rank.ok("aclmdlRICaptureBegin", rank.stream, 2)
    rank.all_reduce(block)
    return rank.handle("aclmdlRICaptureEnd", rank.stream)


@KINDS
def test_a_captured_collective_runs_at_each_replay(kind, schedule):
    def body(rank):
        model = captured(rank, block := rank.floats())
        before = rank.read(block)[0]
        for _ in range(3):
            rank.ok("aclmdlRIExecuteAsync", model, rank.stream)
        return before, total(rank), rank.read(block)[0]

    assert run_ranks(body, 2, kind, schedule=schedule) == ([(1, 3, 12), (2, 3, 12)], [])


def test_ranks_must_replay_the_same_capture():
    def body(rank):
        models = [captured(rank, rank.floats()) for _ in range(2)]
        rank.ok("aclmdlRIExecuteAsync", models[rank.number], rank.stream)
        return rank.wait()

    job = run_ranks(body, 2)
    assert (job.rules, job.results) == (["collective.mismatch"], [507011] * 2)


def test_a_collective_runs_with_no_further_call(schedule):
    def body(rank):
        if rank.number == 0:
            status = total(rank)
            (rank.folder / "done").touch()
            return status
        rank.ok("aclrtMemsetAsync", block := rank.floats(), 16, 0, 16, rank.stream)
        rank.all_reduce(block)
        while not (rank.folder / "done").exists():
            time.sleep(0.01)
        return rank.wait()

    assert run_ranks(body, 2, "processes", schedule=schedule) == ([1, 0], [])


def test_a_crash_leaves_no_socket_and_no_file():
    def own_sockets():
        lines = Path("/proc/net/unix").read_text().splitlines()
        return [line for line in lines if seed in line]

    def body(rank):
        kinds = [os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists()]
        if rank.number:
            rank.hccl("Barrier")
            assert rank.wait() == WAIT_FAILS
            return rank.root_info.value.split()[-1].decode(), kinds
        return die()

    seed, kinds = run_ranks(body, 2, "processes").results[1]
    assert own_sockets() == []
    assert [kind for kind in kinds if seed in kind or "/dev/shm" in kind] == []


@KINDS
def test_two_ranks_cannot_share_a_device(kind):
    def body(rank):
        rank.ok("aclrtSetDevice", 0)
        return rank.HcclCommInitRootInfo(2, rank.root_info, rank.number, words([0]))

    job = run_ranks(body, 2, kind, joins=False)
    assert job.results == [1, 1]
    assert "ranks 0 and 1 share device 0" in job.findings[0]["message"]


@KINDS
def test_a_number_is_taken_once_and_an_absent_rank_times_out(kind, monkeypatch):
    monkeypatch.setenv("HCCL_CONNECT_TIMEOUT", "2")

    def body(rank):
        (rank.folder / f"ready {rank.number}").touch()
        while len(list(rank.folder.glob("ready *"))) < 2:
            time.sleep(0.01)
        return rank.HcclCommInitRootInfo(2, rank.root_info, 0, words([0]))

    job = run_ranks(body, 2, kind, joins=False)
    assert (sorted(job.results), set(job.rules)) == ([1, 9], {"call.failed"})
