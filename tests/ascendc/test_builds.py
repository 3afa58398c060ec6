"""The builds that users keep, the debugger, and a program that uses none of this."""

import shutil
import sys
from pathlib import Path

import pytest
from support.programs import execute, require_tool

from aclnn_emu._toolkit.root import environment, toolkit_root


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require_tool(shutil.which("cmake"), "cmake")
    folder, source = tmp_path_factory.mktemp("with space "), Path(__file__).with_name("cmake")
    for words in (["-S", source.resolve(), "-B", folder], ["--build", folder]):
        outcome = execute(["cmake", *words], env=environment(toolkit_root()), timeout=600)
        assert outcome.status == 0, outcome.stdout + outcome.stderr
    return folder


def test_every_kind_of_direct_launch(built):
    variables = {
        "ACLNN_EMU_SOC": "A2",
        "ACLNN_EMU_SCHEDULE": "late",
        "ACLNN_EMU_FAIL_ON": "warning",
    }
    variables["ACLNN_EMU_TRACE"] = str(built / "trace.json")
    outcome = execute([built / "main"], cwd=built, env=variables)
    assert (outcome.status, outcome.stdout) == (0, "107000 107000 k<<<1>>>() -1095 -1295 1505 40\n")
    assert "mine::negate" in (built / "trace.json").read_text()


def test_gdb_stops_inside_a_kernel(built):
    require_tool(shutil.which("gdb"), "gdb")
    commands = ["-ex", "break main.asc:10", "-ex", "run", "-ex", "print values[1]"]
    outcome = execute(["gdb", "-batch", "-nx", *commands, built / "main"], cwd=built)
    assert "mine::negate<int, -1>" in outcome.stdout
    assert "$1 = 13" in outcome.stdout


def test_a_program_without_kernels_loads_none_of_this():
    script = (
        "import sys, aclnn_emu\n"
        "with aclnn_emu.Machine() as m: m.call('Abs', [1.0], m.empty(1, 'f8'))\n"
        "print([name for name in sys.modules if 'ascendc' in name])"
    )
    toolkit_root()
    assert execute([sys.executable, "-c", script]).stdout == "[]\n"
