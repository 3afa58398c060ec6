"""Tests as a user would write them. test_plugin.py runs them, and knows which must fail."""

import ctypes

import numpy as np
import pytest

import aclnn_emu


@pytest.fixture
def program(aclnn):
    return aclnn.build("scenarios.c")


@pytest.mark.aclnn(soc=["310P", "a2"])
def test_run(program, request):
    run = program.run("two words", input="typed")
    soc = "Ascend310P3" if "310P" in request.node.name else "Ascend910B3"
    assert (run.exit_code, run.stdout, run.findings) == (3, f"{soc} two words typed\n", [])
    assert [call.api for call in run.calls("aclrt*")] == ["aclrtSetDevice", "aclrtGetSocName"]


def test_option(aclnn_machine):
    import acl

    assert acl.get_soc_name() == "Ascend910_9391"
    assert aclnn_machine.calls() == [aclnn_emu.Call("aclrtGetSocName", 0)]


def test_shared_library(aclnn):
    with aclnn.expect("memory.invalid-free") as found:
        aclnn.build("scenarios.c", shared=True).run("scenario", "double-free")
    assert "scenarios.c:" in found.one().history["freed"].location


def test_tolerated(program):
    assert program.run("leak", fail_on="error").findings[0].rule == "memory.leak"
    assert program.run("abort", may_crash=True).exit_code == -6


def test_expected_in_process(aclnn, aclnn_machine):
    library = ctypes.CDLL(aclnn_machine.root / "lib64/libascendcl.so")
    aclnn_machine.synchronize()
    for _ in range(2):
        with aclnn.expect("memory.invalid-free"):
            library.aclrtFree(ctypes.c_void_p(64))


def test_leak(aclnn):
    aclnn.build("scenarios.c", flags=["-DNAME=a b"]).run("leak", schedule="late")


def test_absent(aclnn, program):
    with aclnn.expect("stream.race"):
        program.run("silent")


def test_unfired(program):
    program.run("silent", faults="aclInit")


def test_crash(program):
    program.run("abort")


def test_timeout(program):
    program.run("pause", timeout=0.2)


def test_no_function(aclnn):
    aclnn.build("scenarios.c", shared=True).run("absent")


def test_compile_error(aclnn):
    aclnn.build("scenarios.c", flags="-Dallocate=7")


@pytest.mark.aclnn(sock="A2")
def test_bad_marker(aclnn):
    pass


def test_finding_in_process(aclnn_machine):
    aclnn_machine.empty(4, np.float32).numpy()


def test_leak_in_process(aclnn_machine):
    ctypes.CDLL(aclnn_machine.root / "lib64/libopapi.so").aclCreateIntArray(None, ctypes.c_uint64())
