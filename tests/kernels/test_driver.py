"""Runs driver.c: under the sanitizers on this CPU, and under an emulator for Arm."""

import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
from support.programs import require_tool

HERE = Path(__file__).parent
KERNELS = HERE.parents[1] / "csrc" / "kernels"
FLAGS = ["-std=gnu11", "-ffp-contract=off", "-pthread", "-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-Og", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def digests(folder, compiler, flags, runner=()):
    """By instruction set, then by kernel."""
    for tool in (compiler, *runner):
        require_tool(shutil.which(tool), tool)
    program, sources = folder / "driver", [HERE / "driver.c", *KERNELS.rglob("*.c")]
    output_of(compiler, *FLAGS, *flags, "-I", KERNELS, *sources, "-lm", "-o", program)
    found = {}
    for name, kernel, digest in map(str.split, output_of(*runner, program).splitlines()):
        found.setdefault(name, {})[kernel] = digest
    return found


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    return digests(tmp_path_factory.mktemp("native"), os.environ.get("CC", "cc"), SANITIZERS)


def test_every_instruction_set_matches_the_portable_path_under_the_sanitizers(native):
    kernels = {"uniform", "quant_scatter", "index_put", "float16", "arithmetic", "exponentials"}
    kernels |= {"thin_product", "wide_product"}
    assert set(native["portable"]) == kernels
    assert all(each == native["portable"] for each in native.values())


@pytest.mark.skipif(platform.machine() in ("aarch64", "arm64"), reason="NEON is tested natively")
def test_arm_gives_the_same_bytes_as_this_cpu(native, tmp_path):
    arm = digests(tmp_path, "aarch64-linux-gnu-gcc", ["-O3", "-static"], ["qemu-aarch64"])

    assert arm == {"portable": native["portable"], "neon": native["portable"]}
