"""What the emulator itself costs: per call, at start-up, and as a program's work grows."""

import os
import subprocess
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from aclnn_emu._toolkit.programs import build
from aclnn_emu._toolkit.root import toolkit_root
from benchmarks.timing import at_most, fastest

HERE = Path(__file__).parent
MILLION = 10**6


class Usage(NamedTuple):
    seconds: float
    early_bytes: float  # resident after a tenth of the work
    final_bytes: float


def compiled(source: Path) -> Path:
    return build(toolkit_root(), [str(source)], flags=["-O2"])[0]


def measure(workload: str, count: int, checks: str = "all") -> Usage:
    command = [str(compiled(HERE / "programs" / "workloads.c")), workload, str(count)]
    printed = subprocess.check_output(command, env=os.environ | {"ACLNN_EMU_CHECKS": checks})
    return Usage(*map(float, printed.split()))


def tiny_operator() -> Iterator[bool]:
    count, tensors = 10_000, {name: torch.ones(8) for name in "abc"}
    peer = timeit.Timer("add(a, b, out=c)", globals={"add": torch.add, **tensors})
    rounds = [
        (
            peer.timeit(10 * count) / 10,
            *(measure("tiny", count, checks).seconds for checks in ("all", "none")),
        )
        for _ in range(9)
    ]
    theirs, checked, unchecked = map(min, zip(*rounds, strict=True))
    yield at_most("Tiny operator: time over torch.add's", checked / theirs, 15, 8)
    yield at_most("Tiny operator, --checks none: time over torch.add's", unchecked / theirs, 15, 8)


def start_up() -> Iterator[bool]:
    for name in ("uniform.cpp", "quant_scatter.cpp", "index_put.cpp"):
        commands = (
            [compiled(HERE.parent / "samples" / name)],
            [sys.executable, "-c", "import numpy"],
        )
        ours, theirs = fastest(
            *(lambda each=each: subprocess.check_output(each) for each in commands), rounds=15
        )
        yield at_most(f"{name}, start to exit: time over `import numpy`", ours / theirs, 1.3, 1)


def many_objects() -> Iterator[bool]:
    for workload, what in (("blocks", "live blocks"), ("queued", "queued tasks")):
        large, small = (
            min(measure(workload, count).seconds for _ in range(3)) for count in (100_000, 10_000)
        )
        yield at_most(f"Ten times the {what}: time", large / small, 15)


def many_streams() -> Iterator[bool]:
    for workload, what in (("readers", "streams that read one block"), ("columns", "columns")):
        large, small = (
            min(measure(workload, count).seconds for _ in range(5)) for count in (1600, 400)
        )
        yield at_most(f"Four times the {what}: time", large / small, 6, 4.5)


def endurance() -> Iterator[bool]:
    for workload, what in (("cycles", "create/launch/destroy"), ("unsynchronised", "two streams")):
        tenth, whole = measure(workload, MILLION // 10), measure(workload, MILLION)
        name = f"A million launches, {what}"
        yield at_most(f"{name}: time over a tenth's", whole.seconds / tenth.seconds, 15)
        yield at_most(f"{name}: memory over a tenth's", whole.final_bytes / whole.early_bytes, 1.1)


def sparse_memory() -> Iterator[bool]:
    usage = measure("sparse", 32)
    added = (usage.final_bytes - usage.early_bytes) / 2**20
    yield at_most("32 GiB allocated, 1 MiB touched: memory over 1 MiB", added, 1.5)


GROUPS = (tiny_operator, start_up, many_objects, many_streams, sparse_memory, endurance)
