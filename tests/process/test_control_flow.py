"""Exits, forks, jumps and thread ends that meet a call: each works, or stops with its cause."""

import sys
from pathlib import Path

import pytest
from support.programs import compile_program, run_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def run(tmp_path):
    program = compile_program(Path(__file__).with_name("control_flow.cpp"))
    return lambda name, **settings: run_program(program, tmp_path, name, **settings)


def test_exit_while_a_thread_multiplies(run):
    for _ in range(3):
        outcome = run("exit_during_products", checks="all,-memory.leak,-handle.leak")
        assert outcome[:3] == (0, "", "")


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("destructor_joins_products", "joined\n"),
        ("fork_during_products", "20\n"),
        ("fork_handler_waits_for_a_call", "3\n"),
        ("child_releases_what_it_inherits", "0\n"),
        ("cancel_a_wait", "1 0\n"),
        ("key_destructor_calls", "0\n"),
        ("main_ends_first", "last\n"),
        ("main_ends_and_never_called", "last\n"),
        ("handler_wakes_the_helper", "0\n"),
    ],
)
def test_a_correct_program_runs_silently(run, name, output):
    assert run(name)[:3] == (0, output, "")


def test_children_forked_after_queries_use_the_device_and_answer_for_themselves(run):
    outcome = run("fork_after_queries")
    assert (outcome.status, outcome.stdout.split()) == (0, ["0", "0", "0", "0", "70"])
    assert [one["rule"] for one in outcome.findings if one["severity"] != "note"] == [
        "memory.invalid-free"
    ]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("callback_throws", "a callback was left by an exception"),
        ("callback_ends_its_thread", "or by pthread_exit"),
        ("callback_jumps", "by longjmp"),
        ("callback_jumps_and_calls_from_deeper", "by longjmp"),
        ("handler_jumps", "by longjmp"),
    ],
)
def test_leaving_a_call_sideways_stops_the_run(run, name, cause):
    outcome = run(name)
    first, fix = outcome.stderr.splitlines()
    assert (outcome.status, cause in first, fix.startswith("  fix: ")) == (70, True, True)


@pytest.mark.parametrize(("level", "status"), [("error", 70), ("never", 0)])
def test_a_call_from_a_handler_that_interrupted_a_call_fails(run, level, status):
    outcome = run("handler_calls", fail_on=level)
    assert outcome[:2] == (status, "500000\n")
    assert "aclrtGetDeviceCount is called from a signal handler" in outcome.stderr


def test_a_signal_handler_alone_hides_no_deadlock(run):
    assert run("handler_has_nobody_to_wake").rules == ["stream.deadlock"]
