"""The fixture of aclnn_emu/gtest.h, and death tests on it."""

import json
import shutil
from pathlib import Path

import pytest
from support.programs import cli, compile_program, execute, require_tool


@pytest.fixture(scope="module")
def cases():
    is_present = shutil.which("pkg-config") and not execute(["pkg-config", "gtest_main"]).status
    require_tool(is_present, "GoogleTest (libgtest-dev)")
    libraries = execute(["pkg-config", "--libs", "gtest_main"]).stdout.split()
    source = Path(__file__).parent / "programs" / "fixture_cases.cpp"
    return compile_program(source, libraries=libraries)


def test_a_failure_shows_its_finding(cases, tmp_path):
    outcome = cli("run", cases, "--gtest_filter=-*Death*", "--gtest_output=json", cwd=tmp_path)
    assert outcome.status == 1
    suites = json.loads((tmp_path / "test_detail.json").read_text())["testsuites"]
    failures = {
        test["name"]: "".join(each["failure"] for each in test.get("failures", ()))
        for suite in suites
        for test in suite["testsuite"]
    }
    assert failures["IsClean"] == failures["Claims"] == ""
    assert "warning[memory.leak]: device block #2 (24 bytes)" in failures["Leaks"]
    assert "fixture_cases.cpp:" in failures["Leaks"]
    assert "cannot be 'Z80'" in failures["DoesNotRun"]


def test_death_tests_do_not_fail_the_run(cases):
    outcome = cli("run", cases, "--gtest_filter=*Death*")
    assert outcome.status == 0, outcome.stdout + outcome.stderr
    assert "[  PASSED  ] 3 tests" in outcome.stdout
