"""`import acl`."""

import importlib
import shlex
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support.library import D2H, Acl
from support.programs import cli, execute

from aclnn_emu._toolkit.root import toolkit_root

SCRIPT = Path(__file__).parent / "programs" / "pyacl_script.py"


@pytest.fixture
def pyacl(monkeypatch):
    Acl(soc="A2", devices=2, memory="64M")
    monkeypatch.syspath_prepend(toolkit_root() / "python/site-packages")
    return importlib.import_module("acl")


def test_a_script_mixes_it_with_ctypes_under_the_launcher():
    outcome = cli("run", "--soc", "310P", "--fail-on", "warning", SCRIPT)
    assert outcome[:3] == (0, "Ascend310P3 [[1.0, 4.0], [9.0, 16.0]]\n", "")


def test_after_set_env_a_python_without_the_package_finds_it_and_is_checked(tmp_path):
    python = shlex.join([sys.executable, "-S", str(SCRIPT), "hasty"])
    line = f". {toolkit_root()}/set_env.sh && {python}"
    outcome = execute(["sh", "-c", line], cwd=tmp_path, report=tmp_path / "report")
    assert outcome.rules == ["stream.missing-sync"], outcome.stderr
    assert outcome.findings[0]["location"].startswith(str(SCRIPT))


def test_installing_the_package_does_not_provide_it(tmp_path):
    outcome = execute([sys.executable, "-I", "-c", "import aclnn_emu, acl"], cwd=tmp_path)
    assert "No module named 'acl'" in outcome.stderr


def test_the_return_conventions(pyacl):
    rt = pyacl.rt
    assert (rt.get_device_count(), rt.get_device(), rt.get_run_mode()) == ((2, 0), (0, 0), (1, 0))
    assert rt.get_mem_info(1)[1:] == (64 << 20, 0)
    assert rt.malloc(1 << 30, 0) == (0, 207001)
    assert "aclrtMalloc" in pyacl.get_recent_err_msg()
    context, status = rt.create_context(np.int64(1))
    assert (status, rt.get_context(), rt.set_context(context)) == (0, (context, 0), 0)
    events = [rt.create_event()[0] for _ in range(2)]
    assert [rt.record_event(event, None) for event in events] == [0, 0]
    assert (rt.synchronize_device(), rt.query_event(events[1])) == (0, (0, 0))
    assert isinstance(rt.event_elapsed_time(*events)[0], float)
    buffer = pyacl.create_data_buffer(4096, 12)
    assert (pyacl.get_data_buffer_addr(buffer), pyacl.get_data_buffer_size(buffer)) == (4096, 12)
    assert (pyacl.destroy_data_buffer(buffer), pyacl.data_type_size(1)) == (0, 2)
    assert pyacl.float16_to_float(0x3E00) == 1.5


def test_copies_land_in_the_objects_own_buffer(pyacl):
    device, _ = pyacl.rt.malloc(4, 0)
    assert pyacl.rt.memset(device, 4, 7, 4) == 0
    data, array = bytes(4), np.zeros(4, np.uint8)
    for address in (pyacl.util.bytes_to_ptr(data), pyacl.util.numpy_to_ptr(array)):
        assert pyacl.rt.memcpy(address, 4, device, 4, D2H) == 0
    assert data == array.tobytes() == b"\7\7\7\7"
    address, dense = pyacl.util.numpy_contiguous_to_ptr(np.arange(6, dtype=np.uint8)[::2])
    assert pyacl.util.ptr_to_bytes(address, 3) == dense.tobytes() == b"\0\2\4"


def test_a_callback_runs_on_the_subscribed_thread(pyacl):
    stream, done, seen = pyacl.rt.create_stream()[0], threading.Event(), []

    def serve(arguments):
        while not done.is_set():
            pyacl.rt.process_report(*arguments)

    thread, _ = pyacl.util.start_thread(serve, [10])
    try:
        assert pyacl.rt.subscribe_report(thread, stream) == 0
        note = lambda data: seen.append((data, threading.get_ident()))  # noqa: E731
        assert pyacl.rt.launch_callback(note, ["data"], 1, stream) == 0
        assert pyacl.rt.synchronize_stream(stream) == 0
    finally:
        done.set()
        assert pyacl.util.stop_thread(thread) == 0
    assert seen == [(["data"], thread)]


def test_what_is_missing_or_misused_says_so(pyacl):
    assert not hasattr(pyacl, "mdl")
    with pytest.raises(AttributeError, match=r"does not implement acl\.rt\.teleport"):
        pyacl.rt.teleport()
    with pytest.raises(TypeError, match="malloc: size must be an int, not str"):
        pyacl.rt.malloc("8", 0)
    with pytest.raises(TypeError, match=r"malloc takes \(size, policy\)"):
        pyacl.rt.malloc(8)
