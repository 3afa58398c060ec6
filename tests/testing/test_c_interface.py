"""aclnn_emu.h, and the files by which build systems find the toolkit."""

import ctypes
import re
import shlex
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from support.library import Acl
from support.programs import REPOSITORY, execute, require_tool, run_program

from aclnn_emu._toolkit.root import environment, toolkit_root

VERSION = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]


def test_live_objects_are_counted_by_kind(acl):
    acl.tensor([1.0])
    acl.make("aclrtMallocHost", 8)
    acl.make("aclrtCreateStream")
    kinds = (None, b"memory", b"aclTensor", b"ACLRTSTREAM", b"aclrtEvent", b"tensors")
    assert [acl.aclnn_emu_count_live(kind) for kind in kinds] == [4, 2, 1, 1, 0, -1]


def test_a_kind_is_known_before_any_call_that_makes_it():
    script = "import aclnn_emu; print(aclnn_emu.Machine().count_live('aclrtEvent'))"
    assert execute([sys.executable, "-c", script]).stdout == "0\n"


def test_reset_returns_what_nobody_claimed_and_applies_its_settings(acl):
    assert acl.aclnn_emu_reset(b"--soc a2 --devices=3 --fail-on never") == 0
    assert (acl.aclrtGetSocName(), acl.ask("aclrtGetDeviceCount")) == (b"Ascend910B3", 3)
    acl.ok("aclInit", None)
    acl.ok("aclrtSetDevice", 0)
    block = acl.malloc(8)
    for _ in range(2):
        acl.aclrtFree(block + 1)
    acl.ok("aclnn_emu_inject_fault", b"aclrtCreateEvent", 1, 0)
    rules = (None, b"memory.invalid-free", b"stream.race", b"stream.rice")
    assert [acl.aclnn_emu_count_findings(rule) for rule in rules] == [2, 2, 0, -1]
    assert acl.aclnn_emu_reset(b"--fail-on never") == 2  # the leak and the unfired fault
    assert acl.aclnn_emu_count_live(None) == acl.aclnn_emu_count_findings(None) == 0


@pytest.mark.parametrize("flags", [b"--soc", b"soc A2", b"--soc Z80", b"--colour red", b"--soc 'A"])
def test_bad_settings_leave_the_machine_alone(acl, flags):
    acl.malloc(8)
    assert acl.aclnn_emu_reset(flags) == -1
    assert acl.aclnn_emu_count_live(None) == 1


def test_a_fault_counts_from_its_injection(acl):
    acl.malloc(8)
    assert acl.aclnn_emu_inject_fault(b"aclrtMalloc", 0, 0) == 100000
    acl.ok("aclnn_emu_inject_fault", b"aclrtMalloc", 2, 507000)
    pointer = ctypes.byref(ctypes.c_void_p())
    assert [acl.aclrtMalloc(pointer, 8, 0) for _ in range(3)] == [0, 507000, 0]


def test_a_fault_from_the_command_line_outlasts_a_reset():
    acl = Acl(fault="aclInit@2")
    assert acl.aclnn_emu_reset(b"--fail-on never") == 0
    assert acl.aclInit(None) == 500000


@pytest.mark.parametrize(("name", "status"), [("claimed", 0), ("unclaimed", 70)])
def test_only_unclaimed_errors_fail_the_process(scenarios, tmp_path, name, status):
    outcome = run_program(scenarios, tmp_path, name)
    assert (outcome.status, outcome.stdout) == (status, "1\n")


def test_pkg_config_gives_flags_that_build_a_program(tmp_path):
    require_tool(shutil.which("pkg-config"), "pkg-config")
    env = environment(toolkit_root())
    assert execute(["pkg-config", "--modversion", "aclnn-emu"], env=env).stdout.strip() == VERSION
    flags = execute(["pkg-config", "--cflags", "--libs", "aclnn-emu"], env=env).stdout
    source, program = Path(__file__).parent / "programs/scenarios.c", tmp_path / "program"
    assert execute(["cc", source, "-o", program, *shlex.split(flags)]).status == 0
    assert run_program(program, tmp_path, "claimed").stdout == "1\n"


def test_cmake_finds_this_version_with_the_root_as_prefix(tmp_path):
    require_tool(shutil.which("cmake"), "cmake")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(probe NONE)\n"
        f"find_package(aclnn-emu {VERSION} EXACT REQUIRED)\n"
    )
    outcome = execute(["cmake", ".", f"-DCMAKE_PREFIX_PATH={toolkit_root()}"], cwd=tmp_path)
    assert outcome.status == 0, outcome.stderr


@pytest.mark.parametrize(
    ("name", "settings", "status"),
    [
        ("unchecked", {"fail_on": "note"}, 70),
        ("unchecked", {"fail_on": "warning"}, 0),
        ("leak", {"fail_on": "note", "fault": "aclrtMalloc"}, 0),
    ],
)
def test_fail_on_note_counts_failed_calls_but_not_injected_ones(
    name, settings, status, scenarios, tmp_path
):
    outcome = run_program(scenarios, tmp_path, name, **settings)
    assert (outcome.status, outcome.rules) == (status, ["call.failed"])


def test_a_test_can_fetch_the_text_of_findings(acl):
    acl.aclnn_emu_reset(b"--fail-on never")
    assert acl.aclnn_emu_findings_text(None) == acl.aclnn_emu_reset_text() == b""
    acl.ok("aclInit", None)
    acl.ok("aclrtSetDevice", 0)
    acl.aclrtFree(acl.malloc(8) + 1)
    acl.aclrtSetDevice(99)
    for rule in (None, b"Memory.Invalid-Free"):
        text = acl.aclnn_emu_findings_text(rule)
        assert text.startswith(b"aclnn-emu: error[memory.invalid-free]: aclrtFree")
        assert b"test_c_interface.py:" in text and b"call.failed" not in text
    assert b"the device id is 99" in acl.aclnn_emu_findings_text(b"call.failed")
    assert acl.aclnn_emu_findings_text(b"stream.rice") is None
    acl.aclnn_emu_count_findings(b"memory.invalid-free")
    assert acl.aclnn_emu_reset(b"--fail-on never") == 1
    assert re.findall(rb"(?m)^aclnn-emu: (\S+):", acl.aclnn_emu_reset_text()) == [
        b"warning[memory.leak]"
    ]


def test_calls_are_counted_from_a_reset(acl):
    assert acl.aclnn_emu_count_calls(None) == -1
    acl.aclnn_emu_reset(b"--fail-on never")
    acl.aclInit(None)
    acl.aclrtSetDevice(0)
    acl.aclrtSetDevice(99)
    patterns = (b"aclrtSetDevice", b"ACLINIT", b"aclrt*", b"aclrtMalloc", None)
    assert [acl.aclnn_emu_count_calls(each) for each in patterns] == [2, 1, 2, 0, 3]
    acl.aclnn_emu_reset(b"--fail-on never")
    assert acl.aclnn_emu_count_calls(None) == 0
