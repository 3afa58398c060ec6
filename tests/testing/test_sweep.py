"""--fault and --fault-sweep under the launcher."""

import json
import re

import pytest
from support.programs import COMMAND, cli, execute

from aclnn_emu._base.faults import Fault
from aclnn_emu._cli import sweep
from aclnn_emu._toolkit.root import environment, toolkit_root
from aclnn_emu._toolkit.runs import LoggedCall


def rows(text):
    return re.findall(r"(?m)^  (\w+@\d+) +\S*?(\w+\.c):\d+ +(\w+)", text)


def test_the_table_names_each_kind_of_bad_error_path(scenarios, tmp_path):
    report = tmp_path / "report.jsonl"
    outcome = cli("run", "--fault-sweep", "--report", report, scenarios, "--", "error-paths")
    assert outcome.status == 70
    assert "[1/6] failing aclInit@1" in outcome.stderr
    assert "4 of 6 error paths go wrong" in outcome.stderr
    assert rows(outcome.stderr) == [
        ("aclrtMalloc@1", "scenarios.c", "crashes"),
        ("aclrtMalloc@2", "scenarios.c", "leaks"),
        ("aclrtMalloc@3", "scenarios.c", "misuses"),
        ("aclrtMemset@1", "scenarios.c", "ignores"),
    ]
    found = [json.loads(line)["rule"] for line in report.read_text().splitlines()]
    assert found == ["memory.leak", "memory.invalid-free"]


def test_a_hanging_error_path_is_stopped(scenarios, monkeypatch, capsys):
    monkeypatch.setattr(sweep, "_PATIENCE", 5)
    monkeypatch.setattr(sweep, "_LEAST_SECONDS", 2)
    monkeypatch.setattr(sweep.signal, "signal", lambda *_: None)
    assert sweep.sweep([str(scenarios), "hanging-path"], environment(toolkit_root())) == (0, True)
    assert ("aclrtMalloc@1", "scenarios.c", "hangs") in rows(capsys.readouterr().err)


def test_old_leaks_and_suppressed_recoveries_are_not_held_against_a_path(scenarios, tmp_path):
    suppressions = tmp_path / "known.toml"
    suppressions.write_text('[[suppress]]\nrule = "call.failed"\nfunction = "allocate"\n')
    outcome = cli("run", "--fault-sweep", "--suppress", suppressions, scenarios, "--", "leak")
    assert (outcome.status, rows(outcome.stderr)) == (0, [])
    assert "0 of 3 error paths go wrong" in outcome.stderr


def test_a_program_that_fails_anyway_is_not_swept(scenarios):
    outcome = cli("run", "--fault-sweep", scenarios)
    assert outcome.status == 3
    assert "fails with no fault injected" in outcome.stderr


def test_a_loop_is_swept_at_its_start_and_its_end():
    calls = [LoggedCall("aclrtMalloc", 0, "fallible", "1", "loop")] * 100
    calls += [
        LoggedCall("aclrtFree", 0, "other", "1", "a"),
        LoggedCall("aclInit", 100002, "fallible", "1", "b"),
        LoggedCall("aclnnAdd", 0, "launch", "1", "c"),
    ]
    mallocs = [Fault("aclrtMalloc", nth) for nth in (*range(1, 16), 100)]
    assert sweep.plan_faults(calls) == ([*mallocs, Fault("aclnnAdd"), Fault("device")], 84)


def test_a_misspelt_function_stops_the_run(scenarios):
    outcome = cli("run", "--fault", "aclnnAddGetWorkspaceSize,aclrtMaloc@2", scenarios)
    assert outcome.status == 2
    assert "did you mean aclrtMalloc" in outcome.stderr


def test_an_unfired_fault_fails_the_run_even_if_no_call_is_made(scenarios):
    for name in ("leak", "silent"):
        outcome = cli("run", "--fault", "aclrtMalloc@2", scenarios, "--", name)
        assert outcome.status == 70
        assert outcome.stderr.count("error[fault.unfired]") == 1


def test_a_sweep_of_some_functions_in_parallel_shows_a_repeated_leak_once(scenarios, tmp_path):
    report = tmp_path / "report.jsonl"
    options = ["--sweep-only", "ACLRTMEMSET, aclrtSync*", "--sweep-jobs", "2", "--report", report]
    outcome = cli("run", "--fault-sweep", *options, scenarios, "early-returns")
    assert "4 of 4 error paths go wrong" in outcome.stderr
    assert rows(outcome.stderr) == [("aclrtMemset@1", "scenarios.c", "leaks")]
    assert "also on 3 more paths" in outcome.stderr
    assert len(report.read_text().splitlines()) == 1


def test_parallel_runs_overlap_and_each_reads_the_whole_input(scenarios, tmp_path):
    (tmp_path / "input").write_text("text\n")
    script = """read word; echo "$word" >> read; touch "began$ACLNN_EMU_FAULT"
        [ -z "$ACLNN_EMU_FAULT" ] || until [ "$(ls began?* | wc -l)" = 3 ]; do sleep 0.1; done
        echo >> ended; exec "$0" early-returns"""
    options = ["--fault-sweep", "--sweep-only=aclrtMemset", "--sweep-jobs=3"]
    command = [*COMMAND, "run", *options, "--", "sh", "-c", script, scenarios]
    execute(["sh", "-c", '"$@" < input', "sh", *command], cwd=tmp_path)
    assert (tmp_path / "read").read_text() == "text\n" * 4
    assert (tmp_path / "ended").read_text() == "\n" * 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--fault-sweep", "--sweep-only", "aclrtMaloc"], "accepted: aclInit, aclrtMalloc"),
        (["--fault-sweep", "--sweep-jobs", "0"], "1 to 1024"),
        (["--sweep-jobs", "2"], "need --fault-sweep"),
    ],
)
def test_bad_options_of_the_sweep_are_refused(options, words, scenarios):
    outcome = cli("run", *options, scenarios, "leak")
    assert outcome.status == 2
    assert words in outcome.stderr
