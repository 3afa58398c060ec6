"""A C++ program that embeds the emulator's own version of Python."""

import signal
import sysconfig
from pathlib import Path

import pytest
from support.programs import STRICT, compile_program, run_program

from aclnn_emu._toolkit.interpreter import libpython


@pytest.fixture
def run(tmp_path):
    library = Path(libpython())
    flags = [*STRICT, "-isystem", sysconfig.get_path("include")]
    libraries = [str(library), f"-Wl,-rpath,{library.parent}"]
    source = Path(__file__).with_name("embedding.cpp")
    program = compile_program(source, flags=flags, libraries=libraries)
    return lambda steps: run_program(program, tmp_path, *steps.split())


@pytest.mark.parametrize("end", ["close finalize", "finalize close", "close"])
def test_python_first_works_and_releases_may_follow_its_end(run, end):
    assert run(f"initialize open script {end}")[:3] == (0, "0\nscript\n0\n", "")


def test_a_call_after_py_finalize_is_explained_once_and_fails_the_run(run):
    outcome = run("initialize open finalize query query close")
    assert outcome[:2] == (70, "0\n500000\n500000\n0\n")
    first, fix = outcome.stderr.splitlines()
    assert "aclrtGetDeviceCount is called after Py_Finalize" in first
    assert "fix: call Py_Finalize after the last" in fix


def test_a_crash_in_the_interpreter_that_we_started_is_explained(run):
    outcome = run("open initialize script")
    assert outcome[:2] == (70, "0\n")
    assert "fix: call Py_Initialize before the first AscendCL call" in outcome.stderr


def test_an_abort_outside_python_gets_a_hint_and_stays_an_abort(run):
    outcome = run("open insist")
    assert outcome.status == -signal.SIGABRT
    assert "call Py_Initialize before the first AscendCL call" in outcome.stderr


def test_linking_python_without_using_it_is_silent(run):
    assert run("open close")[:3] == (0, "0\n0\n", "")
