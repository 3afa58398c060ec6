"""Sanitizers and gdb keep working."""

import shutil

import pytest
from support.programs import cli, execute, require_tool, run_program


@pytest.fixture(scope="module")
def sanitized(host_source):
    return host_source.built(sanitize=True)


def test_a_correct_program_has_no_sanitizer_report(sanitized, tmp_path):
    outcome = run_program(sanitized, tmp_path, "correct")
    assert (outcome.status, outcome.stderr) == (0, "")


def test_a_cxx_program_may_delete_what_we_allocate(source, tmp_path):
    outcome = run_program(source("shape.cpp").built(sanitize=True), tmp_path)
    assert (outcome.status, outcome.stderr) == (0, "")


@pytest.mark.parametrize(("scenario", "mark"), [("early_read", "read"), ("dereference",) * 2])
def test_our_findings_come_alone_under_the_sanitizers(
    scenario, mark, sanitized, host_source, tmp_path
):
    outcome = run_program(sanitized, tmp_path, scenario)
    assert [record["location"] for record in outcome.findings] == [host_source.place(mark)]
    assert outcome.status == 70
    assert "Sanitizer" not in outcome.stderr


def test_run_sanitize_catches_an_over_read_inside_a_copy(host_source):
    outcome = cli("run", "--sanitize", host_source.path, "--", "over_read")
    assert outcome.status == 1
    assert "heap-buffer-overflow" in outcome.stderr
    assert f"host.c:{host_source.line('over')}" in outcome.stderr


def test_the_sanitizer_sees_the_end_of_a_pinned_block(sanitized, host_source, tmp_path):
    text = run_program(sanitized, tmp_path, "past_pinned").stderr
    assert "READ of size 1" in text
    assert f"host.c:{host_source.line('past')}" in text


def test_a_scalar_wider_than_its_variable_is_caught(sanitized, host_source, tmp_path):
    text = run_program(sanitized, tmp_path, "wide_scalar").stderr
    assert "stack-buffer-overflow" in text
    assert f"host.c:{host_source.line('scalar')}" in text


def test_the_programs_own_leaks_are_still_found(sanitized, tmp_path):
    text = run_program(sanitized, tmp_path, "host_leak").stderr
    assert text.count("leak of") == 1
    assert "in host_leak" in text


@pytest.mark.parametrize(("scenario", "mark"), [("repeat", "repeat"), ("early_read", "read")])
def test_gdb_stops_once_with_the_programs_stack(scenario, mark, host_program, host_source):
    require_tool(shutil.which("gdb"), "gdb")
    commands = [
        "set breakpoint pending on",
        "break aclnn_emu_on_finding",
        "handle SIGSEGV nostop noprint pass",
        "run",
        "backtrace",
        "continue",
    ]
    options = [word for command in commands for word in ("-ex", command)]
    outcome = execute(["gdb", "-nx", "-batch", *options, "--args", host_program, scenario])
    assert f"host.c:{host_source.line(mark)}\n" in outcome.stdout, outcome
    assert "exited with code 0106" in outcome.stdout  # 70, in octal
