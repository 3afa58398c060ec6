"""What changes when the caller is torch_npu. A small library stands in; tests/torch_npu has it."""

import ctypes
import shutil
import sys
from pathlib import Path

import pytest
from support.library import Acl
from support.programs import COMMAND, cli, compile_program, execute

from aclnn_emu._toolkit.root import toolkit_root

NO_CONTEXT, OUT_OF_MEMORY = 107002, 207001


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backend") / "torch_npu" / "lib"
    folder.mkdir(parents=True)
    built = compile_program(Path(__file__).parent / "programs" / "backend.c", shared=True)
    library = ctypes.CDLL(str(shutil.copy(built, folder / "libtorch_npu.so")))
    library.grow_pool.argtypes = [ctypes.c_size_t]
    library.fill.argtypes = [ctypes.c_void_p] * 2
    return library


def test_its_pools_and_streams_are_no_leaks_but_the_users_are(acl, backend):
    assert (backend.grow_pool(64), backend.make_stream()) == (0, 0)
    assert acl.finish() == []
    acl.malloc(64)
    acl.make("aclrtCreateStream")
    assert acl.finish() == ["memory.leak", "handle.leak"]


def test_only_its_probes_fail_silently(backend):
    acl = Acl(start=False, memory="1M")
    acl.ok("aclInit", None)
    assert (backend.ask_device(), backend.ask_context(), acl.rules) == (NO_CONTEXT, NO_CONTEXT, [])
    assert (backend.make_stream(), len(acl.rules)) == (NO_CONTEXT, 1)
    assert (acl.aclrtGetDevice(ctypes.byref(ctypes.c_int())), len(acl.rules)) == (NO_CONTEXT, 2)
    acl.ok("aclrtSetDevice", 0)
    assert (backend.grow_pool(1 << 30), len(acl.rules)) == (OUT_OF_MEMORY, 2)
    assert b"cannot give" in acl.aclGetRecentErrMsg()


def test_a_fix_speaks_the_callers_language(acl, backend):
    streams = [acl.make("aclrtCreateStream") for _ in range(2)]
    theirs, ours = acl.malloc(64), acl.malloc(64)
    for stream in streams:
        backend.fill(theirs, stream)
    for stream in streams:
        acl.ok("aclrtMemsetAsync", ours, 64, 0, 64, stream)
    first, second = (each["fix"] for each in acl.findings)
    assert ("wait_stream" in first, "aclrtStreamWaitEvent" in second) == (True, True)


def test_hccl_keeps_its_determinism(acl, backend):
    assert [backend.set_deterministic(level) for level in (1, 0, 3)] == [1, 0, -1]


@pytest.mark.parametrize("queue", ["0", "1"])
def test_the_chunk_switch_shows_only_after_the_first_block(acl, backend, monkeypatch, queue):
    getenv = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(toolkit_root()))
    monkeypatch.setenv("TASK_QUEUE_ENABLE", queue)
    monkeypatch.setenv("LD_PRELOAD", "users.so")
    switch = f":{toolkit_root()}/lib64/libascend_kernel_hook.so" * (queue == "0")
    acl.malloc(64)
    assert getenv(b"LD_PRELOAD") == b"users.so"
    backend.grow_pool(64)
    assert getenv(b"LD_PRELOAD").decode() == "users.so" + switch
    acl.aclDataTypeSize(0)
    backend.grow_pool(64)
    assert getenv(b"LD_PRELOAD") == b"users.so"


@pytest.mark.parametrize(("given", "seen"), [("", "0"), ("2", "2")])
def test_the_task_queue_is_off_unless_the_user_says(given, seen):
    show, env = 'echo "$TASK_QUEUE_ENABLE$LD_PRELOAD"', {"TASK_QUEUE_ENABLE": given}
    assert cli("run", "sh", "--", "-c", show, env=env).stdout == f"{seen}\n"
    script = f'eval "$("$@" env)"; {show}'
    assert execute(["sh", "-c", script, "sh", *COMMAND], env=env).stdout == f"{seen}\n"


def test_run_finds_the_commands_of_an_environment_that_is_not_activated(tmp_path):
    toolkit_root()
    outcome = cli("run", Path(sys.executable).name, "--", "-V", env={"PATH": str(tmp_path)})
    assert (outcome.status, outcome.stdout.split()[0]) == (0, "Python")


@pytest.mark.parametrize("library", ["libc10.so", "libc10_cuda.so"])
def test_a_build_of_torch_for_cuda_is_named_as_the_cause(tmp_path, library):
    for name in ("torch/__init__.py", "torch_npu/__init__.py", f"torch/lib/{library}"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "train.py").write_text("import os; os.abort()")
    options, is_wrong = {"env": {"PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}, "cuda" in library
    run, doctor = cli("run", "train.py", **options), cli("doctor", **options)
    assert ["for CUDA" in text for text in (run.stderr, doctor.stdout)] == [is_wrong] * 2
    assert (run.status, doctor.status) == (134, 125 * is_wrong)
