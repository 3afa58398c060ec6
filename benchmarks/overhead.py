"""What the emulator itself costs: per call, at start-up, and as a program's work grows."""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator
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


def measure(workload: str, count: int, checks: str = "all", source: str = "workloads.c") -> Usage:
    command = [str(compiled(HERE / "programs" / source)), workload, str(count)]
    printed = subprocess.check_output(command, env=os.environ | {"ACLNN_EMU_CHECKS": checks})
    return Usage(*map(float, printed.split()))


def _torch_adds(count: int) -> float:
    names = {"add": torch.add, **{name: torch.ones(8) for name in "abc"}}
    return timeit.timeit("add(a, b, out=c)", globals=names, number=10 * count) / 10


def _small_calls(workload: str, count: int) -> float:
    return measure(workload, count, source="small_calls.c").seconds


def _least(rounds: int, turn: Callable[[], tuple[float, ...]]) -> list[float]:
    return [min(each) for each in zip(*(turn() for _ in range(rounds)), strict=True)]


def tiny_operator() -> Iterator[bool]:
    def turn(count: int = 10_000) -> tuple[float, ...]:
        ours = (measure("tiny", count, checks).seconds for checks in ("all", "none"))
        return _torch_adds(count), *ours

    theirs, checked, unchecked = _least(9, turn)
    yield at_most("Tiny operator: time over torch.add's", checked / theirs, 15, 8)
    yield at_most("Tiny operator, --checks none: time over torch.add's", unchecked / theirs, 15, 8)


def changing_arguments() -> Iterator[bool]:
    for name, count in (("scalar", 10_000), ("offset", 10_000), ("length", 2000)):
        new, same = _least(
            20, lambda n=name, c=count: (_small_calls("new_" + n, c), _small_calls(n, c))
        )
        yield at_most(f"A new {name} each time: time over the cached call's", new / same, 1.5, 1.1)


def one_row() -> Iterator[bool]:
    names, count = ("index_put", "quant_scatter"), 10_000
    theirs, *ours = _least(
        5, lambda: (_torch_adds(count), *(_small_calls(name, count) for name in names))
    )
    for name, seconds in zip(("IndexPut", "QuantScatter"), ours, strict=True):
        yield at_most(f"{name} of one row: time over torch.add's", seconds / theirs, 35, 15)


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


GROUPS = (
    tiny_operator,
    changing_arguments,
    one_row,
    start_up,
    many_objects,
    many_streams,
    sparse_memory,
    endurance,
)
