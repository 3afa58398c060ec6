"""The trace keeps to the Trace Event Format, and holds what the manual says."""

import json
from collections import defaultdict

import pytest
from support.programs import REPOSITORY, cli, compile_program

from aclnn_emu._trace.drawing import draw
from aclnn_emu._trace.excerpts import Excerpts

RUNS = "tests/tracing/programs/runs.cpp"
STREAMS = "samples/course/4_streams.cpp"


def events_of(path):
    return json.loads(path.read_text())


def slices_of(events):
    """Checks that durations nest on each track, in order of time, and pairs their ends."""
    open_on, latest, slices = defaultdict(list), defaultdict(float), []
    for event in (each for each in events if each["ph"] in "BE"):
        track = event["pid"], event["tid"]
        assert event["ts"] >= latest[track]
        latest[track] = event["ts"]
        if event["ph"] == "B":
            open_on[track].append(event)
        else:
            begin = open_on[track].pop()
            assert begin["name"] == event["name"]
            slices.append(begin | {"end": event["ts"]})
    assert not any(open_on.values())
    return slices


def flows_of(events):
    """Each flow as the names of the two slices that enclose its ends."""
    slices, ends = slices_of(events), defaultdict(dict)
    for event in (each for each in events if each["ph"] in "sf"):
        around = [
            each
            for each in slices
            if each["tid"] == event["tid"] and each["ts"] <= event["ts"] <= each["end"]
        ]
        ends[event["id"]][event["ph"]] = (event["ts"], f"{around[0]['cat']} {around[0]['name']}")
    assert all(each["s"][0] <= each["f"][0] for each in ends.values())
    return [(each["s"][1], each["f"][1]) for each in ends.values()]


def tracks_of(events):
    return {each["args"]["name"] for each in events if each["name"] == "thread_name"}


def test_tracks_flows_and_the_counter(traced, schedule):
    path, outcome = traced(STREAMS, schedule=schedule)
    events = events_of(path)
    assert (outcome.status, outcome.stderr) == (0, "")
    assert (events[0]["name"], events[0]["args"]["version"]) == ("aclnn_emu_trace", 1)
    assert all({"ph", "name", "pid", "tid"} <= each.keys() for each in events)
    assert tracks_of(events) == {"thread #1", "stream #1", "stream #2"}
    flows = flows_of(events)
    assert flows.count(("call aclnnMulGetWorkspaceSize", "call aclnnMul")) == 2
    assert flows.count(("call aclnnMul", "task aclnnMul")) == 2
    assert ("task aclrtRecordEvent", "task wait for event #1") in flows
    counted = [each["args"]["bytes"] for each in events if each["ph"] == "C"]
    assert max(counted) >= 3 * 12 + 2 * 512
    assert counted[-1] == 0
    assert '"isUnfinished":false' in draw(str(path))[0]


def test_each_host_thread_has_a_track(traced):
    events = events_of(traced(RUNS, "threads")[0])
    assert {"thread #1", "thread #2", "thread #3"} <= tracks_of(events)
    assert flows_of(events).count(("call aclnnMul", "task aclnnMul")) == 2


def test_it_is_whole_after_the_program_is_killed(traced):
    path, outcome = traced(RUNS, "crash")
    assert outcome.status == -9
    assert slices_of(events_of(path))[-1]["name"] == "aclrtResetDevice"
    assert '"isUnfinished":true' in draw(str(path))[0]


@pytest.mark.parametrize("rule", ["stream.race", "memory.leak", "memory.host-access"])
def test_it_holds_the_findings(traced, rule):
    path, _ = traced(f"samples/mistakes/{rule}.c")
    assert [each["name"] for each in events_of(path) if each.get("cat") == "finding"] == [rule]


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [("gbk", "初始化设备"), ("utf-8-sig", "初始化设备"), ("latin-1", "café")],
)
def test_a_source_is_quoted_whatever_it_is_saved_as(encoding, comment, tmp_path):
    source = tmp_path / "main.c"
    source.write_bytes(f"int a;\r\n// {comment}\r\n".encode(encoding))
    assert Excerpts().around(str(source), 1) == {"1": "int a;", "2": f"// {comment}"}


def test_processes_of_one_run_share_it_and_the_next_run_replaces_it(tmp_path):
    program, path = compile_program(REPOSITORY / STREAMS), tmp_path / "trace.json"
    for _ in range(2):
        assert (
            cli("run", "--trace", path, "sh", "--", "-c", '"$0" & "$0"; wait', program).status == 0
        )
        assert len({each["pid"] for each in slices_of(events_of(path))}) == 2


@pytest.mark.parametrize("flag", ["--trace", "--report"])
def test_a_source_that_is_taken_for_the_flags_value_is_kept(flag, tmp_path):
    source = tmp_path / "main.cpp"
    source.write_text("int main() {}")
    outcome = cli("run", flag, source)
    assert (outcome.status, source.read_text()) == (2, "int main() {}")
    assert "main.cpp" in outcome.stderr


def test_a_path_that_cannot_be_written_stops_the_run(tmp_path):
    outcome = cli("run", "--trace", tmp_path / "absent" / "trace.json", "true")
    assert outcome.status == 2
    assert "cannot write the trace" in outcome.stderr
