"""The stack cache hits only if it finds where each return address is kept."""

import shutil
from pathlib import Path

import pytest
from support.programs import execute, require_tool

SOURCE = Path(__file__).with_name("return_slots.c")
SHIM = SOURCE.parents[2] / "csrc" / "shim"
ARM = ["aarch64-linux-gnu-gcc", "-static"]


@pytest.mark.parametrize(
    ("compiler", "runner"),
    [
        (["cc", "-O2"], []),
        ([*ARM, "-O0"], ["qemu-aarch64"]),
        ([*ARM, "-O2"], ["qemu-aarch64"]),
        ([*ARM, "-O2", "-mbranch-protection=standard"], ["qemu-aarch64"]),
    ],
)
def test_each_return_address_is_found(compiler, runner, tmp_path):
    for tool in (compiler[0], *runner):
        require_tool(shutil.which(tool), tool)
    program = str(tmp_path / "slots")
    assert execute([*compiler, f"-I{SHIM}", str(SOURCE), "-o", program]).status == 0
    assert execute([*runner, program]).stdout == "3\n"
