"""The sample project's Ascend C kernel, with all checks on, against the built-in operator."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import aclnn_emu
from benchmarks.timing import at_most, fastest

PROJECT = Path(__file__).resolve().parent.parent / "samples" / "ascendc"
ELEMENTS = 1 << 20


def _ratio(machine: aclnn_emu.Machine, dtype: str) -> float:
    values = np.random.default_rng(0).standard_normal(ELEMENTS).astype(dtype)
    x, y, out = (machine.tensor(values) for _ in range(3))
    kernel, built_in = fastest(
        lambda: machine.call("aclnnScaledAdd", x, y, 0.5, out),
        lambda: machine.call("aclnnAdd", x, y, 0.5, out),
        rounds=30,
    )
    return kernel / built_in


def own_kernel() -> Iterator[bool]:
    """In a process of its own, since a project needs another toolkit root."""
    yield subprocess.run([sys.executable, "-m", __name__]).returncode == 0


GROUPS = (own_kernel,)

if __name__ == "__main__":
    with aclnn_emu.Machine(ops=PROJECT, soc="A2") as machine:
        ratios = {dtype: _ratio(machine, dtype) for dtype in ("float32", "float16")}
    name = "x + alpha * y in Ascend C, 1 Mi {}: time over aclnnAdd's"
    verdicts = [at_most(name.format(dtype), ratio, 20) for dtype, ratio in ratios.items()]
    sys.exit(not all(verdicts))
